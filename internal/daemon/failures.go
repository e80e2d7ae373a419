package daemon

import "context"

func (a *app) wireFailures(context.Context, Options) error { return nil }
