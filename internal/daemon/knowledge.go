package daemon

import "context"

func (a *app) wireKnowledge(context.Context, Options) error { return nil }
