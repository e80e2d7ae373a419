package githubin

import (
	"context"
	"fmt"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/wakes"
)

// work takes a repository's news to its builds, in order. Handling a piece twice changes nothing.
func (s *Service) work(ctx context.Context, r *repo) {
	for wakes.Retry(ctx, func() error { return s.drain(ctx, r) }) == nil {
		select {
		case <-r.nudge:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) drain(ctx context.Context, r *repo) error {
	for {
		next, err := aggregate.View(ctx, s.store, r.key, func(x *inbox) (first pending, _ error) {
			if len(x.Pending) > 0 {
				first = x.Pending[0]
			}
			return first, nil
		})
		if err != nil || next.News == nil {
			return err
		}
		if news := next.News; news.Run != nil {
			err = s.handleRun(ctx, r, news.Run, news.Quiet)
		} else {
			err = s.builds.MirrorPull(ctx, r.URL, news.Pull.PullRequest, news.Quiet)
		}
		if err := wakes.UnlessHalted(err); err != nil {
			return err
		}
		err = s.store.Update(ctx, r.key, func(tx *aggregate.Tx[*inbox]) error {
			tx.Emit(event.Daemon, &Handled{next.Seq})
			return nil
		})
		if err != nil {
			return err
		}
	}
}

func (s *Service) handleRun(ctx context.Context, r *repo, run *Run, quiet bool) error {
	// The end of the attempt before may have been missed. It is overtaken, but can still show a flake.
	recorded := s.builds.MarkOf(r.URL, run.Run)
	if recorded.Attempt > 0 && recorded.Attempt < run.Attempt && recorded.Stage != builds.Concluded {
		w, _, err := r.API.Actions.GetWorkflowRunAttempt(ctx, r.Owner, r.Name, run.Run, recorded.Attempt, nil)
		if earlier := s.runOf(w, nil); err == nil && earlier != nil {
			if err := s.mirror(ctx, r, earlier, true); err != nil {
				return err
			}
		}
	}
	return s.mirror(ctx, r, run, quiet)
}

func (s *Service) mirror(ctx context.Context, r *repo, run *Run, quiet bool) error {
	if !run.mark().After(s.builds.MarkOf(r.URL, run.Run)) {
		return nil
	}
	seen := builds.Sighting{External: run.External, Stage: run.Stage, Commit: run.Commit, Branch: run.Branch, URL: run.URL,
		PullURL: fmt.Sprint(r.URL, "/pull/", run.PullRequest), Command: run.command(), Conclusion: run.Conclusion,
		Muted: !run.wakes(&r.Config), Quiet: quiet}
	if builds.Red(run.Conclusion) {
		seen.Default = onDefault(ctx, r, run)
		s.explain(ctx, r, run, &seen)
	}
	if ctx.Err() != nil { // what was cut short is fetched again at the next start
		return ctx.Err()
	}
	return s.builds.Mirror(ctx, r.URL, seen)
}

// onDefault is nil if GitHub does not say which the default branch is.
func onDefault(ctx context.Context, r *repo, run *Run) *bool {
	name := run.DefaultBranch
	if run.Fork {
		return new(false)
	} else if name == "" {
		about, _, _ := r.API.Repositories.Get(ctx, r.Owner, r.Name)
		if name = about.GetDefaultBranch(); name == "" {
			return nil
		}
	}
	return new(run.Branch == name)
}
