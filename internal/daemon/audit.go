package daemon

import "context"

func (a *app) wireAudit(context.Context, Options) error { return nil }
