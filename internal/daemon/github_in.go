package daemon

import "context"

func (a *app) wireGitHubIn(context.Context, Options) error { return nil }
