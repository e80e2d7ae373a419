package daemon

import (
	"context"

	"orchestrator/internal/retention"
)

func (a *app) wireRetention(_ context.Context, o Options) error {
	purger := retention.NewPurger(a.set, a.engine, a.ledger)
	purger.Reports = append(purger.Reports, func(ctx context.Context) error { return a.trail().BeforePurge(ctx) })
	if a.sandboxes != nil {
		purger.Forget = append(purger.Forget, func(_ context.Context, id string) error { return a.sandboxes.Remove(id) })
	}
	a.registry.Add(purger.Ops()...)
	a.loads = append(a.loads, purger.Load)
	if keep, expire := o.Config.Retention.ArtifactAge(); expire {
		a.leadJobs = append(a.leadJobs, func(ctx context.Context) { retention.SweepArtifacts(ctx, a.builds, keep) })
	}
	return nil
}
