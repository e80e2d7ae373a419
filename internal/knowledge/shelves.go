package knowledge

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"orchestrator/internal/fault"
)

const (
	// maxShelves is how many repositories keep an index between searches, each for idleAfter.
	maxShelves = 8
	idleAfter  = 10 * time.Minute
)

// A shelf is one repository's index, and how current it is.
type shelf struct {
	repo, dir string
	ctx       context.Context // ends when the shelf is dropped
	cancel    context.CancelFunc

	// Service.mu guards these.
	users int
	used  time.Time
	idle  *time.Timer

	// busy is held for a search, and guards the rest.
	busy  chan struct{}
	index *index
	marks map[string]mark
	docs  docs
}

// with runs f alone on a repository's shelf, which it makes if there is none.
func (s *Service) with(ctx context.Context, repo string, f func(*shelf) error) error {
	s.sweep()
	sh, err := s.borrow(repo)
	if err != nil {
		return err
	}
	defer s.giveBack(sh)
	select {
	case sh.busy <- struct{}{}:
		defer func() { <-sh.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if sh.index == nil {
		if sh.index, err = openIndex(sh.dir, s.Masker); err != nil {
			return err
		}
	}
	return f(sh)
}

func (s *Service) borrow(repo string) (*shelf, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, fault.Unavailable(context.Canceled)
	}
	sh := s.shelves[repo]
	if sh == nil {
		if len(s.shelves) >= maxShelves && !s.dropOldest() {
			return nil, fault.Overloaded("%d other repositories are being searched; try again in a moment", maxShelves)
		}
		s.made++
		sh = &shelf{repo: repo, dir: filepath.Join(s.Dir, strconv.Itoa(s.made)), busy: make(chan struct{}, 1), marks: map[string]mark{}}
		sh.ctx, sh.cancel = context.WithCancel(context.Background())
		sh.idle = time.AfterFunc(idleAfter, func() { s.expire(sh) })
		s.shelves[repo] = sh
		s.work.Add(1) // until it is closed
	}
	sh.users++
	return sh, nil
}

func (s *Service) giveBack(sh *shelf) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sh.users, sh.used = sh.users-1, time.Now()
	if sh.idle.Reset(idleAfter); s.stopped {
		s.drop(sh)
	}
}

func (s *Service) expire(sh *shelf) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(sh)
}

func (s *Service) dropOldest() bool {
	var oldest *shelf
	for _, sh := range s.shelves {
		if sh.users == 0 && (oldest == nil || sh.used.Before(oldest.used)) {
			oldest = sh
		}
	}
	if oldest != nil {
		s.drop(oldest)
	}
	return oldest != nil
}

// drop closes a shelf, unless it is in use. The caller holds mu.
func (s *Service) drop(sh *shelf) {
	if sh.users > 0 || s.shelves[sh.repo] != sh {
		return
	}
	delete(s.shelves, sh.repo)
	sh.idle.Stop()
	sh.cancel()
	go func() {
		defer s.work.Done()
		if sh.index != nil {
			warn(sh.index.close())
		}
	}()
}

// sweep removes, once, the indexes that a killed daemon left.
func (s *Service) sweep() { s.swept.Do(func() { warn(os.RemoveAll(s.Dir)) }) }

func warn(err error) {
	if err != nil {
		slog.Warn("cannot remove a search index", "error", err)
	}
}

// Run removes every index when ctx ends.
func (s *Service) Run(ctx context.Context) {
	s.sweep()
	<-ctx.Done()
	s.mu.Lock()
	s.stopped = true
	for _, sh := range s.shelves {
		sh.cancel()
		s.drop(sh)
	}
	s.mu.Unlock()
	s.work.Wait()
}
