package sessions

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

type approvalInput struct {
	ID string `json:"id" jsonschema:"required,pattern=^[A-Za-z0-9_-]+$,maxLength=64" jsonschema_description:"The approval's whole id."`
}

// Approval is the result of approvals.get.
type Approval struct {
	session.PendingApproval
	Asker Asker `json:"asker"`
	// Answer is absent while the approval waits.
	Answer *Answer `json:"answer,omitzero"`
}

// Answer is how an approval ended.
type Answer struct {
	Decision session.Decision `json:"decision"`
	By       event.Actor      `json:"by"`
	At       time.Time        `json:"at"`
	Reason   string           `json:"reason,omitzero"`
	// Input is the arguments as they were edited.
	Input jsontext.Value `json:"input,omitzero"`
	// Ran and Failure are the result of an approved call. Both are absent if it had none soon after the answer.
	Ran     bool   `json:"ran,omitzero"`
	Failure string `json:"failure,omitzero"`
}

func (s *Service) approval(ctx context.Context, c *registry.Call, in *approvalInput) (Approval, error) {
	id := strings.ToUpper(in.ID)
	missing := fault.Missing("there is no approval %s", id)
	owner := s.sessionOf(id)
	if owner == "" {
		return Approval{}, missing
	}
	var answered int64
	out, err := aggregate.View(ctx, s.store, owner, func(st *turn.State) (Approval, error) {
		out := Approval{PendingApproval: session.PendingApproval{ID: id, Session: owner, Repo: st.Repo}, Asker: Asker{Title: st.Title, Access: st.Access, Cause: st.Cause}}
		if err := st.Readable(c.Caller); err != nil {
			return out, err
		}
		for _, a := range st.Progress().PendingApprovals {
			if a.ID == id {
				out.PendingApproval, out.Asker.Text = a, st.Text
				return out, nil
			}
		}
		if answered = st.Answers[id].Seq; answered == 0 {
			return out, missing
		}
		return out, nil
	})
	if err == nil && answered > 0 {
		err = s.recall(ctx, &out, answered)
	}
	return out, err
}

// recall fills in a decided approval from the log, going back from just after its answer to its request.
func (s *Service) recall(ctx context.Context, a *Approval, answered int64) error {
	const page = 64
	results := map[string]*session.ToolCompleted{}
	for end := answered + page/2; end > 0; end -= page {
		after := max(0, end-page)
		lines, err := s.store.Events(ctx, a.Session, after, int(end-after), 0)
		if err != nil {
			return err
		}
		for _, line := range slices.Backward(lines) {
			e, err := session.Catalog.Decode(line)
			if err != nil {
				return err
			}
			switch p := e.Payload.(type) {
			case *session.ToolCompleted:
				results[p.Call] = p
			case *session.ApprovalAnswered:
				if p.ID == a.ID {
					a.Answer = &Answer{Decision: p.Decision, By: e.Actor, At: e.TS, Reason: p.Reason, Input: p.Input}
				}
			case *session.ApprovalRequested:
				if p.ID == a.ID {
					a.Tool, a.Input, a.Preview, a.ExpiresAt, a.Rule = p.Tool, p.Input, p.Preview, p.ExpiresAt, p.Rule
					a.Answer.ended(results[p.Call])
					return nil
				}
			}
		}
	}
	return fault.Missing("there is no approval %s", a.ID)
}

func (a *Answer) ended(result *session.ToolCompleted) {
	if result == nil || a.Decision != session.Approve {
		return
	}
	if a.Ran = result.OK; !result.OK {
		a.Failure = gjson.GetBytes(result.Result, "error").Str
	}
}
