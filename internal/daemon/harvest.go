package daemon

import "context"

func (a *app) wireHarvest(context.Context, Options) error { return nil }
