package aggregate

import (
	"context"
	"log/slog"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
)

// Follow brings other daemons' commits to the indexes, the cached folds and the
// observers, until ctx ends. The set is loaded by now, and its log is shared.
func (set *Set) Follow(ctx context.Context) error {
	return set.tail.Run(ctx, func(r eventlog.Record) error {
		err := set.follow(ctx, r)
		if f := set.after[r.Name.Kind]; f != nil && err == nil {
			if err = f(ctx, r); fault.HasCode(err, fault.CodeDamaged) { // follow has reported it
				return nil
			}
		}
		return err
	})
}

// Sync returns once this daemon knows of every commit that was acknowledged before the
// call. It must not be called under an aggregate's lock, which Follow may be waiting for.
func (set *Set) Sync(ctx context.Context) error {
	if set.tail == nil {
		return nil
	}
	return set.tail.Sync(ctx)
}

// Reach is Sync for the commits up to a position.
func (set *Set) Reach(ctx context.Context, pos uint64) error {
	if set.tail == nil {
		return nil
	}
	return set.tail.Reach(ctx, pos)
}

func (set *Set) follow(ctx context.Context, r eventlog.Record) error {
	s := set.stores[r.Name.Kind]
	if s == nil {
		return nil
	}
	err := s.follow(ctx, r)
	if fault.HasCode(err, fault.CodeDamaged) { // it halts that aggregate, and the others go on
		slog.Error("another daemon's commit cannot be read", "error", err)
		return nil
	}
	return err
}

// follow takes in a commit, unless it is this daemon's own or a load has read it already.
func (s *Store[S, M]) follow(ctx context.Context, r eventlog.Record) error {
	indexed := func() bool {
		head, _ := s.Head(r.Name.ID)
		return head.Pos >= r.Pos
	}
	if indexed() {
		return nil
	}
	return s.locked(ctx, r.Name.ID, func(e *entry[S]) error {
		if indexed() || e.loaded && e.pos >= r.Pos || !s.kind.Indexed && !e.loaded && len(e.watchers) == 0 {
			return nil
		}
		c, err := s.Decode(ctx, r)
		if fault.HasCode(err, fault.CodeDamaged) {
			e.loaded = false
			_ = s.index(r) // so that the next load meets the damage; its error is this one
		}
		if err != nil {
			return err
		}
		// A fold that the commit does not fit is of a purged aggregate, or has a gap that a load will name.
		e.loaded = e.loaded && s.apply(&e.fold, c, -1) == nil
		c.Foreign, e.announced = true, c.Pos
		s.announce(c)
		if e.loaded {
			e.notify()
		} else if len(e.watchers) > 0 {
			return s.load(ctx, e, false)
		}
		return nil
	})
}
