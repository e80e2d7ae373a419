package sessions

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

// readable returns the session's latest seq, if the caller may read it.
func (s *Service) readable(ctx context.Context, c *registry.Call, id string) (int64, error) {
	return aggregate.View(ctx, s.store, id, func(st *turn.State) (int64, error) { return st.Seq, st.Readable(c.Caller) })
}

type requestInput struct {
	Target
	Seq int64 `json:"seq" jsonschema:"required,minimum=1" jsonschema_description:"The seq of a step.completed."`
}

// Request is the result of sessions.request.
type Request struct {
	Body string `json:"body"`
}

func (s *Service) request(ctx context.Context, c *registry.Call, in *requestInput) (Request, error) {
	if _, err := s.readable(ctx, c, in.Session); err != nil {
		return Request{}, err
	}
	body, err := s.engine.Request(ctx, in.Session, in.Seq)
	return Request{string(body)}, err
}

type forkInput struct {
	Target
	Seq int64  `json:"seq,omitzero" jsonschema:"minimum=1" jsonschema_description:"The last event to take. By default the latest."`
	ID  string `json:"id,omitzero" jsonschema:"pattern=^[A-Za-z0-9_-]+$,maxLength=64" jsonschema_description:"The new session's id; by default a ULID."`
}

func (s *Service) fork(ctx context.Context, c *registry.Call, in *forkInput) (session.View, error) {
	last, err := s.readable(ctx, c, in.Session)
	if err != nil {
		return session.View{}, err
	} else if in.Seq > last {
		return session.View{}, fault.Missing("session %s has no event %d; its latest is %d", in.Session, in.Seq, last)
	}
	forked := &session.Forked{From: in.Session, Seq: cmp.Or(in.Seq, last)}
	created, err := aggregate.ViewAt(ctx, s.store, in.Session, forked.Seq, func(st *turn.State) (session.Created, error) {
		history, tail := st.Talk.Messages()
		forked.Messages = slices.Concat(history, tail)
		return session.Created{Repo: st.Repo, Title: fmt.Sprintf("Fork of %s at %d", in.Session, forked.Seq),
			Operator: c.Caller.Name, Access: access.Lower(st.Access, c.Caller.Level)}, nil
	})
	if err != nil {
		return session.View{}, err
	}
	return turn.Run(ctx, s.engine, turn.Command[session.View]{
		Session: cmp.Or(in.ID, c.NewID()), Intent: c.Intent, Result: view,
		Decide: func(tx *turn.Tx) (event.Plan, error) {
			plan, err := tx.State.Create(created, nil, 0)
			plan.Events = append(plan.Events, forked)
			return plan, err
		},
	})
}
