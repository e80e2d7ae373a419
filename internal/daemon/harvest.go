package daemon

import (
	"context"
	"time"

	"orchestrator/internal/harvest"
	"orchestrator/internal/turn"
)

func (a *app) wireHarvest(ctx context.Context, o Options) error {
	h := harvest.New(a.set, harvest.Config{Builds: a.builds, Registry: a.registry, States: ticketStates(o.Config), Model: a.model, Masker: a.masker,
		ModelName: o.Config.Model.Name, Budget: harvest.Budget{Spend: a.engine.Spend, Spent: func() bool {
			return a.engine.World(ctx, &turn.Tx{Now: time.Now()}).OutOfBudget()
		}}})
	a.loads = append(a.loads, h.Load)
	h.Wake(a.waker)
	a.repository.Harvest = h.Standing
	a.registry.Add(h.Ops()...)
	a.jobs = append(a.jobs, h.Run)
	return nil
}
