package builds

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/fault"
)

// index keeps each repository's builds in the order of their creation.
type index struct {
	mu     sync.Mutex
	repos  map[string]*shelf
	latest int64 // the highest Order so far
}

type shelf struct {
	bySlug map[string]*Summary
	builds []*Summary
	// shuffled is set when a build arrives out of order, as most do at start-up.
	shuffled bool
}

func byAge(a, b *Summary) int {
	if a.Order != b.Order {
		return cmp.Compare(a.Order, b.Order)
	}
	return cmp.Compare(a.Slug, b.Slug)
}

func (x *index) observe(c aggregate.Commit[Summary]) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s, build := x.repos[c.Summary.Repo], c.Summary
	if s == nil {
		s = &shelf{bySlug: map[string]*Summary{}}
		x.repos[build.Repo] = s
	}
	if known := s.bySlug[build.Slug]; known != nil {
		*known = build
		return
	}
	s.shuffled = s.shuffled || len(s.builds) > 0 && byAge(s.builds[len(s.builds)-1], &build) > 0
	s.bySlug[build.Slug], s.builds = &build, append(s.builds, &build)
	x.latest = max(x.latest, build.Order)
}

// nextOrder follows the clock, but tells apart builds of the same instant and never goes back.
func (x *index) nextOrder(now time.Time) int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.latest = max(x.latest+1, now.UnixMicro())
	return x.latest
}

// list returns up to limit builds, newest first, that are older than the one the cursor names.
func (x *index) list(repo, cursor string, limit int, keep func(Status) bool) (rows []Row, _ error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := cmp.Or(x.repos[repo], &shelf{})
	if s.shuffled {
		slices.SortFunc(s.builds, byAge)
		s.shuffled = false
	}
	end := len(s.builds)
	if cursor != "" {
		last := s.bySlug[cursor]
		if last == nil {
			return nil, fault.Invalid("cursor: %.40q is not from a page of this repository's builds; leave it out to start again", cursor)
		}
		end, _ = slices.BinarySearchFunc(s.builds, last, byAge)
	}
	for i := end - 1; i >= 0 && len(rows) < limit; i-- {
		if keep(s.builds[i].Status) {
			rows = append(rows, s.builds[i].Row)
		}
	}
	return rows, nil
}
