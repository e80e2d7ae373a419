package turn

import (
	"context"
	"slices"
	"time"

	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/session"
)

const (
	// shedWait is how long new turns may be held up so that their partition can move to another daemon.
	shedWait = 500 * time.Millisecond
	// handOverWait is how long a stopping daemon lets model calls go on, if another can make them again.
	handOverWait = 300 * time.Millisecond
)

// Adopt takes up the turns and timers of more partitions.
func (e *Engine) Adopt(ctx context.Context, s eventlog.Share) error {
	if err := e.set.Sync(ctx); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.own(e.owned | s)
	return nil
}

// own is called with mu held. Workers in partitions that it leaves out go on to their end.
func (e *Engine) own(s eventlog.Share) {
	moved := e.owned ^ s
	e.owned = s
	for id, head := range e.Store.Heads {
		if w := e.workers[id]; moved.Has(id) && (w == nil || w.leaving) {
			e.schedule(id, head.Summary)
		}
	}
}

// busy is called with mu held, and returns the partitions that have a worker.
func (e *Engine) busy() (s eventlog.Share) {
	for id := range e.workers {
		s |= eventlog.ShareOf(id)
	}
	return s
}

// Shed gives up as many as n partitions: those with no turn in flight, and those whose turns end soon.
func (e *Engine) Shed(ctx context.Context, n int) eventlog.Share {
	e.mu.Lock()
	chosen := (e.owned &^ e.busy()).First(n)
	chosen |= (e.owned &^ chosen).First(n - chosen.Len())
	e.own(e.owned &^ chosen)
	e.mu.Unlock()

	e.awaitWorkers(ctx, chosen, shedWait)

	e.mu.Lock()
	defer e.mu.Unlock()
	kept := chosen & e.busy()
	e.own(e.owned | kept)
	return chosen &^ kept
}

func (e *Engine) awaitWorkers(ctx context.Context, in eventlog.Share, most time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, most)
	defer cancel()
	var ends []chan struct{}
	e.mu.Lock()
	for id, w := range e.workers {
		if in.Has(id) {
			ends = append(ends, w.done)
		}
	}
	e.mu.Unlock()
	for _, done := range ends {
		select {
		case <-done:
		case <-ctx.Done():
			return
		}
	}
}

// HandOver is Stop for a daemon that has others to take its turns. Only a tool that is running is
// waited for, since it could not be run again. Free is told of partitions as their last workers end.
func (e *Engine) HandOver(ctx context.Context, free func(eventlog.Share)) {
	e.mu.Lock()
	e.open = false
	free(^e.busy())
	e.mu.Unlock()
	e.awaitWorkers(ctx, eventlog.Whole, handOverWait)

	e.mu.Lock()
	e.handingOver = func(id string) {
		if p := eventlog.ShareOf(id); e.busy()&p == 0 {
			free(p)
		}
	}
	free(^e.busy())
	for _, w := range e.workers {
		if !w.calling {
			w.interrupt()
		}
	}
	e.mu.Unlock()
	e.Stop(ctx)
}

// displaces reports whether another daemon's commit leaves this one's worker with nothing to do.
func displaces(c Commit) bool {
	return c.Foreign && slices.ContainsFunc(c.Events, func(ev event.Event) bool {
		switch ev.Payload.(type) {
		case *session.TurnCancelled, *session.TurnResumed, *session.TurnFailed:
			return true
		}
		return false
	})
}

// confirm comes before a tool. In a cluster it waits until the tool would see all that has been
// acknowledged, and fails if the turn is no longer this worker's.
func (w *worker) confirm() error {
	if w.e.Fence == nil {
		return nil
	}
	if err := w.e.set.Sync(w.ctx); err != nil {
		return err
	}
	if err := w.e.Fence(w.ctx); err != nil {
		return err
	}
	return w.ctx.Err()
}

// Owns reports whether the session's turns run on this daemon.
func (e *Engine) Owns(id string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.owned.Has(id)
}
