package daemon

import (
	"context"

	"orchestrator/internal/repository"
)

type repositoryParts struct{ repository *repository.Service }

func (a *app) wireRepository(context.Context, Options) error {
	a.repository = repository.New(a.set, a.builds)
	a.repository.GitHub = a.githubHealth
	a.repository.Wake(a.waker)
	a.registry.Add(a.repository.Ops()...)
	return nil
}
