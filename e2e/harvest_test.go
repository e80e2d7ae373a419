package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/chat"
	"orchestrator/internal/modeltest"
)

func (w *world) observe(slug string, n int) {
	w.t.Helper()
	for i := range n {
		w.report(slug, "observation.recorded", in{"summary": fmt.Sprintf("flaky %s/%d", slug, i), "file": "a_test.go"})
	}
}

func (w *world) harvest(action string) gjson.Result {
	w.t.Helper()
	return w.ok("harvest.control", in{"repo": repo, "action": action})
}

// harvestUntil asks for the status, which has no wait, until a path into it has a value.
func (w *world) harvestUntil(path, value string) gjson.Result {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; {
		status := w.ok("harvest.status", in{"repo": repo})
		if status.Get(path).String() == value {
			return status
		} else if time.Now().After(deadline) {
			w.t.Fatalf("%s is not %s in %.2000s", path, value, status.Raw)
		}
	}
}

// oneEach proposes a ticket for each observation.
func oneEach(_ context.Context, r modeltest.Request) modeltest.Reply {
	var clusters []string
	for _, o := range gjson.Get(r.LastUser(), "observations").Array() {
		clusters = append(clusters, fmt.Sprintf(`{"observations":[%s],"title":%s,"state":"ready"}`, o.Get("number").Raw, o.Get("summary").Raw))
	}
	return say(`{"clusters":[` + strings.Join(clusters, ",") + `]}`)
}

func TestHarvestClustersAgainstOpenTickets(t *testing.T) {
	reply := say("Here {it} is:\r\n```json\r\n" + `{"Clusters":[{"observations":[1,2],"title":"Fix [REDACTED]","body":"Key ` + apiKey + `"},
		{"observations":[3,1],"ticket":"t-1"},{"observations":[4],"skip":"noise"}]}` + "\r\n```")
	reply.Usage = chat.Usage{InputTokens: 70, OutputTokens: 7}
	w := start(t, modeltest.Sequence(reply), "")
	w.fails(422, "no unclaimed observations", "harvest.control", in{"repo": repo, "action": "run"})
	w.ok("tickets.create", in{"repo": repo, "title": "Known flake", "cause": "TestKnown"})
	w.observe("b1", 4)
	w.restart()
	want(t, "before", w.ok("harvest.status", in{"repo": repo}).Get("[gateOpen,unclaimed,observations.#,runs.#]"), "[true,4,4,0]")
	want(t, "repository", w.ok("repository.status", in{"repo": repo}).Get("harvest.unclaimed"), 4)
	w.observe("b2", 1)

	status := w.harvestUntil("runs.0.status", "completed")
	want(t, "after", status.Get("[unclaimed,runs.0.tickets,runs.0.proposals.#.ticket,runs.0.usage.inputTokens]"), `[0,["T-2","T-3"],["T-2","T-1","T-3"],70]`)
	contains(t, w.lastRequest().LastUser(), "Known flake", "flaky b2/0", "a_test.go")
	ticket := func(id string) gjson.Result { return w.ok("tickets.get", in{"repo": repo, "id": id}).Get("ticket") }
	want(t, "occurrences", ticket("T-1").Get("occurrenceCount"), 2)
	want(t, "filed", ticket("T-2").Get("[state,author.kind,author.via]"), `["triage","agent","harvest"]`)
	contains(t, ticket("T-2").Get("body").Str, "Key (masked)", "flaky b1/0", "flaky b1/1")
	contains(t, ticket("T-3").Get("body").Str, "flaky b2/0")
}

func TestHarvestFailsWakesAndIsRetried(t *testing.T) {
	var mended atomic.Bool
	var asked atomic.Int32
	w := start(t, func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		if len(r.Tools) == 0 && asked.Add(1) > 0 && mended.Load() {
			return oneEach(ctx, r)
		}
		return say("I would rather not.")
	}, fmt.Sprintf("[[repos]]\nurl = %q\nsession = \"oncall\"", repo))
	want(t, "gate", w.harvest("toggle-gate").Get("gateOpen"), false)
	w.observe("b1", 56)
	want(t, "closed", w.ok("harvest.status", in{"repo": repo}).Get("[unclaimed,observations.#,runs.#]"), "[56,50,0]")
	w.harvest("toggle-gate")
	contains(t, w.await("oncall", "wake.queued").Raw, "harvest.failed", "H-1", "not the JSON object")

	w.restart()
	want(t, "failed", w.ok("harvest.status", in{"repo": repo}).Get("[unclaimed,runs.#.status]"), `[6,["failed"]]`)
	w.fails(404, "H-9", "harvest.control", in{"repo": repo, "action": "run", "run": "H-9"})
	w.fails(400, "only with", "harvest.control", in{"repo": repo, "action": "toggle-gate", "run": "H-1"})
	mended.Store(true)
	w.ok("harvest.control", in{"repo": repo, "action": "run", "run": "H-1"})
	status := w.harvestUntil("runs.#.status", `["completed","completed"]`)
	want(t, "runs", status.Get("[unclaimed,runs.#.attempts,runs.0.tickets.#,runs.1.tickets.#]"), "[0,[1,2],6,50]")
	want(t, "model calls", asked.Load(), 3)
	w.fails(422, "is completed", "harvest.control", in{"repo": repo, "action": "run", "run": "H-1"})
}

func TestHarvestFilesOnceAcrossKills(t *testing.T) {
	g := newGate()
	w := start(t, g.before(oneEach), "")
	w.harvest("toggle-gate")
	w.observe("b1", 50)
	want(t, "run", w.harvest("run").Get("run"), "H-1")
	<-g.arrived
	w.fails(422, "in progress", "harvest.control", in{"repo": repo, "action": "run"})
	w.restart()
	<-g.arrived
	close(g.open)

	filed := func() []gjson.Result {
		return w.ok("tickets.list", in{"repo": repo, "state": "all"}).Get("tickets").Array()
	}
	deadline := time.Now().Add(time.Minute)
	for seen, kills := 0, 0; kills < 6 && seen < 50 && time.Now().Before(deadline); {
		if now := len(filed()); now > seen {
			seen, kills = now, kills+1
			t.Logf("killed after %d tickets", seen)
			w.restart()
		}
	}
	want(t, "recorded", w.harvestUntil("runs.0.status", "completed").Get("runs.0.tickets.#"), 50)
	all := filed()
	want(t, "tickets", len(all), 50)
	for _, ticket := range all {
		want(t, ticket.Get("id").Str, ticket.Get("[state,occurrenceCount]"), `["triage",1]`)
	}
	want(t, "model calls", w.model.Count(), 2)
}
