package daemon

import "context"

func (a *app) wireMCP(context.Context, Options) error { return nil }
