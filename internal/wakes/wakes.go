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
	"github.com/tidwall/gjson"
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
	// Elsewhere is set in a cluster, where any daemon may be the one that runs. It has that one call Await.
	Elsewhere func(ctx context.Context, pos uint64) error

	set     *aggregate.Set
	log     *eventlog.Log
	engine  *turn.Engine
	sources map[string]source
	screen  Screen
	cursor  cursor
	nudge   chan struct{}

	mu        sync.Mutex
	listeners map[string]map[string][]string // repository -> session -> globs
	latest    uint64                         // the newest commit of any source
	delivered uint64
	moved     chan struct{} // closed when delivered moves
}

// Notice is an event on its way to sessions.
type Notice struct {
	Repo, Build string
	Position    uint64
	Event       event.Event
	// Sessions are those that will get Wake, which is nil if there were none to begin with.
	Sessions []string
	Wake     *session.WakeQueued
}

// Screen sees build events before any session does.
type Screen interface {
	// Wants reports whether it must see the event even if no session listens for it.
	Wants(event.Event) bool
	// Take gets the notices of whole commits in log order, and again after a crash or an error. It may remove sessions from them.
	Take(context.Context, []*Notice) error
}

// ScreenWith sets the screen, before Run.
func (w *Waker) ScreenWith(s Screen) { w.screen = s }

// source turns one commit into the notices that somebody is listening for.
type source func(context.Context, eventlog.Record) ([]*Notice, error)

// New returns a waker for a set that has not been loaded yet.
func New(set *aggregate.Set, engine *turn.Engine) *Waker {
	w := &Waker{set: set, log: set.Log, engine: engine, sources: map[string]source{}, nudge: make(chan struct{}, 1),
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
	w.sources[store.Name("").Kind] = func(ctx context.Context, r eventlog.Record) (notices []*Notice, _ error) {
		c, err := store.Decode(ctx, r)
		if err != nil {
			return nil, err
		}
		repo, build := origin(c.Summary)
		for i, e := range c.Events {
			n := &Notice{Repo: repo, Build: build, Position: c.Pos, Event: e, Sessions: w.matching(repo, e)}
			if len(n.Sessions) == 0 {
				if build != "" && w.screen != nil && w.screen.Wants(e) {
					notices = append(notices, n)
				}
				continue
			}
			wake := &session.WakeQueued{Build: build, Position: c.Pos}
			if err := json.Unmarshal(c.Lines[i], &wake.Event); err != nil {
				return nil, err
			}
			wake.BuildState, err = aggregate.ViewAt(ctx, store, c.ID, e.Seq, func(s S) (jsontext.Value, error) { return json.Marshal(s.Brief()) })
			if err != nil {
				return nil, err
			}
			n.Wake, notices = wake, append(notices, n)
		}
		return notices, nil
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

// matching leaves out the parent of a child that caused the event, and everybody if its type or its meta is quiet.
func (w *Waker) matching(repo string, e event.Event) (sessions []string) {
	if _, quiet := e.Payload.(interface{ Quiet() }); quiet || gjson.GetBytes(e.Meta, "quiet").Bool() {
		return nil
	}
	var author aggregate.Head[session.Summary]
	if e.Actor.Kind == event.Agent {
		author, _ = w.engine.Store.Head(e.Actor.Via)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, globs := range w.listeners[repo] {
		if id != author.Summary.Parent && glob.MatchAny(globs, e.Type) {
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
	if w.Elsewhere != nil {
		return target, w.Elsewhere(ctx, target)
	}
	return target, w.Await(ctx, target)
}

// Await waits until Run has delivered the events up to a position.
func (w *Waker) Await(ctx context.Context, target uint64) error {
	for {
		w.mu.Lock()
		done, moved := w.delivered >= target, w.moved
		w.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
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

// Retry calls f until it succeeds or ctx ends.
func Retry(ctx context.Context, f func() error) error {
	forever := backoff.NewExponentialBackOff(backoff.WithMaxElapsedTime(0), backoff.WithMaxInterval(10*time.Second))
	return backoff.RetryNotify(f, backoff.WithContext(forever, ctx), func(err error, _ time.Duration) {
		slog.Error("wakes are delayed", "error", err)
	})
}

// Run delivers until ctx ends. It is the only writer of the cursor.
func (w *Waker) Run(ctx context.Context) {
	if Retry(ctx, func() error { return w.cursor.load(ctx, w.log) }) != nil {
		return
	}
	w.advance(w.cursor.Position)
	// Saving is only to shorten the next start, so it need not follow every delivery.
	save := time.NewTicker(saveEvery)
	defer save.Stop()
	defer func() { w.cursor.save(w.log, w.delivered) }()
	for Retry(ctx, func() error { return w.deliver(ctx) }) == nil {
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
	// Globs that another daemon stored before these events must be known first.
	if err := w.set.Reach(ctx, through); err != nil {
		return err
	}
	var batch []*Notice
	for r, err := range w.log.ReadKinds(ctx, sourceKinds, w.delivered, through) {
		if err != nil {
			return err
		}
		notices, err := w.sources[r.Name.Kind](ctx, r)
		if err := UnlessHalted(err); err != nil {
			return err
		}
		if batch = append(batch, notices...); len(batch) >= batchWakes {
			if err := w.flush(ctx, batch, r.Pos); err != nil {
				return err
			}
			batch = nil
		}
	}
	return w.flush(ctx, batch, through)
}

// flush gives each session its wakes in one commit, and then moves the cursor.
func (w *Waker) flush(ctx context.Context, notices []*Notice, through uint64) error {
	if w.screen != nil {
		if err := w.screen.Take(ctx, notices); err != nil {
			return err
		}
	}
	batch := map[string][]*session.WakeQueued{}
	for _, n := range notices {
		for _, id := range n.Sessions {
			batch[id] = append(batch[id], n.Wake)
		}
	}
	var sessions errgroup.Group
	sessions.SetLimit(parallelSessions)
	for id, wakes := range batch {
		sessions.Go(func() error {
			_, err := turn.Run(ctx, w.engine, turn.Command[aggregate.None]{
				Session: id, Intent: aggregate.Intent{Actor: event.Daemon},
				Decide: func(tx *turn.Tx) (event.Plan, error) { return event.Plan{Events: tx.State.Wake(wakes)}, nil },
				Result: func(*turn.State) aggregate.None { return aggregate.None{} },
			})
			return UnlessHalted(err)
		})
	}
	if err := sessions.Wait(); err != nil {
		return err
	}
	w.advance(through)
	return nil
}

// UnlessHalted keeps one damaged aggregate from holding up the wakes of all the others.
func UnlessHalted(err error) error {
	if fault.HasCode(err, fault.CodeDamaged) {
		slog.Error("a wake cannot be delivered", "error", err)
		return nil
	}
	return err
}
