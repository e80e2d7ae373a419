package daemon

import (
	"context"
	"log/slog"
	"path/filepath"
	"time"

	"orchestrator/internal/builds"
	"orchestrator/internal/config"
	"orchestrator/internal/repository"
	"orchestrator/internal/repourl"
	"orchestrator/internal/runner"
	"orchestrator/internal/tickets"
)

func ticketStates(cfg *config.Config) tickets.States { return tickets.States(cfg.Tickets) }

func (a *app) wireRunner(_ context.Context, o Options) error {
	runners := map[string]*runner.Runner{}
	for _, repo := range a.repos {
		source, err := a.sources.Source(repo.URL)
		if err != nil {
			return err
		}
		source.Fence = a.fence
		r := runner.New(runner.Config{Source: source, Forge: a.forge(source), Jail: a.jail, NoJail: a.noJail,
			Tracker: a.tickets, Builds: a.builds, Repository: a.repository, Masker: a.masker, Getenv: o.Getenv,
			Dir: filepath.Join(o.DataDir, "builds", repourl.Key(repo.URL)), Shared: a.node != nil, Fence: a.fence})
		if r.Shared { // a session on any daemon may want the commit that failed
			source.Gather = r.Gather
		}
		runners[repo.URL], a.leadJobs = r, append(a.leadJobs, r.Run)
	}
	dispatcher := atLead(a, "dispatcher", 5*time.Second, func(repo string) repository.Dispatcher {
		if r := runners[repo]; r != nil {
			return r.Status()
		}
		return runner.NoSteps
	})
	a.repository.Dispatcher = func(ctx context.Context, repo string) repository.Dispatcher {
		status, err := dispatcher(ctx, repo)
		if err != nil {
			status.Reason = "the daemon that leads does not answer; cluster.status lists the daemons"
		}
		return status
	}
	a.tickets.BuildOf = func(repo, slug string) *tickets.Build {
		status := builds.Queued // the claim is a moment ahead of its build
		if head, ok := a.builds.Store().Head(builds.ID(repo, slug)); ok {
			status = head.Summary.Status
		}
		return &tickets.Build{Slug: slug, Status: string(status)}
	}
	a.builds.SpecOf = a.tickets.Spec
	a.builds.AfterDiscard = func(ctx context.Context, repo, slug string) {
		if r := runners[repo]; r != nil {
			if err := r.Discarded(ctx, slug); err != nil {
				slog.Warn("a discarded build's ticket will return to triage later", "build", slug, "error", err)
			}
		}
	}
	return nil
}
