package turn

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
	"orchestrator/internal/session"
)

// Edit checks the arguments that a person put in place of a held call's, and
// returns them as they will run, with the basis that the call must still have then.
func (e *Engine) Edit(ctx context.Context, s *session.State, held session.Call, input jsontext.Value) (_ jsontext.Value, basis string, _ error) {
	// A person may well name the repository, as they would on any other call.
	if repo, err := repourl.Normalize(gjson.GetBytes(input, "repo").Str); err == nil && repo == s.Repo {
		if input, err = sjson.DeleteBytes(input, "repo"); err != nil {
			return nil, "", err
		}
	}
	req := registry.Request{Op: held.Tool, Input: input, Repo: s.Repo, Actor: s.Agent(), Caller: e.caller(s.Operator, s.Access)}
	edited, failure := e.Registry.Propose(ctx, req)
	if failure != nil {
		failure.Message = "input: " + failure.Message
		return nil, "", failure
	}
	// The edit was made on the strength of the first preview, so it is only as fresh as that.
	req.Input = held.Approval.Input
	if first, failure := e.Registry.Propose(ctx, req); failure == nil && first.Basis != held.Approval.Basis {
		return edited.Input, "changed since " + held.Approval.Basis, nil
	} else if failure != nil && failure.Kind == fault.Internal {
		return nil, "", failure
	}
	return edited.Input, edited.Basis, nil
}
