// Package wakes carries build and repository events to the sessions whose globs
// match. One cursor moves over the log, after delivery; a crash repeats
// deliveries, and each session drops those that it has.
package wakes

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/glob"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

const (
	// sourceKinds is the prefix of the kinds whose events can wake.
	sourceKinds = "source"
	// batchWakes bounds the wakes held before they are delivered.
	batchWakes = 256
	// parallelSessions bounds the commits of one delivery that are in flight.
	parallelSessions = 64
	// maxLag is how far the cursor may trail a log that has no wakes, since the next wake must scan that stretch.
	maxLag = 4096
)

// Waker owns the cursor.
type Waker struct {
	log     *eventlog.Log
	engine  *turn.Engine
	sources map[string]source
	cursor  cursor
	nudge   chan struct{}

	mu        sync.Mutex
	listeners map[string]map[string][]string // repository -> session -> globs
	latest    uint64                         // the newest commit of any source
	delivered uint64
	moved     chan struct{} // closed when delivered moves
}

// source turns one commit into the wakes that somebody is listening for.
type source func(context.Context, eventlog.Record) (repo string, wakes []*session.WakeQueued, _ error)

// New returns a waker for a set that has not been loaded yet.
func New(log *eventlog.Log, engine *turn.Engine) *Waker {
	w := &Waker{log: log, engine: engine, sources: map[string]source{}, nudge: make(chan struct{}, 1),
		listeners: map[string]map[string][]string{}, moved: make(chan struct{})}
	engine.Store.Observe(w.listen)
	return w
}

// Briefer is a state that can describe itself to a session that it wakes.
type Briefer[M any] interface {
	aggregate.State[M]
	Brief() jsontext.Value
}

// Follow makes the events of an indexed store, whose kind starts with "source.", able to wake.
func Follow[S Briefer[M], M any](w *Waker, store *aggregate.Store[S, M], origin func(M) (repo, build string)) {
	store.Observe(func(c aggregate.Commit[M]) { w.notice(c.Pos) })
	w.sources[store.Name("").Kind] = func(ctx context.Context, r eventlog.Record) (repo string, wakes []*session.WakeQueued, _ error) {
		c, err := store.Decode(ctx, r)
		if err != nil {
			return "", nil, err
		}
		repo, build := origin(c.Summary)
		for i, e := range c.Events {
			if len(w.matching(repo, e.Type)) == 0 {
				continue
			}
			wake := &session.WakeQueued{Build: build, Position: c.Pos}
			if err := json.Unmarshal(c.Lines[i], &wake.Event); err != nil {
				return "", nil, err
			}
			wake.BuildState, err = aggregate.ViewAt(ctx, store, c.ID, e.Seq, func(s S) (jsontext.Value, error) { return json.Marshal(s.Brief()) })
			if err != nil {
				return "", nil, err
			}
			wakes = append(wakes, wake)
		}
		return repo, wakes, nil
	}
}

func (w *Waker) listen(c turn.Commit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	repo := c.Summary.Repo
	switch {
	case len(c.Summary.Globs) == 0:
		delete(w.listeners[repo], c.ID)
	case w.listeners[repo] == nil:
		w.listeners[repo] = map[string][]string{c.ID: c.Summary.Globs}
	default:
		w.listeners[repo][c.ID] = c.Summary.Globs
	}
}

func (w *Waker) matching(repo, eventType string) (sessions []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, globs := range w.listeners[repo] {
		if glob.MatchAny(globs, eventType) {
			sessions = append(sessions, id)
		}
	}
	return sessions
}

func (w *Waker) notice(pos uint64) {
	w.mu.Lock()
	w.latest = max(w.latest, pos)
	w.mu.Unlock()
	select {
	case w.nudge <- struct{}{}:
	default:
	}
}

// Latest is the position of the newest event that could wake.
func (w *Waker) Latest() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest
}

// CatchUp waits until every event stored so far has been delivered, and returns the last one's position.
func (w *Waker) CatchUp(ctx context.Context) (uint64, error) {
	target := w.Latest()
	for {
		w.mu.Lock()
		done, moved := w.delivered >= target, w.moved
		w.mu.Unlock()
		if done {
			return target, nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (w *Waker) advance(pos uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.delivered = pos
	close(w.moved)
	w.moved = make(chan struct{})
}

// Run delivers until ctx ends. It is the only writer of the cursor.
func (w *Waker) Run(ctx context.Context) {
	retry := func(f func() error) error {
		forever := backoff.NewExponentialBackOff(backoff.WithMaxElapsedTime(0), backoff.WithMaxInterval(10*time.Second))
		return backoff.RetryNotify(f, backoff.WithContext(forever, ctx), func(err error, _ time.Duration) {
			slog.Error("wakes are delayed", "error", err)
		})
	}
	if retry(func() error { return w.cursor.load(ctx, w.log) }) != nil {
		return
	}
	w.advance(w.cursor.Position)
	// Saving is only to shorten the next start, so it need not follow every delivery.
	save := time.NewTicker(saveEvery)
	defer save.Stop()
	defer func() { w.cursor.save(w.log, w.delivered) }()
	for retry(func() error { return w.deliver(ctx) }) == nil {
		select {
		case <-w.nudge:
		case <-save.C:
			w.cursor.save(w.log, w.delivered)
		case <-ctx.Done():
			return
		}
	}
}

func (w *Waker) deliver(ctx context.Context) error {
	through := w.Latest()
	if recent := w.log.Recent(); recent > w.delivered+maxLag {
		through = max(through, recent)
	}
	if through <= w.delivered {
		return nil
	}
	batch, held := map[string][]*session.WakeQueued{}, 0
	for r, err := range w.log.ReadKinds(ctx, sourceKinds, w.delivered, through) {
		if err != nil {
			return err
		}
		repo, wakes, err := w.sources[r.Name.Kind](ctx, r)
		if err := unlessHalted(err); err != nil {
			return err
		}
		for _, wake := range wakes {
			for _, id := range w.matching(repo, wake.Event.Type) {
				batch[id] = append(batch[id], wake)
			}
		}
		if held += len(wakes); held >= batchWakes {
			if err := w.flush(ctx, batch, r.Pos); err != nil {
				return err
			}
			batch, held = map[string][]*session.WakeQueued{}, 0
		}
	}
	return w.flush(ctx, batch, through)
}

// flush gives each session its wakes in one commit, and then moves the cursor.
func (w *Waker) flush(ctx context.Context, batch map[string][]*session.WakeQueued, through uint64) error {
	var sessions errgroup.Group
	sessions.SetLimit(parallelSessions)
	for id, wakes := range batch {
		sessions.Go(func() error {
			_, err := turn.Run(ctx, w.engine, turn.Command[aggregate.None]{
				Session: id, Intent: aggregate.Intent{Actor: event.Daemon},
				Decide: func(tx *turn.Tx) (event.Plan, error) { return event.Plan{Events: tx.State.Wake(wakes)}, nil },
				Result: func(*turn.State) aggregate.None { return aggregate.None{} },
			})
			return unlessHalted(err)
		})
	}
	if err := sessions.Wait(); err != nil {
		return err
	}
	w.advance(through)
	return nil
}

// unlessHalted keeps one damaged aggregate from holding up the wakes of all the others.
func unlessHalted(err error) error {
	if fault.HasCode(err, fault.CodeDamaged) {
		slog.Error("a wake cannot be delivered", "error", err)
		return nil
	}
	return err
}
