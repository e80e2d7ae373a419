package e2e

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"orchestrator/internal/chat"
	"orchestrator/internal/modeltest"
)

// prices make each metered call cost 0.003.
const prices = "input_price = 2.0\noutput_price = 10.0\n"

func metered(ctx context.Context, r modeltest.Request) modeltest.Reply {
	reply := say("Done.")
	if r.LastUser() == "fail" {
		return modeltest.Fail(401, `{"error":{"message":"bad key"}}`)
	} else if strings.Contains(r.LastUser(), "openTickets") {
		reply = oneEach(ctx, r)
	}
	reply.Usage = chat.Usage{InputTokens: 1000, OutputTokens: 100}
	return reply
}

func TestUsageSumsEveryCallAndNeverShowsUnpricedAsFree(t *testing.T) {
	w := start(t, metered, prices)
	want(t, "nothing yet", w.ok("usage.report", in{}).Get("[total.calls,total.cost,byDay]"), "[0,0,[]]")
	w.post("one")
	w.post("fail")
	w.ok("sessions.create", in{"repo": repo, "id": "woken", "wake": []string{"escalation.*"}})
	w.report("b1", "escalation.raised", in{"id": "e", "question": "Why?"})
	w.settled("woken")
	w.observe("b2", 1)
	w.harvest("run")
	want(t, "the run's cost", w.harvestUntil("runs.0.status", "completed").Get("runs.0.usage.cost"), 0.003)

	r := w.ok("usage.report", in{})
	want(t, "total", r.Get("total.[calls,failedCalls,inputTokens,outputTokens,cost]"), "[4,1,3000,300,0.009]")
	want(t, "groups", r.Get("[byModel.#.model,byTask.#.task,bySession.#.session,byBuild.#.build,byDay.#]"), `[["stand-in"],["turn","harvest"],["s","woken"],["b1"],1]`)
	want(t, "bounded", w.ok("usage.report", in{"limit": 1}).Get("[total.calls,bySession.#,omitted.bySession]"), "[4,1,1]")
	want(t, "one session", w.ok("usage.report", in{"session": "s", "since": "1d"}).Get("total.calls"), 2)
	want(t, "later", w.ok("usage.report", in{"since": "2999-01-01"}).Get("total.calls"), 0)
	w.fails(400, "since", "usage.report", in{"since": "yesterday"})
	stranger := w.token("stranger", "viewer", repo+"2")
	want(t, "another's", w.ok("usage.report", in{"session": "s"}, stranger...).Get("total.calls"), 0)
	w.fails(403, "", "usage.report", in{"repo": repo}, stranger...)

	w.configure("")
	w.restart()
	w.post("unpriced")
	r = w.ok("usage.report", in{})
	want(t, "partly priced", r.Get("total.[cost,pricedCost,unpricedCalls]"), "[null,0.009,1]")
	if err := os.WriteFile(filepath.Join(w.DataDir(), "usage.db"), []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	want(t, "rebuilt", w.ok("usage.report", in{}).Raw, r.Raw)
	out, err := w.Command("usage", "--data-dir", w.DataDir()).CombinedOutput()
	want(t, "the command", err, nil)
	contains(t, string(out), "5 model calls", "unknown (0.0090 and 1 unpriced call)", "harvest", "b1")
	t.Log("\n" + string(out))
}

func TestAHarvestSpendsTheDailyBudget(t *testing.T) {
	w := start(t, metered, "[orchestrator]\nmax_tokens_per_day = 1000")
	w.observe("b", 1)
	w.harvest("run")
	w.harvestUntil("runs.0.status", "completed")
	w.observe("b", 1)
	w.harvest("run")
	w.restart()
	want(t, "a turn", w.post("hello").Get("suspension.limit"), "max_tokens_per_day")
	want(t, "model calls", w.model.Count(), 1)
	w.configure("")
	w.restart()
	w.harvestUntil(`runs.#(id=="H-2").status`, "completed")
}
