package turn

import (
	"cmp"
	"context"
	"errors"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/session"
)

// Command is one write to a session from outside its turn.
type Command[R any] struct {
	Session string
	Intent  aggregate.Intent
	Decide  func(*Tx) (event.Plan, error)
	// Result reads the state once everything that follows from the plan is in it.
	Result func(*State) R
	// Interrupts stops the session's worker first, so that the plan knows how its last call ended.
	Interrupts bool
}

// Run commits a command together with what it sets going, such as a message
// with the start of its turn, and hands the turn to a worker.
func Run[R any](ctx context.Context, e *Engine, c Command[R]) (R, error) {
	var w *worker
	var cut session.Charge
	// Whatever happens, a claimed worker must end, or its session would hang.
	defer func() {
		if w != nil {
			e.release(w, nil)
		}
	}()
	if c.Interrupts {
		// Only a command that is going to be carried out may disturb the turn.
		trial := c.Intent
		trial.Check = func(p event.Proposal) error {
			if c.Intent.Check != nil {
				return cmp.Or(c.Intent.Check(p), errGoAhead)
			}
			return errGoAhead
		}
		result, err := aggregate.Write(ctx, e.Store, c.Session, trial, func(tx *Tx) (none R, _ error) { return none, c.decide(e, tx, cut) })
		if !errors.Is(err, errGoAhead) {
			return result, err
		}
		w, cut = e.seize(c.Session)
	}

	var next task
	var decided *Tx
	result, err := aggregate.Write(ctx, e.Store, c.Session, c.Intent, func(tx *Tx) (none R, _ error) {
		decided = tx
		before := tx.Seq()
		if err := c.decide(e, tx, cut); err != nil {
			return none, err
		}
		if w == nil && tx.Seq() > before && tx.State.Status() != session.Idle {
			e.mu.Lock()
			w = e.claim(c.Session)
			e.mu.Unlock()
		}
		if w != nil {
			next = w.takeUp(tx, before)
		}
		return c.Result(tx.State), nil
	})
	if decided.Stored() && w != nil && next.work != session.Rest {
		w.task = next
		go w.run()
		w = nil
	}
	return result, err
}

var errGoAhead = errors.New("the command may go ahead")

func (c Command[R]) decide(e *Engine, tx *Tx, cut session.Charge) error {
	plan, err := c.Decide(tx)
	if err != nil {
		return err
	}
	if err := tx.Do(event.Plan{Proposal: plan.Proposal}); err != nil {
		return err
	}
	var held *session.Held
	for _, p := range plan.Events {
		if wake, ok := p.(*session.WakeQueued); ok && held == nil && e.HoldFor != nil {
			held = e.HoldFor(wake)
		}
		if cancelled, ok := p.(*session.TurnCancelled); ok {
			cancelled.Charge = cut
		}
	}
	if emit(tx, c.Intent.Actor, plan.Events); held != nil && !tx.State.Hold.Work {
		tx.Emit(event.Daemon, held)
	}
	return nil
}

func emit(tx *Tx, cause event.Actor, events []event.Payload) {
	for _, p := range events {
		tx.Emit(tx.State.Writer(p, cause), p)
	}
}

// seize takes the place of the session's worker, and waits for that one to end.
// It returns nil if the engine is not taking that work. Cut has the model calls that the old one left unrecorded.
func (e *Engine) seize(id string) (w *worker, cut session.Charge) {
	e.mu.Lock()
	old := e.workers[id]
	if e.open && (old != nil || e.owned.Has(id)) {
		w = e.install(id)
	}
	e.mu.Unlock()
	if old != nil {
		old.interrupt()
		if <-old.done; len(old.tried) > 0 {
			cut = session.Charge{Build: old.build, Attempts: old.tried}
		}
	}
	return w, cut
}
