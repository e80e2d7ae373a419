package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"orchestrator/internal/config"
	"orchestrator/internal/github"
)

var githubFixes = map[string]string{
	github.NoToken:  "Set it here and where the daemon runs, or remove [repos.github]. docs/github.md lists the permissions.",
	github.BadToken: "Replace the credential, here and where the daemon runs.",
	github.NoAccess: "Check the repository's url, and let the token read its Actions. docs/github.md lists the permissions.",
	github.Down:     "Check api_url under [repos.github], and the network. The daemon catches up by itself.",
}

// checkGitHub reports each problem once, since many repositories share a token.
func checkGitHub(ctx context.Context, cfg *config.Config) (checks []check) {
	const name = "github"
	repos, err := github.New(cfg.Repos, os.Getenv)
	if err != nil {
		return []check{{name, bad, err.Error(), githubFixes[github.Down]}}
	}
	add := func(c check) {
		if !slices.Contains(checks, c) {
			checks = append(checks, c)
		}
	}
	working, down := 0, map[string]bool{}
	for _, configured := range cfg.Repos {
		repo := repos[configured.URL]
		if repo == nil {
			continue
		}
		if secret := repo.Config.WebhookSecretEnv; secret != "" && os.Getenv(secret) == "" {
			add(check{"github webhook", warning, secret + " is not set, so deliveries are refused and only polling finds runs", "Set it to the webhook's secret."})
		}
		if down[repo.Config.APIURL] {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		health := repo.Check(ctx)
		cancel()
		switch down[repo.Config.APIURL] = health.State == github.Down; health.State {
		case github.OK:
			working++
		case github.RateLimited:
			add(check{name, warning, health.Reason, ""})
		default:
			add(check{name, bad, health.Reason, githubFixes[health.State]})
		}
	}
	if working > 0 {
		add(check{name, good, fmt.Sprintf("workflow runs can be read in %d of %d connected repositories", working, len(repos)), ""})
	}
	return checks
}
