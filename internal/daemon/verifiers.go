package daemon

import "context"

func (a *app) wireVerifiers(context.Context, Options) error { return nil }
