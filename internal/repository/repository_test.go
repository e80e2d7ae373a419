package repository_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/approvals"
	"orchestrator/internal/builds"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
	rt "orchestrator/internal/registry/registrytest"
	"orchestrator/internal/repository"
)

func start(t *testing.T, log *eventlog.Log) (c rt.Client, s *repository.Service) {
	c = rt.Start(t, log, func(set *aggregate.Set) []*registry.Op {
		b := builds.New(set, rt.Masker)
		s = repository.New(set, b)
		return append(b.Ops(), s.Ops()...)
	})
	return c, s
}

func report(c rt.Client, kind string, slugs ...string) {
	for _, slug := range slugs {
		c.Do("builds.report", rt.In{"slug": slug, "type": kind})
	}
}

func requested(c rt.Client) string {
	return gjson.Get(c.Do("builds.list", rt.In{}), "builds.#.requested").Raw
}

var pause, resume = rt.In{"action": "pause"}, rt.In{"action": "resume"}

func TestSettingsToggleAndSurviveARestart(t *testing.T) {
	log := logtest.Open(t)
	c, s := start(t, log)
	rt.Equal(t, s.Settings(c.Repo), repository.Settings{Intake: true})
	toggle := rt.In{"setting": "auto-merge-default"}
	on := c.Propose("repository.settings", toggle)
	c.Do("repository.settings", toggle)
	if c.Propose("repository.settings", toggle).Basis == on.Basis {
		t.Error("consent to toggling a switch on would also toggle it off")
	}
	c.Do("repository.settings", rt.In{"setting": "intake", "enabled": false})
	c, _ = start(t, log)
	rt.Equal(t, rt.Get[repository.Status](c, "repository.status", rt.In{}).Settings, repository.Settings{AutoMergeDefault: true})
}

func TestAnAgentIsHeldOnlyForUndoingAPerson(t *testing.T) {
	off, on := rt.In{"setting": "intake", "enabled": false}, rt.In{"setting": "intake"}
	for name, c := range map[string]struct {
		before       func(rt.Client)
		intake, bulk bool
	}{
		"its own pause":       {func(c rt.Client) { c.Agent().Do("repository.bulk_control", pause) }, false, false},
		"a person's pause":    {func(c rt.Client) { c.Do("repository.bulk_control", pause) }, true, true},
		"repeating that stop": {func(c rt.Client) { c.Do("repository.settings", off); c.Agent().Do("repository.settings", off) }, true, true},
		"one paused build":    {func(c rt.Client) { c.Do("builds.control", rt.In{"slug": "a", "action": "pause"}) }, false, true},
	} {
		client, _ := start(t, logtest.Open(t))
		report(client, "build.created", "a")
		c.before(client)
		held := func(op string, in rt.In) bool {
			return slices.Contains(client.Agent().Propose(op, in).Effects, approvals.Override)
		}
		if held("repository.settings", on) != c.intake || held("repository.bulk_control", resume) != c.bulk {
			t.Errorf("after %s, the wrong calls are held", name)
		}
	}
}

func TestBulkControlWalksEachBuildOnce(t *testing.T) {
	c, _ := start(t, logtest.Open(t))
	report(c, "build.created", "a", "b", "over")
	report(c, "build.completed", "over")
	first := c.Keyed("k").Do("repository.bulk_control", pause)
	rt.Equal(t, first, `{"intake":false,"paused":true,"autoMergeDefault":false,"done":["b","a"],"skipped":[]}`)
	report(c, "build.paused", "a")
	c.Do("repository.bulk_control", resume)
	rt.Equal(t, requested(c), `["resume"]`)

	rt.Equal(t, c.Keyed("k").Do("repository.bulk_control", pause), first)
	rt.Equal(t, requested(c), `["resume"]`)
	rt.Equal(t, rt.Get[repository.Status](c, "repository.status", rt.In{}).Settings, repository.Settings{Intake: true})
}

func TestAPartialWalkReportsItsProgress(t *testing.T) {
	log := logtest.Open(t)
	c, _ := start(t, log)
	report(c, "build.created", "a", "b", "c")
	name := eventlog.Name{Kind: "source.build", ID: builds.ID(c.Repo, "b")}
	last, _ := log.Last(t.Context(), name)
	if _, err := log.Append(name, last.Pos, []byte("damage")); err != nil {
		t.Fatal(err)
	}
	_, failure := c.Try("repository.bulk_control", pause)
	if failure == nil || failure.Code != "bulk-partial" || !strings.Contains(string(failure.Progress), `"done":["c","a"],"skipped":[],"remaining":["b"]`) {
		t.Fatalf("%+v", failure)
	}
}

func TestADispatchFailureIsRaisedOnce(t *testing.T) {
	log := logtest.Open(t)
	c, s := start(t, log)
	for _, message := range []string{"no isolation", "no isolation", "no disk"} {
		if err := s.DispatchFailed(t.Context(), c.Repo, "T-1", message); err != nil {
			t.Fatal(err)
		}
	}
	rt.Equal(t, log.Recent(), 2)
	rt.Equal(t, rt.Get[repository.Status](c, "repository.status", rt.In{}).LastDispatchFailure.Error, "no disk")
}
