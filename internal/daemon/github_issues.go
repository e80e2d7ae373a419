package daemon

import "context"

func (a *app) wireGitHubIssues(context.Context, Options) error { return nil }
