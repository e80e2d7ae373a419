package daemon

import (
	"context"

	"orchestrator/internal/github"
)

type githubParts struct {
	// github has the repositories with a GitHub table, by normalised URL.
	github map[string]*github.Repo
}

func (a *app) wireGitHub(_ context.Context, o Options) (err error) {
	a.github, err = github.New(a.repos, o.Getenv)
	return err
}
