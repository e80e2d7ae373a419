package turn

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"orchestrator/internal/fault"
	"orchestrator/internal/session"
)

// The functions here that do not take Engine.mu are called with it held.

type timer struct {
	*time.Timer
	due int64
}

// trouble is why a session's last worker stopped early.
type trouble struct {
	crashed bool
	retryAt time.Time
	wait    time.Duration
}

// schedule acts on the summary of a session that has no worker.
func (e *Engine) schedule(id string, m session.Summary) {
	due, retryAt := m.Due, e.troubles[id].retryAt
	switch running := m.Status == session.Running; {
	case !e.owned.Has(id):
		due = 0
	case running && time.Now().Before(retryAt):
		due = retryAt.UnixMilli()
	case running:
		e.enqueue(id)
	case due != 0:
		due = max(due, retryAt.UnixMilli())
	}
	if old, ok := e.timers[id]; ok && old.due == due {
		return
	} else if ok {
		old.Stop()
		delete(e.timers, id)
	}
	if due != 0 && (e.open || !e.loaded) {
		e.timers[id] = timer{time.AfterFunc(time.Until(time.UnixMilli(due+1)), func() { e.ring(id, due) }), due}
	}
}

func (e *Engine) ring(id string, due int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.timers[id].due == due {
		delete(e.timers, id)
		e.enqueue(id)
	}
}

func (e *Engine) enqueue(id string) {
	if !e.queued[id] {
		e.queued[id] = true
		e.backlog = append(e.backlog, id)
	}
	e.dispatch()
}

// dispatch gives free workers to the sessions that have waited longest.
func (e *Engine) dispatch() {
	for e.open && len(e.backlog) > 0 && len(e.workers) < e.MaxWorkers {
		id := e.backlog[0]
		e.backlog = e.backlog[1:]
		delete(e.queued, id)
		// A session that has a worker is looked at again when that one ends.
		if w := e.claim(id); w != nil {
			go w.run()
		}
	}
}

// claim returns a new worker for the session, which the caller must run or
// release; or nil if it has one already or there is no room.
func (e *Engine) claim(id string) *worker {
	old := e.workers[id]
	if !e.open || !e.owned.Has(id) || old != nil && !old.leaving || old == nil && len(e.workers) >= e.MaxWorkers {
		return nil
	}
	return e.install(id)
}

func (e *Engine) install(id string) *worker {
	w := &worker{e: e, id: id, cause: session.Restart, done: make(chan struct{})}
	if e.troubles[id].crashed {
		w.cause = session.Crash
	}
	w.ctx, w.interrupt = context.WithCancel(e.ctx)
	e.workers[id] = w
	e.running.Add(1)
	return w
}

// release ends a worker, and sees to whatever its session still has due.
func (e *Engine) release(w *worker, err error) {
	defer e.running.Done()
	defer close(w.done)
	interrupted := w.interrupted()
	w.interrupt()

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.workers[w.id] != w {
		return
	}
	if delete(e.workers, w.id); e.handingOver != nil {
		e.handingOver(w.id)
	}
	crashed := errors.Is(err, errPanic)
	if err == nil || interrupted && !crashed {
		delete(e.troubles, w.id)
	} else {
		slog.Error("a turn stopped early", "session", w.id, "error", e.Masker.Mask(err.Error()))
		wait := min(max(4*e.troubles[w.id].wait, 10*time.Millisecond), time.Minute)
		e.troubles[w.id] = trouble{crashed: crashed, wait: wait, retryAt: time.Now().Add(wait)}
	}
	// In a cluster, what looks damaged may only be missing from a server that is cut off.
	if head, ok := e.Store.Head(w.id); ok && (!fault.HasCode(err, fault.CodeDamaged) || e.Fence != nil) {
		e.schedule(w.id, head.Summary)
	}
	e.dispatch()
}

// Admit refuses new work for a session while too many others wait for a worker.
func (e *Engine) Admit(id string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.backlog) < e.MaxBacklog || e.queued[id] || e.workers[id] != nil {
		return nil
	}
	return fault.Overloaded("%d turns are running and %d more sessions are waiting, which is the limit; try again shortly", len(e.workers), len(e.backlog))
}
