package failures

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
	"orchestrator/internal/turn"
	"orchestrator/internal/wakes"
)

// maxRunning bounds the children of one parent that wakes set running at once.
const maxRunning = 8

// errand is a child and the wakes that wait for it.
type errand struct {
	slot
	child
}

// next returns the first errand that may go now, those on the default branch before the rest.
func (s *Service) next(l *ledger, now time.Time) (found *errand) {
	for _, at := range l.Queue {
		k := l.child(at)
		if found != nil && !k.Default || !s.admits(l, at, now) {
			continue
		}
		if found = (&errand{at, *k}); k.Default {
			break
		}
	}
	return found
}

func (s *Service) admits(l *ledger, at slot, now time.Time) bool {
	k := l.child(at)
	if status := s.summary(k.Session).Status; status == session.Running || status == session.Suspended || !s.alive(at.Parent) {
		return true
	}
	return s.children.running(at.Parent) < maxRunning && s.heldUntil(l, at, now).IsZero()
}

// heldUntil is when the parent's hourly budget lets a child start that has yet to.
func (s *Service) heldUntil(l *ledger, at slot, now time.Time) time.Time {
	if s.alive(l.child(at).Session) {
		return time.Time{}
	}
	return l.nextStart(at, s.Engine.Limits.WakeTurnsPerHour, now)
}

// dispatch hands over all of a ledger's wakes that may go now. The caller holds s.writing.
func (s *Service) dispatch(ctx context.Context, key string) error {
	for {
		e, err := aggregate.View(ctx, s.store, key, func(l *ledger) (*errand, error) { return s.next(l, time.Now()), nil })
		if err != nil || e == nil {
			return err
		}
		handed, err := s.hand(ctx, e)
		if err == nil {
			err = s.store.Update(ctx, key, func(tx *aggregate.Tx[*ledger]) error {
				tx.Emit(event.Daemon, handed)
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
}

func childID(at slot, generation int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d", at.Parent, at.Cause, generation))
	return fmt.Sprintf("%.48s-%x", at.Parent, sum[:5])
}

var errTaken = errors.New("the id belongs to a session that cannot take the wake")

// hand wakes the errand's child, which it creates in the same commit if need be. A repeat changes nothing.
func (s *Service) hand(ctx context.Context, e *errand) (*Handed, error) {
	out := &Handed{Cause: e.Cause, Parent: e.Parent, Generation: e.Generation, Through: e.Waiting[len(e.Waiting)-1].Position}
	if !s.alive(e.Parent) {
		return out, nil
	}
	created, err := aggregate.View(ctx, s.Engine.Store, e.Parent, func(p *turn.State) (*session.Created, error) {
		return &session.Created{Repo: p.Repo, Title: text.Line(e.Cause, 200), Operator: p.Operator, Access: p.Access,
			Parent: e.Parent, Cause: e.Cause, Commit: e.Commit}, nil
	})
	if err != nil {
		return out, wakes.UnlessHalted(err)
	}
	if e.Session != "" && s.summary(e.Session).Status == "" { // it was purged
		out.Generation++
	}
	for ; ; out.Generation++ {
		out.Session = childID(e.slot, out.Generation)
		_, err := turn.Run(ctx, s.Engine, turn.Command[aggregate.None]{
			Session: out.Session, Intent: aggregate.Intent{Actor: event.Daemon},
			Decide: func(tx *turn.Tx) (event.Plan, error) { return deliver(&tx.State.State, created, e.Waiting) },
			Result: func(*turn.State) aggregate.None { return aggregate.None{} },
		})
		if !errors.Is(err, errTaken) && !fault.HasCode(err, fault.CodeDamaged) {
			return out, err
		}
	}
}

func deliver(st *session.State, created *session.Created, waiting []*session.WakeQueued) (plan event.Plan, _ error) {
	due := wakesAfter(waiting, st.WakeAfter)
	switch {
	case !st.Exists():
		plan.Events = append(plan.Events, created)
	case st.Parent != created.Parent || st.Cause != created.Cause || st.Archived && len(due) > 0:
		return plan, errTaken
	}
	for _, w := range due {
		plan.Events = append(plan.Events, w)
	}
	return plan, nil
}

// Dispatch hands wakes over as places come free and budgets turn, until ctx ends.
func (s *Service) Dispatch(ctx context.Context) {
	loop(ctx, s.children.queued, func() (due time.Time, _ error) {
		var keys []string
		for key, head := range s.store.Heads {
			if head.Summary.Waiting > 0 {
				keys = append(keys, key)
			}
		}
		s.writing.Lock()
		defer s.writing.Unlock()
		for _, key := range keys {
			now := time.Now()
			if err := wakes.UnlessHalted(s.dispatch(ctx, key)); err != nil {
				return due, err
			}
			_, err := aggregate.View(ctx, s.store, key, func(l *ledger) (none aggregate.None, _ error) {
				for _, at := range l.Queue {
					due = sooner(due, s.heldUntil(l, at, now))
				}
				return none, nil
			})
			if err := wakes.UnlessHalted(err); err != nil {
				return due, err
			}
		}
		return due, nil
	})
}

// sooner takes the zero time for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// loop works now, at each nudge, and at the time that the work last asked for.
func loop(ctx context.Context, nudge <-chan struct{}, work func() (time.Time, error)) {
	var due time.Time
	for wakes.Retry(ctx, func() (err error) { due, err = work(); return err }) == nil {
		var ring <-chan time.Time
		if !due.IsZero() {
			ring = time.After(time.Until(due))
		}
		select {
		case <-nudge:
		case <-ring:
		case <-ctx.Done():
			return
		}
	}
}
