package daemon

import (
	"context"
	"path/filepath"

	"orchestrator/internal/usage"
)

type usageParts struct{ ledger *usage.Ledger }

func (a *app) wireUsage(_ context.Context, o Options) error {
	a.ledger = usage.New(a.set.Log, filepath.Join(o.DataDir, "usage.db"))
	a.registry.Add(a.ledger.Ops()...)
	return nil
}
