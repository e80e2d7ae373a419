package registry

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/sjson"

	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// Verifiers check results.
type Verifiers interface {
	// Of names an operation's verifiers, in the order that they run. It is quick.
	Of(op *Op) []string
	// Verify runs them, up to the first that blocks. Unmasked is the result before masking,
	// or nil if that changed nothing; it must not leave the process or be quoted.
	Verify(ctx context.Context, op *Op, input, result, unmasked jsontext.Value) []event.Verdict
}

func (r *Registry) verifiersOf(op *Op) []string {
	if r.Verifiers == nil {
		return nil
	}
	return r.Verifiers.Of(op)
}

// judge gives the call its verdicts, unless it has them.
func (r *Registry) judge(ctx context.Context, b *bound, result jsontext.Value) error {
	if b.verdicts != nil || b.req.Plumbing || len(r.verifiersOf(b.op)) == 0 {
		return nil
	}
	input, err := b.canonical()
	if err == nil {
		b.verdicts = r.Verifiers.Verify(ctx, b.op, input, result, b.unmasked)
	}
	return err
}

// verify withholds a result that a verifier blocks, and adds any warnings to one that none does.
func (r *Registry) verify(ctx context.Context, b *bound, result jsontext.Value) (jsontext.Value, error) {
	if err := r.judge(ctx, b, result); err != nil || b.verdicts == nil {
		return result, err
	}
	if b.req.Verified != nil {
		b.req.Verified(b.verdicts)
	}
	warnings := slices.DeleteFunc(slices.Clone(b.verdicts), func(v event.Verdict) bool { return v.Outcome == event.Pass })
	for _, v := range warnings {
		if v.Outcome == event.Block {
			effect := "The call only reads, so nothing changed."
			if !b.op.Hints.ReadOnly {
				effect = "The call did take effect; do not repeat it."
			}
			return nil, fault.Refused("verifier %s withheld the result: %s. %s", v.Verifier, v.Message, effect).WithCode(fault.CodeVerifierBlocked)
		}
	}
	if len(warnings) == 0 {
		return result, nil
	}
	list, err := json.Marshal(warnings, lenientText)
	if err != nil {
		return nil, err
	}
	if result.Kind() != '{' {
		result = slices.Concat([]byte(`{"result":`), result, []byte("}"))
	}
	return sjson.SetRawBytes(result, "verifierWarnings", list)
}
