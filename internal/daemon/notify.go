package daemon

import "context"

func (a *app) wireNotify(context.Context, Options) error { return nil }
