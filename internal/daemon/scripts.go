package daemon

import (
	"context"
	"path/filepath"

	"orchestrator/internal/scripts"
)

func (a *app) programHost(o Options) scripts.Host {
	return scripts.Host{Dir: filepath.Dir(o.Config.Path), Getenv: o.Getenv, Masker: a.masker}
}

func (a *app) wireScripts(_ context.Context, o Options) error {
	for _, tool := range o.Config.Tools {
		if tool.IsLookup() {
			continue
		}
		op, err := scripts.Op(tool, a.programHost(o))
		if err == nil {
			err = a.registry.AddConfigured(op)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
