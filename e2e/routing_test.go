package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"orchestrator/internal/modeltest"
)

const spareModel = "max_retries = 0\n[models.b]\nname = \"spare\"\ncontext_tokens = 2000\ninput_price = 1\noutput_price = 2\n"

const findLookup = spareModel + `[routes]
lookup = ["b"]
[[tools]]
name = "notes.find"
description = "Answers from the notes."
prompt = "Find {{.query}}{{.hint}}."
tools = ["notes.read", "builds.list"]
`

// ledger lists every call, read two at a time.
func (w *world) ledger() string {
	w.t.Helper()
	var rows []string
	for input := (in{"limit": 2}); ; {
		page := w.ok("usage.calls", input)
		for _, c := range page.Get("calls").Array() {
			rows = append(rows, strings.TrimSpace(fmt.Sprint(c.Get("task"), " ", c.Get("model"), " ", c.Get("outcome"), " ", c.Get("failure"))))
		}
		if input["cursor"] = page.Get("cursor").Str; input["cursor"] == "" {
			return strings.Join(rows, ", ")
		}
	}
}

func TestARouteGoesOnToItsNextModel(t *testing.T) {
	w := start(t, func(_ context.Context, r modeltest.Request) modeltest.Reply {
		if r.Model != "spare" {
			return modeltest.Fail(503, "down")
		} else if r.LastUser() == "Again." {
			return modeltest.Fail(401, "no")
		}
		return say("Seen.")
	}, spareModel+"[routes]\nturn = [\"Main\", \"b\"]")
	want(t, "the answer", w.post("Hello.").Get("text"), "Seen.")
	seq, sent := w.await("s", "step.completed").Get("seq").Int(), string(w.lastRequest().Body)
	w.restart()
	want(t, "the request", w.ok("sessions.request", in{"session": "s", "seq": seq}).Get("body").String(), sent)
	want(t, "decisions", w.ok("usage.calls", in{}).Get("calls.#.decision").Raw, fmt.Sprintf(`["s:%d.1","s:%[1]d"]`, seq))
	contains(t, w.post("Again.").Get("lastFailure").Raw, "provider-unavailable", "stand-in: ", "spare: ")
	want(t, "the ledger", w.ledger(), "turn stand-in failed provider-unavailable, turn spare completed, turn stand-in failed provider-unavailable, turn spare failed credentials")
}

func TestAnOverflowIsCompactedByASmallerModel(t *testing.T) {
	var summarised atomic.Int64
	w := start(t, func(_ context.Context, r modeltest.Request) modeltest.Reply {
		if r.Model == "spare" {
			summarised.Store(int64(len(r.Body)))
		} else if r.LastUser() == "More." && summarised.Load() == 0 {
			return modeltest.Fail(400, `{"error":{"code":"context_length_exceeded","message":"maximum context length"}}`)
		}
		return say("Done.")
	}, spareModel+"[routes]\nturn = [\"main\", \"b\"]\ncompaction = [\"b\"]")
	w.post(strings.Repeat("word ", 6000))
	w.post("More.")
	want(t, "the ledger", w.ledger(), "turn stand-in completed, turn stand-in failed overflow, compaction spare completed, turn stand-in completed")
	want(t, "it fits the summariser", summarised.Load() < 4000, true)
}

func TestACancelledCallHasARow(t *testing.T) {
	g := newGate()
	w := start(t, g.before(once(say("Late."))), "")
	w.send("Hello.")
	<-g.arrived
	w.ok("sessions.cancel", in{"session": "s"})
	want(t, "the ledger", w.ledger(), "turn stand-in failed cancelled")
}

// looksUp has the turn call the lookup, and gives the lookup's requests to inner.
func looksUp(inner script) script {
	return func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		if r.Model == "spare" {
			return inner(ctx, r)
		}
		return once(call("notes.find", `{"query":"{{.hint}} it"}`))(ctx, r)
	}
}

func TestALookupWaitsForApprovalSurvivesAKillAndOnlyReads(t *testing.T) {
	g := newGate()
	var seen atomic.Pointer[modeltest.Request]
	w := start(t, looksUp(func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		if len(r.Results()) == 0 {
			return modeltest.Calls(call("notes.read", "{}"), call("builds.list", "{}"), call("tickets.create", `{"title":"No"}`))
		}
		seen.Store(&r)
		return g.before(modeltest.Sequence(say("Found.")))(ctx, r)
	}), findLookup+"approval = true\n[orchestrator]\napprovals = [\"builds.list\"]")
	w.post("Look.")
	want(t, "calls before approval", w.model.Count(), 1)
	w.ok("approvals.answer", in{"id": w.await("s", "approval.requested").Get("payload.id").Str, "decision": "approve"})
	<-g.arrived
	w.restart()
	close(g.open)
	want(t, "the result", w.await("s", "tool.completed").Get("payload.result").Raw, `{"answer":"Found."}`)
	r := seen.Load()
	want(t, "the prompt", r.LastUser(), "Find {{.hint}} it.")
	want(t, "tools offered", len(r.Tools), 2)
	for i, words := range []string{"<data>", "approval-required", "there is no tool"} {
		contains(t, r.Results()[i], words)
	}
	want(t, "its rows", w.ok("usage.calls", in{"session": "s", "task": "lookup"}).Get("calls.#.decision").Raw, `[".lookup:1",".lookup:2",".lookup:3"]`)
}

func TestALookupTimesOutAndTheTurnGoesOn(t *testing.T) {
	w := start(t, looksUp(newGate().before(once(say("Late.")))), findLookup+`timeout = "200ms"`)
	want(t, "the answer", w.post("Look.").Get("text"), "Done.")
	want(t, "results", w.results(), "timeout")
	want(t, "the ledger", w.ledger(), "turn stand-in completed, lookup spare failed timeout, turn stand-in completed")
}

func TestALookupIsBoundedByStepsAndTheDailyBudget(t *testing.T) {
	w := start(t, modeltest.Sequence(call("notes.read", "{}")), findLookup)
	ask := in{"repo": repo, "query": "x"}
	w.fails(422, "after 6 steps", "notes.find", ask)
	w.configure(findLookup + "[orchestrator]\nmax_tokens_per_day = 10")
	w.restart()
	w.fails(422, "daily budget", "notes.find", ask)
	want(t, "model calls", w.model.Count(), 6)
}

func TestALookupStartsWithItsServerDown(t *testing.T) {
	w := start(t, modeltest.Sequence(say("No mail.")), strings.Replace(findLookup, "builds.list", "mail.search", 1)+
		"[[mcp_servers]]\nname = \"mail\"\ncommand = [\"false\"]\nread_only = [\"search\"]")
	want(t, "the answer", w.ok("notes.find", in{"query": "x"}).Get("answer"), "No mail.")
}

func TestBadRoutesAndLookupsStopStartUp(t *testing.T) {
	t.Parallel()
	const lookup = "[[tools]]\nname = \"a.b\"\ndescription = \"d\"\n"
	for config, words := range map[string]string{
		"[routes]\nharvest = [\"nope\"]":                        "unknown model",
		lookup + "prompt = \"{{.q\"":                            "unclosed action",
		lookup + "prompt = \"{{.q}}\"\nschema = '{}'":           "not a field",
		lookup + "prompt = \"p\"\ntools = [\"tickets.create\"]": "not read-only",
		lookup + "prompt = \"p\"\ntools = [\"notes.raed\"]":     "no operation",
		lookup + "prompt = \"p\"\ntools = [\"a.b\"]":            "do not nest",
	} {
		w := prepare(t, modeltest.New(nil), config)
		contains(t, fmt.Sprint(w.Start(), w.Log()), words)
	}
}
