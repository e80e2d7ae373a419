package daemon

import (
	"context"

	"orchestrator/internal/chat"
	"orchestrator/internal/harvest"
)

func (a *app) wireHarvest(ctx context.Context, o Options) error {
	h := harvest.New(a.set, harvest.Config{Builds: a.builds, Registry: a.registry, States: ticketStates(o.Config), Masker: a.masker,
		Route: a.route(o.Config, chat.TaskHarvest, o.Config.Routes.Harvest), Budget: a.budget(ctx)})
	a.loads = append(a.loads, h.Load)
	h.Wake(a.waker)
	a.repository.Harvest = h.Standing
	a.registry.Add(h.Ops()...)
	a.leadJobs = append(a.leadJobs, h.Run)
	return nil
}
