package failures

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
	"orchestrator/internal/wakes"
)

// idleFor is how long a child may be idle before it is archived.
const idleFor = 7 * 24 * time.Hour

// children is what the sessions' summaries say of the children.
type children struct {
	// queued, rested and retired nudge Dispatch, Tidy and Sweep.
	queued, rested, retired chan struct{}

	mu       sync.Mutex
	expiries map[string]time.Time       // of each live child; zero unless it is idle
	busy     map[string]map[string]bool // parent -> its running children
	archived []string                   // not yet retired
}

func newChildren() *children {
	return &children{queued: make(chan struct{}, 1), rested: make(chan struct{}, 1), retired: make(chan struct{}, 1),
		expiries: map[string]time.Time{}, busy: map[string]map[string]bool{}}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// expiry is when a child is to be archived, or zero while it has anything to wait for.
func expiry(m session.Summary) time.Time {
	if m.Status != session.Idle || m.Due != 0 {
		return time.Time{}
	}
	return time.UnixMilli(m.Updated).Add(idleFor)
}

func (c *children) observe(commit turn.Commit) {
	id, m := commit.ID, commit.Summary
	if m.Parent == "" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expiries[id] = expiry(m)
	if m.Status == session.Running {
		if c.busy[m.Parent] == nil {
			c.busy[m.Parent] = map[string]bool{}
		}
		c.busy[m.Parent][id] = true
		return
	}
	delete(c.busy[m.Parent], id)
	if m.Status == session.StatusArchived {
		delete(c.expiries, id)
		c.archived = append(c.archived, id)
		signal(c.retired)
	}
	signal(c.queued)
	signal(c.rested)
}

func (c *children) running(parent string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.busy[parent])
}

func (c *children) live() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.expiries))
}

// due returns the children to archive, and when the next expires.
func (c *children) due(now time.Time) (expired []string, next time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, at := range c.expiries {
		if !at.IsZero() && !at.After(now) {
			expired = append(expired, id)
		} else {
			next = sooner(next, at)
		}
	}
	return expired, next
}

func (c *children) takeArchived() (ids []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids, c.archived = c.archived, nil
	return ids
}

// Sweep retires the archived children until ctx ends. Every daemon runs it, since any may have had one's sandbox.
func (s *Service) Sweep(ctx context.Context) {
	loop(ctx, s.children.retired, func() (never time.Time, _ error) { s.sweep(ctx); return never, nil })
}

func (s *Service) sweep(ctx context.Context) {
	archived := s.children.takeArchived()
	for i := 0; s.Retire != nil && i < len(archived) && ctx.Err() == nil; i++ {
		if err := s.Retire(archived[i]); err != nil {
			slog.Warn("an archived session's sandbox stays until the next start", "session", archived[i], "error", err)
		}
	}
}

// Tidy archives the children that have been idle for a week, until ctx ends.
func (s *Service) Tidy(ctx context.Context) {
	loop(ctx, s.children.rested, func() (time.Time, error) { return s.tidy(ctx, time.Now()) })
}

func (s *Service) tidy(ctx context.Context, now time.Time) (time.Time, error) {
	expired, next := s.children.due(now)
	for _, id := range expired {
		_, err := turn.Run(ctx, s.Engine, turn.Command[aggregate.None]{
			Session: id, Intent: aggregate.Intent{Actor: event.Daemon},
			Decide: func(tx *turn.Tx) (event.Plan, error) {
				if at := expiry(tx.State.Summary()); !tx.State.Exists() || at.IsZero() || at.After(now) {
					return event.Plan{}, nil
				}
				return tx.State.Archive(s.Engine.World(ctx, tx)), nil
			},
			Result: func(*turn.State) aggregate.None { return aggregate.None{} },
		})
		if err := wakes.UnlessHalted(err); err != nil {
			return next, err
		}
	}
	return next, nil
}
