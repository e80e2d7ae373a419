package daemon

import "context"

func (a *app) wireScripts(context.Context, Options) error { return nil }
