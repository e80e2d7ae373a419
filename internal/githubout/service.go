// Package githubout acts on GitHub: it reruns and cancels runs, comments, and
// lands the runner's work. Each effect is recorded before it is asked for, and
// looked up at GitHub if its answer was lost.
package githubout

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/github"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
)

// patience bounds one call, with all its requests.
const patience = 45 * time.Second

// Service acts on the builds of the repositories that have GitHub.
type Service struct {
	// Exclusive, if set before the first call, extends a repository's turn to the other daemons.
	Exclusive func(ctx context.Context, name string) (release func(), _ error)

	builds *builds.Service
	store  *aggregate.Store[*ledger, aggregate.None]
	repos  map[string]*remote
}

type remote struct {
	*github.Repo
	// turn is held from looking an effect up until it is recorded.
	turn   chan struct{}
	aborts aborts
}

// New follows the builds, so it comes before the set is loaded.
func New(set *aggregate.Set, all *builds.Service, repos map[string]*github.Repo) *Service {
	s := &Service{builds: all, repos: map[string]*remote{}}
	s.store = aggregate.New[*ledger, aggregate.None](set, aggregate.Kind[*ledger]{
		Name: "githubout", Catalog: Catalog, New: func(string) *ledger { return new(ledger) }, CacheBytes: 1 << 20,
	})
	for url, repo := range repos {
		s.repos[url] = &remote{Repo: repo, turn: make(chan struct{}, 1), aborts: aborts{slugs: map[string]bool{}, kick: make(chan struct{}, 1)}}
	}
	all.Store().Observe(s.observe)
	return s
}

// Ops returns builds.rerun and builds.comment.
func (s *Service) Ops() []*registry.Op {
	return []*registry.Op{
		registry.Define(registry.Spec{
			Name:        "builds.rerun",
			Description: "Asks GitHub Actions to run a finished run's failed jobs again, on the same commit; at most twice per commit.",
			Returns:     "`{slug, run, attempt}`, with the attempt that was started",
			Level:       access.Operator, Tool: true, Remote: true,
		}, s.rerun),
		registry.Define(registry.Spec{
			Name:        "builds.comment",
			Description: "Writes, or replaces, our one comment on a build's GitHub pull request. Mentions in it notify nobody.",
			Returns:     "`{pullRequest, id, url}`; a repeat has `superseded` if a later call has replaced its text",
			Level:       access.Operator, Hints: registry.Hints{Destructive: true, Idempotent: true}, Tool: true, Remote: true,
		}, s.comment),
	}
}

// open finds the build that a tool is aimed at, and takes its repository's turn.
func (s *Service) open(ctx context.Context, tool string, ref *builds.Ref) (_ *remote, _ builds.Subject, release func(), _ error) {
	b, err := s.builds.Subject(ctx, ref)
	if err != nil {
		return nil, b, nil, err
	}
	r := s.repos[ref.Repo.Repo]
	if r == nil {
		return nil, b, nil, fault.Refused("%s needs GitHub, and %s has no [repos.github] in the config", tool, ref.Repo.Repo)
	}
	if release, err = s.takeTurn(ctx, r); err != nil {
		return nil, b, nil, fault.Overloaded("%s waited too long for earlier calls to GitHub; try again", tool)
	}
	return r, b, release, nil
}

func (s *Service) takeTurn(ctx context.Context, r *remote) (release func(), _ error) {
	if s.Exclusive != nil {
		return s.Exclusive(ctx, "actions "+r.URL)
	}
	select {
	case r.turn <- struct{}{}:
		return func() { <-r.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// intent is the call's, under another key.
func intent(call *registry.Call, key string) aggregate.Intent {
	return aggregate.Intent{Actor: call.Intent.Actor, Check: call.Intent.Check, Key: key}
}

// settle records what GitHub has done, even if the caller has hung up.
func (s *Service) settle(ctx context.Context, id string, p event.Payload) error {
	return s.store.Update(context.WithoutCancel(ctx), id, func(tx *aggregate.Tx[*ledger]) error {
		tx.Emit(event.Daemon, p)
		return nil
	})
}

func ledgerID(repo, kind, of string) string { return repourl.Key(repo) + "-" + kind + "-" + digest(of) }

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:16])
}

func unknown(what string, cause error) error {
	return fault.Refused("GitHub did not say whether %s: %s", what, fault.From(cause).Message).WithCode(fault.CodeOutcomeUnknown)
}
