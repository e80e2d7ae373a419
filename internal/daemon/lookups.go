package daemon

import "context"

func (a *app) wireLookups(context.Context, Options) error { return nil }
