package registry

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/sjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
)

// bound is a request that is valid and allowed.
type bound struct {
	req       Request
	op        *Op
	input     any
	qualifier string
	repo      string
	// rawRepo is the repository as sent, since masking would spoil a URL with credentials.
	rawRepo string
	// denied is the access failure of a call in doubt, which stands unless the call has run.
	denied error
	// claimed says that this call was the one to claim its idempotency key.
	claimed bool
	claim   claim
	// row is nil for a call that is not audited here.
	row      Row
	verdicts []event.Verdict
	// unmasked is for the verifiers alone, and is never stored or shown.
	unmasked jsontext.Value
}

func (r *Registry) bind(req Request) (*bound, error) {
	op, err := r.Lookup(req.Op)
	if req.Repo != "" && (err != nil || !op.Tool) {
		return nil, fault.Missing("there is no tool %.80q; call only the tools that you were offered", req.Op)
	} else if err != nil {
		return nil, err
	}
	b := &bound{req: req, op: op}
	deny := func(err error) error {
		if err != nil && req.InDoubt && !req.DryRun && !op.Hints.ReadOnly {
			b.denied = err
			return nil
		}
		return err
	}
	if !op.Allows(req.Caller.Level) {
		if err := deny(req.Caller.Require(op.Level, op.Name)); err != nil {
			return nil, err
		}
	}
	if err := r.decode(b); err != nil {
		return nil, err
	}
	if in, ok := b.input.(interface{ repo() *string }); ok {
		if repo := in.repo(); req.Repo != "" {
			*repo = req.Repo
		} else if *repo != "" {
			if *repo, err = repourl.Normalize(b.rawRepo); err != nil {
				return nil, fault.Invalid("repo: %v", err)
			}
		}
		if repo := *in.repo(); repo != "" {
			b.repo = repo
			if err := deny(req.Caller.Reach(repo)); err != nil {
				return nil, err
			}
		} else if op.schema().dynamic && len(req.Caller.Repos) > 0 {
			return nil, fault.Invalid("repo: is required, since your token is limited to some repositories")
		}
	}
	if in, ok := b.input.(Canonicaliser); ok {
		return b, in.Canonicalise()
	}
	return b, nil
}

func (r *Registry) decode(b *bound) error {
	input, op, schema := b.req.Input, b.op, b.op.schema()
	if len(input) > op.InputLimit() {
		return fault.TooLarge("the request", len(input), op.InputLimit())
	}
	if input = bytes.TrimPrefix(input, []byte("\ufeff")); len(bytes.TrimSpace(input)) == 0 {
		input = jsontext.Value("{}")
	}
	fields, err := schema.validate(input, b.req.Repo)
	if err != nil {
		return err
	}
	b.rawRepo, _ = fields["repo"].(string)
	if !op.Hints.ReadOnly {
		if op.Tool && hasMarker(fields) {
			return fault.Refused("the input has %s, which stands for a masked secret; write it again without that marker", text.Marker)
		}
		sent := input
		if input = r.masker.ScrubJSON(input); schema.dynamic && !bytes.Equal(input, sent) {
			// Rules and the schema must judge the text that the tool will get.
			if fields, err = schema.validate(input, b.req.Repo); err != nil {
				return err
			}
		}
	}
	if b.input, err = op.decode(schema.defaults, input); err != nil {
		if e, ok := errors.AsType[*json.SemanticError](err); ok {
			return fault.Invalid("%s: %.40s does not fit this field", e.JSONPointer.LastToken(), e.JSONValue)
		}
		return fault.Invalid("the input cannot be read once cleaned: %s", text.Line(err.Error(), 200))
	}
	if in, ok := b.input.(Verbatim); ok {
		name, into := in.Verbatim()
		*into, _ = fields[name].(string)
	}
	b.qualifier, _ = fields[op.Discriminator].(string)
	if b.qualifier == "" {
		b.qualifier = schema.defaultOf[op.Discriminator]
	}
	return nil
}

// A Verbatim input has one text field that is neither cleaned nor masked. Its handler must keep that text out of the log.
type Verbatim interface {
	Verbatim() (name string, into *string)
}

func hasMarker(value any) bool {
	switch v := value.(type) {
	case string:
		return strings.Contains(v, text.Marker)
	case []any:
		return slices.ContainsFunc(v, hasMarker)
	case map[string]any:
		for _, field := range v {
			if hasMarker(field) {
				return true
			}
		}
	}
	return false
}

func (b *bound) newCall() *Call {
	return &Call{Caller: b.req.Caller, Intent: aggregate.Intent{Actor: b.req.actor(), Key: b.req.Key}, committed: b.req.Committed}
}

func (b *bound) withOwnEffect(p event.Proposal) event.Proposal {
	own := b.op.Name
	if b.qualifier != "" {
		own += ":" + b.qualifier
	}
	p.Effects, p.Repo = append([]string{own}, p.Effects...), b.repo
	return p
}

var errDryRun = errors.New("dry run")

func (b *bound) propose(ctx context.Context) (p event.Proposal, err error) {
	if b.op.Hints.ReadOnly {
		p.Preview.Summary = "Call " + b.op.Name + ", which only reads."
		return b.withOwnEffect(p), nil
	}
	c := b.newCall()
	c.DryRun, c.Intent.Key = true, ""
	c.Intent.Check = func(proposal event.Proposal) error {
		p = b.withOwnEffect(proposal)
		return errDryRun
	}
	switch _, err = b.op.run(ctx, c, b.input); {
	case errors.Is(err, errDryRun):
		return p, nil
	case err == nil:
		return p, errors.New(b.op.Name + " returned from a dry run without a plan")
	}
	return p, err
}

func (b *bound) canonical() (jsontext.Value, error) {
	data, err := json.Marshal(b.input, json.Deterministic(true), jsontext.ReorderRawObjects(true))
	if err != nil || b.req.Repo == "" {
		return data, err
	}
	return sjson.DeleteBytes(data, "repo")
}
