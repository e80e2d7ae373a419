// Package sandbox gives the agent and operators lasting clones to run commands in.
package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/checkout"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/jail"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

// The codes of this package's failures.
const (
	CodeTimeout     = "sandbox-exec-timeout"
	CodeSetupFailed = "sandbox-setup-failed"
	CodeLost        = "sandbox-command-lost"
	CodeSandboxLost = "sandbox-lost"
)

const setupTimeout = 30 * time.Minute

// Service keeps the sandboxes under one directory. A sandbox is whole or absent:
// it is made elsewhere and renamed into place, and renamed away to be removed.
type Service struct {
	// Own, if set before the first call, says which sessions have a sandbox to themselves, and at which commit it starts.
	Own func(sessionID string) (commit string, own bool)
	// InUse, if set, says that an id is a live session's, whose sandbox is not to be removed.
	InUse func(sessionID string) bool

	dir     string
	jail    *jail.Jail
	sources *checkout.Sources
	masker  *text.Masker
	// boot starts the names that this process gives, to tell them from those of an earlier one.
	boot     string
	detached sync.WaitGroup
	// places is nil unless the daemon is in a cluster.
	places  *places
	errands map[string]func(context.Context, errand) (jsontext.Value, error)

	mu       sync.Mutex
	turns    map[string]chan struct{} // for each sandbox in use, closed when the call ends
	commands []*command               // oldest first
	stopped  bool
}

// New does no I/O.
func New(dir string, j *jail.Jail, sources *checkout.Sources, masker *text.Masker) *Service {
	return &Service{dir: dir, jail: j, sources: sources, masker: masker, boot: newName(), turns: map[string]chan struct{}{},
		errands: map[string]func(context.Context, errand) (jsontext.Value, error){}}
}

func newName() string { return strings.ToLower(rand.Text()[:nameLen]) }

const nameLen = 8

// Run clears away what an earlier process left half done, and when ctx ends, kills the detached commands.
func (s *Service) Run(ctx context.Context) {
	if s.places != nil {
		var sharing sync.WaitGroup
		defer sharing.Wait()
		sharing.Go(func() { s.tidy(ctx) })
		sharing.Go(func() { s.places.node.Answer(ctx, topic, s.answer) })
	}
	left, _ := os.ReadDir(s.scratch())
	for _, entry := range left {
		if !strings.HasPrefix(entry.Name(), s.boot) {
			discard(filepath.Join(s.scratch(), entry.Name()))
		}
	}
	<-ctx.Done()
	s.mu.Lock()
	s.stopped = true
	for _, c := range s.commands {
		c.kill("the daemon stopped")
	}
	s.mu.Unlock()
	s.detached.Wait()
}

// Remove deletes a session's own sandbox, if it has one, once the call that is using it has ended.
// If another daemon has it, that one deletes it when it reads of this.
func (s *Service) Remove(sessionID string) error {
	ctx, name := context.Background(), nameOf("session", sessionID)
	at := s.places.of(name)
	if s.InUse != nil && s.InUse(sessionID) {
		return nil
	}
	if err := s.places.vacate(ctx, name, at); err != nil {
		return err
	}
	return s.remove(ctx, s.dirOf(name, at))
}

func (s *Service) remove(ctx context.Context, dir string) error {
	release, err := s.lock(ctx, dir)
	if err != nil {
		return err
	}
	defer release()
	return s.retire(dir, "its sandbox was removed")
}

// A box is one sandbox, which need not have been made yet.
type box struct {
	name, dir string
	source    *checkout.Source
	// start is the revision that it is made from. Empty means the base branch's head.
	start string
}

func (b box) work() string { return filepath.Join(b.dir, "work") }
func (b box) home() string { return filepath.Join(b.dir, "home") }

func (s *Service) scratch() string { return filepath.Join(s.dir, "scratch") }

func nameOf(kind string, owner ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", owner))
	return fmt.Sprintf("%s-%x", kind, sum[:12])
}

func (s *Service) boxOf(c *registry.Call, repo registry.Repo) (box, error) {
	source, err := s.sources.Source(repo.Repo)
	actor := c.Intent.Actor
	b := box{name: nameOf("operator", actor.ID, repo.Repo), source: source}
	if actor.Kind == event.Agent && s.Own != nil {
		if commit, own := s.Own(actor.Via); own {
			b.name, b.start = nameOf("session", actor.Via), commit
		}
	}
	b.dir = s.dirOf(b.name, s.places.of(b.name))
	return b, err
}

func (s *Service) lock(ctx context.Context, dir string) (release func(), err error) {
	for {
		s.mu.Lock()
		turn, busy := s.turns[dir]
		if !busy {
			turn = make(chan struct{})
			s.turns[dir] = turn
		}
		s.mu.Unlock()
		if !busy {
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.turns, dir)
				close(turn)
			}, nil
		}
		select {
		case <-turn:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// begin takes the sandbox for one call. A write gives its preview, and proceeds only when its turn
// has come, so that calls sent in order run in order.
func (s *Service) begin(ctx context.Context, c *registry.Call, b box, write *event.Preview) (release func(), err error) {
	release = func() {}
	if !c.DryRun || write == nil {
		if release, err = s.lock(ctx, b.dir); err != nil {
			return nil, err
		}
	}
	if write != nil {
		if err := c.Proceed(event.Proposal{Preview: *write}); err != nil {
			release()
			return nil, err
		}
	}
	return release, nil
}

// use runs f alone in the caller's sandbox, which it makes if need be.
func use[R any](ctx context.Context, s *Service, c *registry.Call, repo registry.Repo, write *event.Preview, f func(box) (R, error)) (none R, _ error) {
	b, err := s.boxOf(c, repo)
	if err != nil {
		return none, err
	}
	release, err := s.begin(ctx, c, b, write)
	if err != nil {
		return none, err
	}
	defer release()
	if _, err = os.Stat(b.dir); errors.Is(err, fs.ErrNotExist) {
		var commit string
		if commit, err = b.source.Resolve(ctx, cmp.Or(b.start, "HEAD")); err != nil && b.start != "" {
			commit, err = b.source.Resolve(ctx, "HEAD") // a fork's commit, or one that was pushed over
		}
		if err == nil {
			err = s.create(ctx, b, commit)
		}
	}
	if err != nil {
		return none, err
	}
	return f(b)
}

// create puts a new sandbox in b's place. If it fails, what was there stays.
func (s *Service) create(ctx context.Context, b box, commit string) error {
	fresh := box{dir: filepath.Join(s.scratch(), s.boot+newName())}
	defer discard(fresh.dir)
	if err := os.MkdirAll(fresh.home(), 0o700); err != nil {
		return err
	}
	if err := b.source.Clone(ctx, fresh.work(), commit, ""); err != nil {
		return err
	}
	if err := s.setUp(ctx, fresh, b.source.Repo.Setup); err != nil {
		return err
	}
	if err := s.retire(b.dir, "its sandbox was reset"); err != nil {
		return err
	}
	return os.Rename(fresh.dir, b.dir)
}

func (s *Service) setUp(ctx context.Context, b box, script string) error {
	if script == "" {
		return nil
	}
	out := newOutput(s.masker, quoted)
	code, err := s.jail.Run(ctx, jail.Command{Dir: b.work(), Home: b.home(), Script: script, Network: true, Timeout: setupTimeout, Stdout: out, Stderr: out})
	how := fmt.Sprintf("exited with %d", code)
	switch {
	case errors.Is(err, jail.ErrTimeout):
		how = fmt.Sprintf("did not end in %.0f minutes", setupTimeout.Minutes())
	case err != nil || code == 0:
		return err
	}
	return fault.Refused("no new sandbox was made, because the repository's setup command %s; its output:\n%s", how, out.end()).WithCode(CodeSetupFailed)
}

// retire kills a sandbox's commands and removes it. The caller holds its lock.
func (s *Service) retire(dir, why string) error {
	s.killIn(dir, why)
	old := filepath.Join(s.scratch(), s.boot+newName())
	if err := os.Rename(dir, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	discard(old)
	return nil
}

func discard(dir string) {
	if err := checkout.RemoveTree(dir); err != nil {
		slog.Warn("cannot remove an old sandbox; the next start tries again", "err", err)
	}
}
