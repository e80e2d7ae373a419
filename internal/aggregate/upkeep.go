package aggregate

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"orchestrator/internal/eventlog"
)

// stretch is about how many commits fill one of the stream's files, which is read whole to get at any of them.
const stretch = 4096

func (f *fold[S]) slowToRead() bool {
	return len(f.marks) >= 512 || len(f.marks) >= 32 && f.stretches >= 6
}

func (s *Store[S, M]) takeUncopied(into map[eventlog.Name]uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, pos := range s.uncopied {
		into[s.Name(id)] = pos
	}
	clear(s.uncopied)
}

func (s *Store[S, M]) warm(ctx context.Context) {
	if !s.kind.Resident {
		return
	}
	for _, id := range s.log.Copied(s.kind.Name) {
		// An error is reported to whoever first asks for the aggregate.
		_ = s.with(ctx, id, func(*entry[S]) error { return nil })
		s.mu.Lock()
		full := s.idleBytes > s.kind.CacheBytes*3/4
		s.mu.Unlock()
		if full {
			return
		}
	}
}

func (s *Store[S, M]) sweep(ctx context.Context) (dropped int) {
	s.mu.Lock()
	for place := s.idle.Back(); place != nil && !s.kind.Resident; {
		e := place.Value.(*entry[S])
		if place = place.Prev(); e.old {
			s.evict(e)
			dropped++
		}
		e.old = true
	}
	doubtful := slices.Collect(maps.Keys(s.doubtful))
	s.mu.Unlock()

	for _, id := range doubtful {
		err := s.with(ctx, id, func(e *entry[S]) error {
			err := s.load(ctx, e, true)
			s.doubt(id, err != nil)
			return err
		})
		if err != nil {
			slog.Warn("cannot tell yet whether an append landed", "aggregate", s.Name(id), "error", err)
			break
		}
	}
	return dropped
}

func (s *Store[S, M]) doubt(id string, doubtful bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if doubtful {
		s.doubtful[id] = true
	} else {
		delete(s.doubtful, id)
	}
}
