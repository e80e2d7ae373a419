package daemon

import (
	"context"
	"log/slog"
	"path/filepath"

	"orchestrator/internal/config"
	"orchestrator/internal/jail"
	"orchestrator/internal/sandbox"
	"orchestrator/internal/session"
)

type sandboxParts struct {
	// jail is nil where there is no isolation, and noJail then says why.
	jail   *jail.Jail
	noJail error
	// sandboxes is nil where there is no isolation.
	sandboxes *sandbox.Service
}

func (a *app) wireSandbox(ctx context.Context, o Options) error {
	if !o.describing {
		if a.jail, a.noJail = Jail(ctx, o.Config, o.DataDir, o.Getenv); a.noJail != nil {
			slog.Warn("no isolation, so there are no sandbox tools and no build steps run", "why", a.noJail)
			return nil //nolint:nilerr // the daemon runs without
		}
	}
	a.sandboxes = sandbox.New(filepath.Join(o.DataDir, "sandboxes"), a.jail, a.sources, a.masker)
	if a.node != nil {
		a.sandboxes.Share(a.set, a.node)
		a.sandboxes.InUse = func(id string) bool {
			head, ok := a.engine.Store.Head(id)
			return ok && head.Summary.Status != session.StatusArchived
		}
	}
	a.registry.Add(a.sandboxes.Ops()...)
	a.jobs = append(a.jobs, a.sandboxes.Run)
	return nil
}

// Jail is how a daemon with this config isolates commands. The error says how to get isolation.
func Jail(ctx context.Context, cfg *config.Config, dataDir string, getenv func(string) string) (*jail.Jail, error) {
	s := cfg.Sandbox
	hide := []string{dataDir, cfg.Path, getenv("HOME")}
	for _, repo := range cfg.Repos {
		hide = append(hide, repo.Path)
	}
	return jail.New(ctx, jail.Config{Wrapper: s.Wrapper, Toolchains: s.Toolchains, Hide: hide, Path: getenv("PATH"),
		Network: s.Network, MaxProcesses: s.MaxProcesses, TmpMiB: s.TmpMiB})
}
