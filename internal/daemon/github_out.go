package daemon

import "context"

func (a *app) wireGitHubOut(context.Context, Options) error { return nil }
