package daemon

import (
	"context"
	"runtime/debug"

	"orchestrator/internal/httpface"
	"orchestrator/internal/mcpface"
)

func (a *app) wireMCP(context.Context, Options) error {
	a.mounts = append(a.mounts, func(face *httpface.Face) {
		cfg := mcpface.Config{Registry: a.registry, Rules: a.held, Masker: a.masker}
		if info, ok := debug.ReadBuildInfo(); ok {
			cfg.Version = info.Main.Version
		}
		mcpface.Mount(face, cfg)
	})
	return nil
}
