package aggregate

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// View calls read with the aggregate's state, under its lock. An aggregate with
// no events has its kind's new state. Nothing that Apply changes may outlive the call.
func View[S State[M], M, R any](ctx context.Context, s *Store[S, M], id string, read func(S) (R, error)) (result R, err error) {
	err = s.with(ctx, id, func(e *entry[S]) error {
		result, err = read(e.state)
		return err
	})
	return result, err
}

// ViewAt is View of the state as it was just after event seq.
func ViewAt[S State[M], M, R any](ctx context.Context, s *Store[S, M], id string, seq int64, read func(S) (R, error)) (result R, err error) {
	var base, through uint64
	err = s.with(ctx, id, func(e *entry[S]) error {
		if seq >= e.seq {
			result, err = read(e.state)
			return err
		}
		base, through = e.baseAt(seq), e.marks[e.markOf(seq)].Pos
		return nil
	})
	if err != nil || through == 0 {
		return result, err
	}
	past, err := s.start(ctx, id, base)
	if err != nil {
		return result, err
	}
	for r, err := range s.log.Read(ctx, s.Name(id), past.pos, through) {
		if err == nil {
			_, err = s.replay(ctx, &past, r, max(seq, 0))
		}
		if err != nil {
			return result, err
		}
	}
	return read(past.state)
}

// markOf returns the index of the commit that has event seq.
func (f *fold[S]) markOf(seq int64) int {
	return sort.Search(len(f.marks), func(i int) bool { return f.marks[i].Seq >= seq })
}

type watcher[S any] struct {
	done   func(state S, seq int64) bool
	signal chan struct{}
}

func (e *entry[S]) notify() {
	e.watchers = slices.DeleteFunc(e.watchers, func(w *watcher[S]) bool {
		if !w.done(e.state, e.seq) {
			return false
		}
		close(w.signal)
		return true
	})
}

// Await calls done with the state and its last seq, under the lock: now, and
// after each commit, until it returns true or the wait is over. The wait running
// out is not an error.
func (s *Store[S, M]) Await(ctx context.Context, id string, wait time.Duration, done func(state S, seq int64) bool) error {
	e := s.pin(id)
	defer s.unpin(e)
	var w *watcher[S]
	err := s.with(ctx, id, func(e *entry[S]) error {
		if !done(e.state, e.seq) && wait > 0 {
			w = &watcher[S]{done, make(chan struct{})}
			e.watchers = append(e.watchers, w)
		}
		return nil
	})
	if w == nil {
		return err
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-w.signal:
		return nil
	case <-timer.C:
	case <-s.draining:
	case <-ctx.Done():
	}
	e.lock <- struct{}{}
	e.watchers = slices.DeleteFunc(e.watchers, func(x *watcher[S]) bool { return x == w })
	<-e.lock
	return ctx.Err()
}

// maxPageBytes keeps a page of large events from growing with its limit.
const maxPageBytes = 4 << 20

// Events returns up to limit stored events after seq, waiting for one if there
// is none yet. The first is seq+1, and there are no gaps.
func (s *Store[S, M]) Events(ctx context.Context, id string, after int64, limit int, wait time.Duration) ([]jsontext.Value, error) {
	defer s.Hold(id)()
	if err := s.Await(ctx, id, wait, func(_ S, seq int64) bool { return seq > after }); err != nil {
		return nil, err
	}
	var from mark
	var through uint64
	err := s.with(ctx, id, func(e *entry[S]) error {
		if after < e.seq {
			if i := e.markOf(after + 1); i > 0 {
				from = e.marks[i-1]
			}
			through = e.marks[e.markOf(min(after+int64(limit), e.seq))].Pos
		}
		return nil
	})
	lines := []jsontext.Value{}
	if err != nil || through == 0 {
		return lines, err
	}
	seq, size := from.Seq, 0
	for r, err := range s.log.Read(ctx, s.Name(id), from.Pos, through) {
		if err != nil {
			return nil, err
		}
		c, err := open[jsontext.Value](ctx, s.log, r)
		if err != nil {
			return nil, err
		}
		for _, line := range c.Lines {
			if seq++; seq <= after {
				continue
			}
			if size += len(line); len(lines) == limit || size > maxPageBytes && len(lines) > 0 {
				return lines, nil
			}
			lines = append(lines, line)
		}
	}
	return lines, nil
}
