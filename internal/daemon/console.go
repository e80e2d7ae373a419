package daemon

import (
	"context"

	"orchestrator/internal/console"
	"orchestrator/internal/httpface"
	"orchestrator/internal/login"
)

func (a *app) wireConsole(_ context.Context, o Options) error {
	logins := login.New(a.set, a.tokens, o.doors.site)
	a.registry.Add(logins.Ops()...)
	var repos []string
	for _, repo := range a.repos {
		repos = append(repos, repo.URL)
	}
	a.mounts = append(a.mounts, func(face *httpface.Face) {
		console.Mount(console.Config{Registry: a.registry, Feed: a.feed, Guard: logins.Guard(face), Repos: repos}, face.HandlePublic)
	})
	return nil
}
