package daemon

import (
	"context"

	"orchestrator/internal/failures"
)

type failureParts struct{ failures *failures.Service }

func (a *app) wireFailures(context.Context, Options) error {
	c := failures.Config{Engine: a.engine, Builds: a.builds, Tickets: a.tickets, Sources: a.sources}
	if a.sandboxes != nil {
		c.Retire = a.sandboxes.Remove
	}
	s := failures.New(a.set, c)
	if a.sandboxes != nil {
		a.sandboxes.Own = s.Own
	}
	a.failures, a.tickets.Failures = s, s
	a.waker.ScreenWith(s)
	a.registry.Add(s.Ops()...)
	a.jobs, a.leadJobs = append(a.jobs, s.Sweep), append(a.leadJobs, s.Dispatch, s.Tidy)
	return nil
}
