package daemon

import "context"

func (a *app) wireUsage(context.Context, Options) error { return nil }
