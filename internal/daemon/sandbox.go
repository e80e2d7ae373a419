package daemon

import "context"

type sandboxParts struct{}

func (a *app) wireSandbox(context.Context, Options) error { return nil }
