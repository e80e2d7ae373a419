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
	// onIssues registers a function, which must not block, for each delivery about the issues of a repository.
	onIssues func(func(repo string))
}

func (a *app) wireGitHub(_ context.Context, o Options) (err error) {
	a.github, err = github.New(a.repos, o.Getenv)
	return err
}

// githubHealth asks GitHub only while no request has told how it stands.
func (a *app) githubHealth(ctx context.Context, url string) *repository.GitHub {
	repo := a.github[url]
	if repo == nil {
		return nil
	}
	health := repo.Health()
	if health.State == github.Unknown {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		health = repo.Check(ctx)
	}
	return new(repository.GitHub(health))
}
