package daemon

import "context"

type sourceParts struct{}

func (a *app) wireSources(context.Context, Options) error { return nil }
