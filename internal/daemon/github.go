package daemon

import "context"

type githubParts struct{}

func (a *app) wireGitHub(context.Context, Options) error { return nil }
