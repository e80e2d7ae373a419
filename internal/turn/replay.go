package turn

import (
	"context"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/fault"
	"orchestrator/internal/model"
	"orchestrator/internal/session"
)

// Request rebuilds the body of the request that produced the step at seq.
func (e *Engine) Request(ctx context.Context, id string, seq int64) ([]byte, error) {
	lines, err := e.Store.Events(ctx, id, seq-1, 1, 0)
	if err != nil {
		return nil, err
	} else if len(lines) == 0 {
		return nil, fault.Missing("session %s has no event %d", id, seq)
	}
	ev, err := session.Catalog.Decode(lines[0])
	if err != nil {
		return nil, err
	}
	step, ok := ev.Payload.(*session.StepCompleted)
	if !ok {
		return nil, fault.Invalid("seq: event %d is %s; give the seq of a step.completed", seq, ev.Type)
	}
	var pin session.Pin
	r, err := aggregate.ViewAt(ctx, e.Store, id, step.Through, func(s *State) (model.Request, error) {
		pin = s.Turn.Pin
		return s.request(), nil
	})
	if err == nil {
		err = e.prompts.fill(ctx, &r, pin)
	}
	if err != nil {
		return nil, err
	}
	if step.Substitute != nil {
		r.Model = *step.Substitute
	}
	return r.Body(), nil
}
