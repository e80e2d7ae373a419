package daemon

import (
	"context"
	"log/slog"
	"path/filepath"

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
		r := runner.New(runner.Config{Source: source, Forge: a.forge(source), Jail: a.jail, NoJail: a.noJail,
			Tracker: a.tickets, Builds: a.builds, Repository: a.repository, Masker: a.masker, Getenv: o.Getenv,
			Dir: filepath.Join(o.DataDir, "builds", repourl.Key(repo.URL))})
		runners[repo.URL], a.leadJobs = r, append(a.leadJobs, r.Run)
	}
	a.repository.Dispatcher = func(repo string) repository.Dispatcher {
		if r := runners[repo]; r != nil {
			return r.Status()
		}
		return runner.NoSteps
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
