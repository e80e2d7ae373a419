package daemon

import (
	"context"

	"orchestrator/internal/holds"
	"orchestrator/internal/notify"
)

func (a *app) wireNotify(_ context.Context, o Options) error {
	n := notify.New(a.set, a.engine, o.Config, o.Getenv, a.fence)
	n.HeldThrough = func() uint64 { return a.holds.Through(holds.Notifications) }
	a.holds.Observe(n.Nudge)
	a.loads, a.leadJobs = append(a.loads, n.Load), append(a.leadJobs, n.Run)
	return nil
}
