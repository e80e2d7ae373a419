package daemon

import (
	"context"

	"orchestrator/internal/login"
)

func (a *app) wireConsole(_ context.Context, o Options) error {
	a.registry.Add(login.New(a.set, a.tokens, o.doors.site).Ops()...)
	return nil
}
