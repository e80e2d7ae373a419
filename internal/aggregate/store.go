// Package aggregate is the one load-decide-append path. A Store folds the logs
// of one kind of aggregate, caches the folds, and indexes their summaries.
package aggregate

import (
	"container/list"
	"context"
	"log/slog"
	"strings"
	"sync"

	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
)

// State is a pure fold of events, held by pointer.
type State[M any] interface {
	// Apply folds in the next event. It takes time and ids from the event alone.
	Apply(event.Event)
	// Summary is stored with each commit, so that start-up and listings need no
	// history. It is small, and shares nothing that Apply will change.
	Summary() M
	// Size is roughly the bytes that the state holds. It must be quick.
	Size() int
}

// None is the summary of a kind that needs none.
type None struct{}

// Kind describes one kind of aggregate.
type Kind[S any] struct {
	// Name is part of each subject. Events of kinds under "source." can wake sessions.
	Name    string
	Catalog *event.Catalog
	New     func(id string) S
	// Indexed keeps every aggregate's summary in memory.
	Indexed bool
	// CacheBytes bounds the folds kept while nobody uses them; 0 means 16 MiB.
	CacheBytes int
	// Resident folds are dropped only to keep that bound, and long ones are loaded at start-up.
	Resident    bool
	Checkpoints Checkpoints
}

// Head is an aggregate's entry in the index.
type Head[M any] struct {
	Pos     uint64
	Summary M
	base    uint64
}

// Store holds the aggregates of one kind.
type Store[S State[M], M any] struct {
	log       *eventlog.Log
	kind      Kind[S]
	observers []func(Commit[M])
	draining  <-chan struct{}

	indexMu sync.RWMutex
	heads   map[string]Head[M]
	tallies []func(before, after M)

	mu        sync.Mutex
	entries   map[string]*entry[S]
	idle      list.List // of *entry[S], most recently used first
	idleBytes int
	doubtful  map[string]bool   // ids whose last append may yet land
	uncopied  map[string]uint64 // long aggregates -> the position to copy up to
}

// Set is all the stores on one log.
type Set struct {
	Log    *eventlog.Log
	stores map[string]member
	kinds  []string // the indexed ones
	// tail is nil unless the log is shared.
	tail  *eventlog.Tail
	after map[string]func(context.Context, eventlog.Record) error

	draining chan struct{}
}

type member interface {
	index(eventlog.Record) error
	indexed(id string) bool
	follow(context.Context, eventlog.Record) error
	sweep(context.Context) int
	warm(context.Context)
	takeUncopied(map[eventlog.Name]uint64)
}

// NewSet returns a set with no stores.
func NewSet(log *eventlog.Log) *Set {
	return &Set{Log: log, stores: map[string]member{}, draining: make(chan struct{})}
}

// Drain ends every wait, now and from now on, so that held replies go out before
// the daemon stops. Call it once.
func (set *Set) Drain() { close(set.draining) }

// New adds a store to a set that has not been loaded yet.
func New[S State[M], M any](set *Set, kind Kind[S]) *Store[S, M] {
	if kind.CacheBytes == 0 {
		kind.CacheBytes = 16 << 20
	}
	s := &Store[S, M]{log: set.Log, kind: kind, draining: set.draining,
		heads: map[string]Head[M]{}, entries: map[string]*entry[S]{}, doubtful: map[string]bool{}, uncopied: map[string]uint64{}}
	set.stores[kind.Name] = s
	if kind.Indexed {
		set.kinds = append(set.kinds, kind.Name)
	}
	return s
}

// Load fills the indexes. Call it once, before any store is used.
func (set *Set) Load(ctx context.Context) error {
	if len(set.kinds) == 0 {
		return nil
	}
	var last uint64
	shared := set.Log.Shared()
	err := set.Log.Heads(ctx, set.kinds, func(r eventlog.Record) error {
		s := set.stores[r.Name.Kind]
		if last = r.Pos; shared && s.indexed(r.Name.ID) { // another daemon has written meanwhile
			return set.follow(ctx, r)
		}
		if err := s.index(r); err != nil {
			slog.Error("an aggregate is left out of the index", "error", err)
		}
		return nil
	})
	if shared {
		set.tail = set.Log.Tail(last)
	}
	return err
}

// Sweep drops the folds that have not been used since the sweep before, and
// looks for appends that landed after their writer gave up.
func (set *Set) Sweep(ctx context.Context) (dropped int) {
	for _, s := range set.stores {
		dropped += s.sweep(ctx)
	}
	return dropped
}

// Copy updates the log's local copies of the aggregates that are slow to read from it.
func (set *Set) Copy(ctx context.Context) {
	through := map[eventlog.Name]uint64{}
	for _, s := range set.stores {
		s.takeUncopied(through)
	}
	if err := set.Log.Copy(ctx, through); err != nil && ctx.Err() == nil {
		slog.Warn("long histories were not cached, and will load more slowly", "error", err)
	}
}

// Warm loads the long aggregates of the resident kinds, so that no caller has to wait for that.
func (set *Set) Warm(ctx context.Context) {
	for _, s := range set.stores {
		s.warm(ctx)
	}
}

// Name is the aggregate's name in the log, under which its blobs are stored.
func (s *Store[S, M]) Name(id string) eventlog.Name { return eventlog.Name{Kind: s.kind.Name, ID: id} }

// Observe registers f, before Load, for each new commit once it is on disk. For
// an indexed kind, Load also calls it with each aggregate's summary and no
// events, and Follow with other daemons' commits. One aggregate's commits come in
// order, under its lock: f must not block, nor read or write that aggregate.
func (s *Store[S, M]) Observe(f func(Commit[M])) { s.observers = append(s.observers, f) }

// Head looks an aggregate up in the index.
func (s *Store[S, M]) Head(id string) (Head[M], bool) {
	s.indexMu.RLock()
	defer s.indexMu.RUnlock()
	h, ok := s.heads[id]
	return h, ok
}

// Heads yields the index in no order. Commits wait for the loop, so keep it short.
func (s *Store[S, M]) Heads(yield func(string, Head[M]) bool) {
	s.indexMu.RLock()
	defer s.indexMu.RUnlock()
	for id, h := range s.heads {
		if !yield(id, h) {
			return
		}
	}
}

// Tally registers f, before Load, for each change to the index, so that totals need no loop over it.
// The zero summary stands for an aggregate that is new or purged. Commits wait for f.
func (s *Store[S, M]) Tally(f func(before, after M)) { s.tallies = append(s.tallies, f) }

func (s *Store[S, M]) retally(id string, after M) {
	for _, f := range s.tallies {
		f(s.heads[id].Summary, after)
	}
}

func (s *Store[S, M]) indexed(id string) bool {
	_, ok := s.Head(id)
	return ok
}

func (s *Store[S, M]) index(r eventlog.Record) error {
	h, _, err := split[M](r)
	if err == nil {
		s.announce(Commit[M]{ID: strings.Clone(r.Name.ID), Pos: r.Pos, Summary: h.Summary, base: h.Base, checkpoint: h.Checkpoint})
	}
	return err
}

func (s *Store[S, M]) announce(c Commit[M]) {
	if s.kind.Indexed {
		s.indexMu.Lock()
		s.retally(c.ID, c.Summary)
		s.heads[c.ID] = Head[M]{Pos: c.Pos, Summary: c.Summary, base: c.latestBase()}
		s.indexMu.Unlock()
	}
	for _, f := range s.observers {
		f(c)
	}
}
