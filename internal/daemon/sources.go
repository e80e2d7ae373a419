package daemon

import (
	"context"
	"path/filepath"

	"orchestrator/internal/checkout"
)

type sourceParts struct{ sources *checkout.Sources }

func (a *app) wireSources(_ context.Context, o Options) error {
	a.sources = checkout.New(filepath.Join(o.DataDir, "repos"), a.repos)
	for url, repo := range a.github {
		source, err := a.sources.Source(url)
		if err != nil {
			return err
		}
		source.Token = repo.Token
	}
	return nil
}
