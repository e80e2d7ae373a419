package daemon

import "context"

func (a *app) wireRetention(context.Context, Options) error { return nil }
