package aggregate

import (
	"context"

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
		if err := s.log.Purge(ctx, s.Name(id), record); err != nil {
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
