package githubout

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/github"
	"orchestrator/internal/registry"
)

// aborts are a repository's builds with an abort pending. The index refills it at each start.
type aborts struct {
	mu    sync.Mutex
	slugs map[string]bool
	kick  chan struct{}
}

func (s *Service) observe(c aggregate.Commit[builds.Summary]) {
	r := s.repos[c.Summary.Repo]
	if r == nil {
		return
	}
	r.aborts.mu.Lock()
	defer r.aborts.mu.Unlock()
	if c.Summary.Requested != builds.Abort {
		delete(r.aborts.slugs, c.Summary.Slug)
		return
	}
	r.aborts.slugs[c.Summary.Slug] = true
	select {
	case r.aborts.kick <- struct{}{}:
	default:
	}
}

// Run cancels the runs of aborted builds until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var all sync.WaitGroup
	for url, r := range s.repos {
		all.Go(func() { s.cancelAll(ctx, url, r) })
	}
	all.Wait()
}

func (s *Service) cancelAll(ctx context.Context, repo string, r *remote) {
	pause := backoff.NewExponentialBackOff(backoff.WithMaxInterval(5*time.Minute), backoff.WithMaxElapsedTime(0))
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.aborts.kick:
		case <-retry:
		}
		r.aborts.mu.Lock()
		slugs := slices.Sorted(maps.Keys(r.aborts.slugs))
		r.aborts.mu.Unlock()
		var err error
		for _, slug := range slugs {
			err = errors.Join(err, s.cancel(ctx, r, &builds.Ref{Repo: registry.Repo{Repo: repo}, Slug: slug}))
		}
		if retry = nil; err == nil {
			pause.Reset()
		} else if ctx.Err() == nil {
			slog.Warn("cancelling a run will be tried again", "repo", repo, "error", err)
			retry = time.After(pause.NextBackOff())
		}
	}
}

// cancel asks GitHub to stop the run. The build ends when GitHub says how the run did.
func (s *Service) cancel(ctx context.Context, r *remote, ref *builds.Ref) error {
	ctx, stop := context.WithTimeout(ctx, patience)
	defer stop()
	b, err := s.builds.Subject(ctx, ref)
	if err != nil || b.External == nil || b.Abort == 0 {
		return err
	}
	id := ledgerID(ref.Repo.Repo, "run", ref.Slug)
	if settled, err := aggregate.View(ctx, s.store, id, func(l *ledger) (bool, error) { return l.cancelled == b.Abort, nil }); settled || err != nil {
		return err
	}
	run, err := r.run(ctx, b.External.Run)
	// A later attempt is not the one that the abort was for.
	if err == nil && run.GetRunAttempt() <= b.External.Attempt && run.GetStatus() != completed {
		_, err = r.API.Actions.CancelWorkflowRunByID(ctx, r.Owner, r.Name, b.External.Run)
	}
	_, accepted := errors.AsType[*gh.AcceptedError](err)
	if err != nil && !accepted && github.Status(err) != http.StatusConflict {
		return r.Fault(err)
	}
	return s.settle(ctx, id, &CancelSettled{Abort: b.Abort})
}
