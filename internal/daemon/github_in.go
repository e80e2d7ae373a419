package daemon

import (
	"context"

	"orchestrator/internal/githubin"
	"orchestrator/internal/httpface"
)

func (a *app) wireGitHubIn(_ context.Context, o Options) error {
	s := githubin.New(a.set, a.builds, a.masker, a.github, o.Getenv)
	a.onIssues = s.OnIssues
	a.leadJobs = append(a.leadJobs, s.Run)
	a.mounts = append(a.mounts, func(f *httpface.Face) { f.HandlePublic("POST /hooks/github", f.Fallible(s.Receive)) })
	return nil
}
