package aggregate

import (
	"container/list"
	"context"
	"fmt"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
)

// entry is one aggregate's fold. Its lock is held from load to append, so
// nobody sees state that is not on disk.
type entry[S any] struct {
	id   string
	lock chan struct{}

	// Guarded by lock.
	fold[S]
	loaded    bool
	announced uint64 // the last position that observers know of
	watchers  []*watcher[S]

	// Guarded by Store.mu.
	users int
	size  int
	place *list.Element
	old   bool
}

type fold[S any] struct {
	state     S
	seq       int64
	pos       uint64
	marks     []mark
	stretches int               // of the log, that its commits lie in
	receipts  map[string]uint64 // a write's key -> its commit's position
	bases     []mark            // the commits that have a checkpoint
	// skipped is the position up to which the fold came from a checkpoint, and so has few marks and no receipts.
	skipped uint64
}

// mark finds a commit by the last event in it.
type mark struct {
	Seq int64  `json:"seq"`
	Pos uint64 `json:"pos"`
}

func (f *fold[S]) note(pos uint64, key string, checkpoint bool) {
	if pos/stretch != f.pos/stretch {
		f.stretches++
	}
	f.pos = pos
	f.marks = append(f.marks, mark{f.seq, pos})
	if checkpoint {
		f.bases = append(f.bases, mark{f.seq, pos})
	}
	f.receive(key, pos)
}

func (f *fold[S]) receive(key string, pos uint64) {
	if key != "" {
		if f.receipts == nil {
			f.receipts = map[string]uint64{}
		}
		f.receipts[key] = pos
	}
}

// pin keeps the aggregate's entry in memory until unpin.
func (s *Store[S, M]) pin(id string) *entry[S] {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[id]
	if e == nil {
		e = &entry[S]{id: id, lock: make(chan struct{}, 1)}
		s.entries[id] = e
	} else if e.users == 0 {
		s.idle.Remove(e.place)
		s.idleBytes -= e.size
	}
	e.users++
	return e
}

func (s *Store[S, M]) unpin(e *entry[S]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.users--; e.users > 0 {
		return
	}
	// With no users left, nobody holds the entry's lock.
	if !e.loaded || e.pos == 0 {
		delete(s.entries, e.id)
		return
	}
	if e.slowToRead() {
		s.uncopied[e.id] = e.pos
	}
	e.size, e.old = 256+e.state.Size()+16*cap(e.marks)+80*len(e.receipts), false
	e.place = s.idle.PushFront(e)
	s.idleBytes += e.size
	// The latest stays even if it alone is over the bound, or every use would reload it.
	for s.idleBytes > s.kind.CacheBytes && s.idle.Len() > 1 {
		s.evict(s.idle.Back().Value.(*entry[S]))
	}
}

func (s *Store[S, M]) evict(e *entry[S]) {
	s.idle.Remove(e.place)
	s.idleBytes -= e.size
	delete(s.entries, e.id)
}

// Hold keeps the aggregate's fold cached until release is called.
func (s *Store[S, M]) Hold(id string) (release func()) {
	e := s.pin(id)
	return func() { s.unpin(e) }
}

// Cached reports how many folds are in memory.
func (s *Store[S, M]) Cached() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.entries)
}

// with calls f on the loaded entry, under its lock.
func (s *Store[S, M]) with(ctx context.Context, id string, f func(*entry[S]) error) error {
	return s.locked(ctx, id, func(e *entry[S]) error {
		if !e.loaded {
			if err := s.load(ctx, e, false); err != nil {
				return err
			}
		}
		return f(e)
	})
}

func (s *Store[S, M]) locked(ctx context.Context, id string, f func(*entry[S]) error) error {
	e := s.pin(id)
	defer s.unpin(e)
	select {
	case e.lock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-e.lock }()
	return f(e)
}

// load folds the aggregate from its latest checkpoint. It trusts the index to say where the
// log ends, unless behind says that another writer has been there.
func (s *Store[S, M]) load(ctx context.Context, e *entry[S], behind bool) error {
	e.loaded, e.fold = false, fold[S]{state: s.kind.New(e.id)}
	s.mu.Lock()
	behind = behind || s.doubtful[e.id]
	s.mu.Unlock()
	head, known := s.Head(e.id)
	if s.kind.Indexed {
		e.announced = head.Pos
		if !known && !behind {
			e.loaded = true
			return nil
		}
	}
	through := head.Pos
	if behind {
		through = 0
	}
	start, err := s.start(ctx, e.id, head.base)
	if err != nil {
		return err
	}
	e.fold = start
	for r, err := range s.log.Read(ctx, s.Name(e.id), e.pos, through) {
		if err != nil {
			return err
		}
		c, err := s.replay(ctx, &e.fold, r, -1)
		if err != nil {
			return err
		}
		if behind && c.Pos > e.announced {
			c.Foreign = true
			s.announce(c)
		}
	}
	if e.pos < head.Pos {
		return damaged(eventlog.Record{Name: s.Name(e.id), Pos: head.Pos}, fmt.Errorf("it is missing after event %d", e.seq))
	}
	e.loaded, e.announced = true, e.pos
	e.notify()
	return nil
}

// replay folds a record's events, up to the given seq unless that is negative.
func (s *Store[S, M]) replay(ctx context.Context, f *fold[S], r eventlog.Record, through int64) (Commit[M], error) {
	c, err := s.Decode(ctx, r)
	if err != nil {
		return c, err
	}
	return c, s.apply(f, c, through)
}

func (s *Store[S, M]) apply(f *fold[S], c Commit[M], through int64) error {
	for _, ev := range c.Events {
		if f.seq == through {
			break
		}
		if ev.Seq != f.seq+1 {
			return outOfOrder(eventlog.Record{Name: s.Name(c.ID), Pos: c.Pos}, ev.Seq, f.seq)
		}
		f.state.Apply(ev)
		f.seq++
	}
	f.note(c.Pos, c.key, c.checkpoint != nil)
	return nil
}

func damaged(r eventlog.Record, cause error) error {
	return fault.New(fault.Internal, "%s is halted: its commit at position %d is damaged (%v); restore the store from a backup",
		r.Name, r.Pos, cause).WithCode(fault.CodeDamaged)
}
