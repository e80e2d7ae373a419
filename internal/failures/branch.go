package failures

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"orchestrator/internal/builds"
)

// defaultBranch is what git last said, kept so that a burst of failures asks once.
type defaultBranch struct {
	name  string
	asked time.Time
}

// isDefault never uses the network, since all wakes wait for it. The caller holds s.writing.
func (s *Service) isDefault(ctx context.Context, repo string, scene builds.Scene) bool {
	if scene.Default != nil {
		return *scene.Default
	}
	branch := strings.TrimPrefix(scene.Branch, "refs/heads/")
	source, err := s.Sources.Source(repo)
	switch {
	case err == nil && source.Repo.Base != "":
		return branch == source.Repo.Base
	case branch == "main" || branch == "master":
		return true
	case err != nil || branch == "":
		return false
	}
	if time.Since(s.defaults[repo].asked) > time.Minute {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		name, err := source.LocalDefault(ctx)
		if err != nil {
			slog.Warn("the default branch is unknown; set base under [[repos]]", "repo", repo, "error", err)
		}
		s.defaults[repo] = defaultBranch{name, time.Now()}
	}
	return branch == s.defaults[repo].name
}
