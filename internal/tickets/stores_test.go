package tickets_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/config"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/github"
	"orchestrator/internal/githubissues"
	"orchestrator/internal/githubtest"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
	rt "orchestrator/internal/registry/registrytest"
	"orchestrator/internal/tickets"
)

const widgets = "https://github.com/acme/widgets"

// store is the built-in tickets, or GitHub Issues if it has a hub.
type store struct {
	t       *testing.T
	log     *eventlog.Log
	service *tickets.Service
	hub     *githubtest.Server
	repo    *githubtest.Repo
	follow  func(context.Context)
}

// onBoth makes a test part of the contract that both stores keep.
func onBoth(t *testing.T, test func(*testing.T, *store)) {
	t.Run("builtin", func(t *testing.T) { test(t, &store{t: t, log: logtest.Open(t)}) })
	t.Run("github", func(t *testing.T) { test(t, onGitHub(t)) })
}

func onGitHub(t *testing.T) *store {
	hub := githubtest.Start(t)
	return &store{t: t, log: logtest.Open(t), hub: hub, repo: hub.Repo("acme/widgets")}
}

// start is a restart if it is called again.
func (k *store) start(states tickets.States) rt.Client {
	c := rt.Start(k.t, k.log, func(set *aggregate.Set) []*registry.Op {
		k.service = tickets.New(set, states)
		if k.hub != nil {
			connect := func() tickets.Tracker {
				repos, err := github.New([]config.Repo{{URL: widgets, GitHub: &config.GitHub{APIURL: k.hub.URL, TokenEnv: "TOKEN"}}},
					func(string) string { return githubtest.Token })
				rt.Equal(k.t, err == nil, true)
				return &githubissues.Tracker{Repo: repos[widgets], States: states, Masker: rt.Masker}
			}
			k.follow = k.service.Link(widgets, unpaced{connect(), connect}, time.Hour)
		}
		return k.service.Ops()
	})
	c.Repo = widgets
	return c
}

// ids spells built-in ids as the store does.
func (k *store) ids(s string) string {
	if k.hub == nil {
		return s
	}
	return strings.ReplaceAll(s, "T-", "#")
}

// seed adds a ticket the quickest way.
func (k *store) seed(c rt.Client, body string, labels ...string) {
	if k.hub == nil {
		do(c, "create", rt.In{"title": "x", "body": body, "labels": labels})
	} else {
		k.repo.AddIssue(githubtest.Issue{Title: "x", Body: body, Labels: labels})
	}
}

func (k *store) renameLabel(from, to string) {
	if k.hub == nil {
		return
	}
	for _, issue := range k.repo.Issues() {
		if i := slices.Index(issue.Labels, from); i >= 0 {
			k.repo.ChangeIssue(issue.Number, func(issue *githubtest.Issue) { issue.Labels[i] = to })
		}
	}
}

// unpaced makes the writes that tests make by the dozen on new clients, since one client spaces them a second apart.
type unpaced struct {
	tickets.Tracker
	connect func() tickets.Tracker
}

func (u unpaced) Create(ctx context.Context, c tickets.Created, m tickets.Marker) (tickets.Mirrored, error) {
	return u.connect().Create(ctx, c, m)
}

func (u unpaced) Block(ctx context.Context, n, blocker tickets.Number) error {
	return u.connect().Block(ctx, n, blocker)
}
