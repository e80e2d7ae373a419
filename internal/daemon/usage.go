package daemon

import (
	"context"
	"path/filepath"
	"time"

	"orchestrator/internal/turn"
	"orchestrator/internal/usage"
)

type usageParts struct{ ledger *usage.Ledger }

func (a *app) budget(ctx context.Context) usage.Budget {
	return usage.Budget{Spend: a.engine.Spend, Spent: func() bool { return a.engine.World(ctx, &turn.Tx{Now: time.Now()}).OutOfBudget() }}
}

func (a *app) wireUsage(_ context.Context, o Options) error {
	a.ledger = usage.New(a.set.Log, filepath.Join(o.DataDir, "usage.db"))
	a.registry.Add(a.ledger.Ops()...)
	a.jobs = append(a.jobs, a.ledger.KeepUp)
	return nil
}
