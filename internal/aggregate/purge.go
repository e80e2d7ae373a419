package aggregate

import (
	"context"

	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
)

// Purge deletes an indexed aggregate for good, if doomed says so of its summary
// under the lock; its id is then free. It loads nothing, so it can finish a purge
// that was cut short. Observers are not told. The record is as for Log.Purge.
func (s *Store[S, M]) Purge(ctx context.Context, id string, record eventlog.Name, doomed func(M) bool) error {
	return s.locked(ctx, id, func(e *entry[S]) error {
		if head, ok := s.Head(id); !ok || !doomed(head.Summary) {
			return nil
		}
		e.loaded = false
		if err := s.erase(ctx, id, record, doomed); err != nil {
			return err
		}
		s.indexMu.Lock()
		var none M
		s.retally(id, none)
		delete(s.heads, id)
		s.indexMu.Unlock()
		e.fold, e.announced, e.loaded = fold[S]{state: s.kind.New(id)}, 0, true
		e.notify()
		return nil
	})
}

func (s *Store[S, M]) erase(ctx context.Context, id string, record eventlog.Name, doomed func(M) bool) error {
	if !s.log.Shared() {
		return s.log.Purge(ctx, s.Name(id), record)
	}
	return s.log.PurgeWhile(ctx, s.Name(id), record, func(r eventlog.Record) bool {
		h, _, err := split[M](r)
		return err == nil && doomed(h.Summary)
	})
}

// Restate gives the index and the observers the summary that amend returns, if it says so.
// It stands for commits that another daemon purged before this one had read them.
func (s *Store[S, M]) Restate(ctx context.Context, id string, amend func(M) (M, bool)) error {
	return s.locked(ctx, id, func(*entry[S]) error {
		if head, ok := s.Head(id); ok {
			if m, changed := amend(head.Summary); changed {
				s.announce(Commit[M]{ID: id, Pos: head.Pos, Summary: m, Events: []event.Event{}, Foreign: true, base: head.base})
			}
		}
		return nil
	})
}

// AfterFollow has Follow call f, outside any lock, with each commit of a kind, this daemon's own too.
// Later commits wait for f, and it is called again if it fails. Call it before Load, once for a kind.
func (set *Set) AfterFollow(kind string, f func(context.Context, eventlog.Record) error) {
	if set.after == nil {
		set.after = map[string]func(context.Context, eventlog.Record) error{}
	}
	set.after[kind] = f
}
