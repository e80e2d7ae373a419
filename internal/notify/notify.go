// Package notify posts to chat webhooks. Each target has its own cursor over the
// sessions' log, which moves after delivery, so the log is also the queue.
package notify

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/config"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

const (
	// gather lets the commits of busy turns be read together.
	gather = 50 * time.Millisecond
	// maxLag is how far a stored cursor may trail, since the next start must scan that stretch.
	maxLag = 4096
	// lagCheck is how often a cursor is moved over the commits of other kinds.
	lagCheck = time.Minute
	// lastPost is how long a stop waits for a message that is on its way.
	lastPost = 400 * time.Millisecond
)

// Notifier owns the targets.
type Notifier struct {
	// HeldThrough is the position up to which a restore holds the news, or 0. Nudge follows a change.
	HeldThrough func() uint64

	set     *aggregate.Set
	log     *eventlog.Log
	engine  *turn.Engine
	targets []*target

	mu     sync.Mutex
	latest uint64 // the newest commit of any session
}

type target struct {
	audience
	webhook webhook
	nudge   chan struct{}
	// since is the position at which it entered the config.
	since uint64
}

type cursor struct {
	Position uint64 `json:"position"`
	memory
	Backlog *backlog `json:"backlog,omitzero"`
}

// backlog is a stretch that the cursor passed in silence, because it may have been told before a restore.
type backlog struct {
	Position uint64 `json:"position"`
	Through  uint64 `json:"through"`
	memory
}

// New returns a notifier for a set that has not been loaded yet. The fence comes before each post.
func New(set *aggregate.Set, engine *turn.Engine, cfg *config.Config, getenv func(string) string, fence func(context.Context) error) *Notifier {
	n := &Notifier{set: set, log: set.Log, engine: engine, HeldThrough: func() uint64 { return 0 }}
	for _, t := range cfg.Notify {
		n.targets = append(n.targets, &target{audience: audience{t, cfg.Orchestrator.PublicURL},
			webhook: webhook{t.URLEnv, strings.TrimSpace(getenv(t.URLEnv)), fence}, nudge: make(chan struct{}, 1)})
	}
	if len(n.targets) > 0 {
		engine.Store.Observe(n.notice)
	}
	return n
}

func (n *Notifier) notice(c turn.Commit) {
	n.mu.Lock()
	n.latest = max(n.latest, c.Pos)
	n.mu.Unlock()
	n.Nudge()
}

// Nudge makes each target look for what it has to tell.
func (n *Notifier) Nudge() {
	for _, t := range n.targets {
		select {
		case t.nudge <- struct{}{}:
		default:
		}
	}
}

// Load records where each target entered the config, so that one that is new, or
// is back, gets no old history. It must run before any turn does.
func (n *Notifier) Load(ctx context.Context) error {
	for {
		if err := n.enrol(ctx); !errors.Is(err, eventlog.ErrConflict) { // another daemon may be starting too
			return err
		}
	}
}

func (n *Notifier) enrol(ctx context.Context) error {
	roster := record{log: n.log, name: eventlog.Name{Kind: "cursor", ID: "notify"}}
	before, now := map[string]uint64{}, map[string]uint64{}
	if err := roster.load(ctx, &before); err != nil {
		return err
	}
	for _, t := range n.targets {
		var known bool
		if t.since, known = before[t.URLEnv]; !known {
			t.since = n.log.Recent()
		}
		now[t.URLEnv] = t.since
	}
	if maps.Equal(before, now) {
		return nil
	}
	return roster.save(now)
}

// Run delivers until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, t := range n.targets {
		if !t.webhook.usable() {
			slog.Warn("notifications wait until this variable holds an http or https URL and the daemon is restarted", "variable", t.URLEnv)
			continue
		}
		running.Go(func() {
			_ = backoff.RetryNotify(func() error { return n.follow(ctx, t) }, backoff.WithContext(patience(10*time.Second), ctx), // ends only with ctx
				func(err error, _ time.Duration) {
					slog.Error("notifications are delayed", "target", t.URLEnv, "error", err)
				})
		})
	}
	running.Wait()
}

// follow goes on from the stored cursor, so an error is recovered from as a crash is.
func (n *Notifier) follow(ctx context.Context, t *target) error {
	stored := record{log: n.log, name: eventlog.Name{Kind: "cursor", ID: "notify-" + t.URLEnv}}
	at := cursor{memory: newMemory()}
	if err := stored.load(ctx, &at); err != nil {
		return err
	}
	if at.Position <= t.since {
		at = cursor{Position: t.since, memory: newMemory()}
	}
	saved := at.Position
	save := func(told bool) error {
		if !told && at.Position < saved+maxLag {
			return nil
		}
		saved = at.Position
		return stored.save(at)
	}
	// read moves a position, and the memory that goes with it, up to through.
	read := func(pos *uint64, m memory, through uint64, deliver func(context.Context, message) error) error {
		if through <= *pos {
			return nil
		}
		if err := n.set.Reach(ctx, through); err != nil {
			return err
		}
		for r, err := range n.log.ReadKinds(ctx, n.engine.Store.Name("").Kind, *pos, through) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			told, err := n.tell(ctx, t, m, r, deliver)
			if err != nil {
				return err
			}
			*pos = r.Pos
			if err := save(told); err != nil {
				return err
			}
		}
		*pos = through
		return save(false)
	}
	if held := n.HeldThrough(); held > at.Position {
		if at.Backlog == nil {
			at.Backlog = &backlog{Position: at.Position, memory: memory{maps.Clone(at.Down), maps.Clone(at.Stopped), maps.Clone(at.Asked)}}
		}
		at.Backlog.Through = held
	}
	if at.Backlog != nil {
		if err := read(&at.Position, at.memory, at.Backlog.Through, func(context.Context, message) error { return nil }); err != nil {
			return err
		}
	}
	lag := time.NewTicker(lagCheck)
	defer lag.Stop()
	for {
		if b := at.Backlog; b != nil && n.HeldThrough() == 0 {
			if err := read(&b.Position, b.memory, b.Through, t.webhook.deliver); err != nil {
				return err
			}
			at.Backlog = nil
		}
		if err := read(&at.Position, at.memory, n.horizon(at.Position), t.webhook.deliver); err != nil {
			return err
		}
		select {
		case <-t.nudge:
		case <-lag.C:
		case <-ctx.Done():
		}
		if err := sleep(ctx, gather); err != nil {
			return err
		}
	}
}

// horizon is how far a cursor at pos should read.
func (n *Notifier) horizon(pos uint64) uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	if recent := n.log.Recent(); recent > pos+maxLag {
		return max(n.latest, recent)
	}
	return n.latest
}

// tell delivers what one commit calls for, and reports whether that was anything.
func (n *Notifier) tell(ctx context.Context, t *target, m memory, r eventlog.Record, deliver func(context.Context, message) error) (told bool, _ error) {
	c, err := n.engine.Store.Decode(ctx, r)
	if err != nil {
		return false, unlessHalted(err)
	}
	// A stop lets the commit's posts finish, or else the next daemon to run would repeat them.
	posting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastPost, cancel) })()
	for _, e := range c.Events {
		f := fact{Event: e, session: c.ID, repo: c.Summary.Repo}
		if failed, ok := e.Payload.(*session.TurnFailed); ok && failed.Kind.Passes() && failed.RetryAt.IsZero() {
			f.retrying, err = aggregate.ViewAt(ctx, n.engine.Store, c.ID, e.Seq-1, func(s *turn.State) (bool, error) { return s.Outage.Failures > 0, nil })
			if err := unlessHalted(err); err != nil {
				return false, err
			}
		}
		for _, message := range t.hear(m, f, time.Now()) {
			if err := deliver(posting, message); err != nil {
				return false, err
			}
			told = true
		}
	}
	return told, nil
}

// unlessHalted keeps one damaged session from holding up the news of all the others.
func unlessHalted(err error) error {
	if fault.HasCode(err, fault.CodeDamaged) {
		slog.Error("a session cannot be read for notifications", "error", err)
		return nil
	}
	return err
}

// record is a value in the log, of which only the last commit is ever read.
type record struct {
	log  *eventlog.Log
	name eventlog.Name
	at   uint64
}

func (r *record) load(ctx context.Context, into any) error {
	last, err := r.log.Last(ctx, r.name)
	if r.at = last.Pos; err != nil || last.Pos == 0 {
		return err
	}
	return json.Unmarshal(last.Data, into)
}

func (r *record) save(value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		r.at, err = r.log.Append(r.name, r.at, data)
	}
	return err
}
