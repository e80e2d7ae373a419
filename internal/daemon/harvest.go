package daemon

import (
	"context"

	"orchestrator/internal/harvest"
)

func (a *app) wireHarvest(_ context.Context, o Options) error {
	h := harvest.New(a.set, harvest.Config{Builds: a.builds, Registry: a.registry, States: ticketStates(o.Config), Model: a.model, Masker: a.masker})
	h.Wake(a.waker)
	a.repository.Harvest = h.Standing
	a.registry.Add(h.Ops()...)
	a.jobs = append(a.jobs, h.Run)
	return nil
}
