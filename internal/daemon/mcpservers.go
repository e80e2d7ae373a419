package daemon

import "context"

func (a *app) wireMCPServers(context.Context, Options) error { return nil }
