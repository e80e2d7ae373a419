package daemon

import (
	"context"
	"time"

	"orchestrator/internal/github"
	"orchestrator/internal/repository"
)

type githubParts struct {
	// github has the repositories with a GitHub table, by normalised URL.
	github map[string]*github.Repo
	// onIssues registers a function, which must be quick, for each delivery about the issues of a repository.
	onIssues func(func(repo string))
	// leadHealth is the health as the daemon that polls knows it.
	leadHealth func(ctx context.Context, repo string) (github.Health, error)
	// githubTurn keeps daemons from changing the same thing at once. It is nil for a lone daemon.
	githubTurn func(ctx context.Context, name string) (release func(), _ error)
}

func (a *app) wireGitHub(_ context.Context, o Options) (err error) {
	a.github, err = github.New(a.repos, o.Getenv)
	for _, repo := range a.github {
		repo.Fence = a.fence
	}
	a.githubTurn = a.exclusive()
	a.leadHealth = atLead(a, "github-health", time.Second, func(url string) github.Health {
		if repo := a.github[url]; repo != nil {
			return repo.Health()
		}
		return github.Health{State: github.Unknown}
	})
	return err
}

// githubHealth asks GitHub only while no request has told how it stands.
func (a *app) githubHealth(ctx context.Context, url string) *repository.GitHub {
	repo := a.github[url]
	if repo == nil {
		return nil
	}
	health, err := a.leadHealth(ctx, url)
	if err != nil || health.State == github.Unknown {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		health = repo.Check(ctx)
	}
	return new(repository.GitHub(health))
}
