package registry

import (
	"bytes"
	"cmp"
	"context"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

// callOutside runs a write whose effect cannot be looked up, and so never runs it twice blindly.
func (r *Registry) callOutside(ctx context.Context, b *bound, c *Call) (any, error) {
	keyed := b.req.IdempotencyKey != ""
	switch {
	case b.claim.Failure != nil:
		return nil, b.claim.Failure
	case b.claim.Result != nil:
		b.verdicts = b.claim.Verdicts
		return b.claim.Result, nil
	case (b.req.InDoubt || keyed && !b.claimed) && !b.op.Hints.Idempotent:
		return nil, unknownOutcome("was started before, and has not been seen to end")
	}
	out, err := b.op.run(ctx, c, b.input)
	switch b.unmasked = c.unmasked; {
	case err != nil && !c.proceeded:
		return nil, cmp.Or(b.denied, r.release(ctx, b, fault.From(err)), err)
	case err != nil && ctx.Err() != nil:
		return nil, unknownOutcome("was stopped while it ran")
	case !keyed:
		return out, err
	}
	done := b.claim
	if err != nil {
		done.Failure = r.shown(fault.From(err))
	} else if done.Result, err = marshalResult(out); err != nil {
		return nil, err
	} else if b.unmasked != nil {
		// A caller that hangs up must not leave its repeats blocked.
		if err = r.judge(context.WithoutCancel(ctx), b, done.Result); err != nil {
			return nil, err
		}
		done.Verdicts = b.verdicts
	}
	done.Result = r.masker.ScrubJSON(done.Result)
	return done.Result, cmp.Or(err, r.claims.Update(context.WithoutCancel(ctx), b.claimID(), func(tx *aggregate.Tx[*claim]) error {
		tx.Emit(event.Daemon, &done)
		return nil
	}))
}

func unknownOutcome(what string) *fault.Error {
	return fault.Refused("the call %s; check whether it took effect before you repeat it", what).WithCode(fault.CodeOutcomeUnknown)
}

// CutOff is the failure of a call that was begun and not seen to end. What goes on from "the call".
func CutOff(writes bool, what string) *fault.Error {
	if writes {
		return unknownOutcome(what + ", so its effect is unknown")
	}
	return ToolFailed("the call %s", what)
}

// ShowInput is the plan of a call of which only the input is known.
func ShowInput(summary string, input jsontext.Value) event.Proposal {
	p := event.Preview{Summary: summary}
	for name, value := range gjson.ParseBytes(input).ForEach {
		p.Details = append(p.Details, event.Detail{Name: text.Line(name.Str, 80), Value: cmp.Or(value.Str, value.Raw)})
	}
	return event.Proposal{Preview: p}
}

// ResultOf makes a masked result of a program's output: itself if it is JSON, and else {"text": …}.
// The call keeps the unmasked form for the verifiers.
func (c *Call) ResultOf(output []byte, masker *text.Masker) jsontext.Value {
	masked, unmasked := resultOf(output, masker)
	if !bytes.Equal(masked, unmasked) {
		c.unmasked = unmasked
	}
	return masked
}

func resultOf(output []byte, masker *text.Masker) (masked, unmasked jsontext.Value) {
	said := strings.TrimPrefix(string(output), "\ufeff")
	if result := jsontext.Value(said); result.IsValid(lenientText) && result.Format(lenientText) == nil {
		return masker.ScrubJSON(result), result
	}
	wrap := func(s string) jsontext.Value {
		return must(json.Marshal(map[string]string{"text": strings.TrimRight(s, "\n")}))
	}
	return wrap(masker.Scrub(said)), wrap(text.Clean(said))
}

// ToolFailed is a configured tool's own failure. Without a code, a turn would take it for an approval gone stale.
func ToolFailed(format string, args ...any) *fault.Error {
	return fault.Refused(format, args...).WithCode(fault.CodeToolFailed)
}
