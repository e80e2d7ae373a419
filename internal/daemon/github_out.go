package daemon

import (
	"context"

	"orchestrator/internal/checkout"
	"orchestrator/internal/githubout"
	"orchestrator/internal/runner"
)

func (a *app) wireGitHubOut(_ context.Context, o Options) error {
	// The reference, which describes a config with no repositories, lists the tools too.
	if forReference := o.describing && len(a.repos) == 0; len(a.github) == 0 && !forReference {
		return nil
	}
	out := githubout.New(a.set, a.builds, a.github)
	out.Exclusive = a.githubTurn
	a.registry.Add(out.Ops()...)
	a.leadJobs = append(a.leadJobs, out.Run)
	return nil
}

func (a *app) forge(source *checkout.Source) runner.Forge {
	if repo := a.github[source.Repo.URL]; repo != nil {
		return githubout.Forge{Repo: repo, Source: source}
	}
	return runner.Git{Source: source}
}
