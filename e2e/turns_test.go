package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"orchestrator/internal/modeltest"
)

func TestProviderCases(t *testing.T) {
	cases, err := modeltest.LoadCases("../testdata/provider")
	if err != nil || len(cases) == 0 {
		t.Fatal(len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			w := prepare(t, c.Replay(), "max_retries = 1")
			w.restart()
			end := w.post("go")
			want(t, "status", end.Get("status"), "idle")
			got := modeltest.Outcome{Kind: end.Get("lastFailure.kind").Str, Text: end.Get("text").Str, ToolRuns: strings.Count(w.results(), "ok")}
			if err := c.Check(w.model, got); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestAResumedTurnSendsTheSameBytesAndWhatIsNew(t *testing.T) {
	g := newGate()
	w := start(t, func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		if len(r.Messages) == 1 {
			return write("changed mid-turn")
		}
		return g.before(once(say("Done.")))(ctx, r)
	}, "")
	w.send("go")
	before := <-g.arrived
	skill := filepath.Join(w.Dir, "skill.md")
	if err := os.WriteFile(skill, []byte("A new skill."), 0o600); err != nil {
		t.Fatal(err)
	}
	w.configure("temperature = 0.5\n[orchestrator]\nskill = \"skill.md\"")
	w.restart()
	want(t, "the request after SIGKILL", string((<-g.arrived).Body), string(before.Body))
	w.send("and this")
	w.restart()
	after := <-g.arrived
	want(t, "messages", after.Messages[:len(before.Messages)], before.Messages)
	want(t, "the last", after.LastUser(), "and this")
	close(g.open)
	want(t, "turns", w.settled("s").Get("text").Str+fmt.Sprint(len(w.events("s", "turn.started"))), "Done.1")
	w.post("next")
	contains(t, w.lastRequest().System, "A new skill.", repo, "<data>changed mid-turn</data>")
}

func TestAKillOrCancelInsideAToolLeavesOneResult(t *testing.T) {
	for name, stop := range map[string]func(*world){
		"kill":   func(w *world) { w.restart(); w.report("b1", "phase.completed", in{}) },
		"cancel": func(w *world) { w.ok("sessions.cancel", in{"session": "s"}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, once(modeltest.Calls(call("builds.events", `{"slug":"b1","cursor":1,"waitSeconds":30}`), call("notes.read", "{}"))), "")
			w.report("b1", "phase.started", in{})
			w.send("go")
			w.await("s", "tool.started")
			stop(w)
			want(t, "the next turn", w.post("just talk").Get("text"), "Done.")
			want(t, "results", len(w.events("s", "tool.completed")), 2)
		})
	}
}

func TestCancelStopsTheModelAndUnreadInputStartsANewTurn(t *testing.T) {
	g := newGate()
	w := start(t, g.before(once(say("Hello."))), "")
	w.send("first")
	<-g.arrived
	w.send("second")
	w.ok("sessions.cancel", in{"session": "s"}, "Orch-Dry-Run", "true")
	want(t, "events after a dry run", len(w.events("s", "")), 4)
	w.ok("sessions.cancel", in{"session": "s"}, "Idempotency-Key", "k")
	want(t, "the new turn's input", (<-g.arrived).LastUser(), "second")
	w.ok("sessions.cancel", in{"session": "s"}, "Idempotency-Key", "k")
	close(g.open)
	want(t, "answer", w.settled("s").Get("text"), "Hello.")
	want(t, "cancellations", len(w.events("s", "turn.cancelled")), 1)
	want(t, "takeovers", len(w.events("s", "turn.resumed")), 0)
}

func TestAFailedTurnCanBeResumed(t *testing.T) {
	w := start(t, modeltest.Sequence(call("notes.read", "{}"), modeltest.Fail(401, `{"error":{"message":"bad key `+apiKey+`"}}`), say("Done.")), "")
	failed := w.post("go").Get("lastFailure")
	if failed.Get("kind").Str != "credentials" || strings.Contains(failed.Raw, apiKey) {
		t.Error(failed)
	}
	want(t, "after resume", w.ok("sessions.resume", in{"session": "s", "waitSeconds": 60}).Get("[text,lastFailure]"), `["Done.",null]`)
	want(t, "the retry", string(w.lastRequest().Body), string(w.model.Requests()[1].Body))
	w.fails(422, "idle", "sessions.resume", in{"session": "s"})
}

func TestWithNoModelTurnsSayWhatToSet(t *testing.T) {
	t.Parallel()
	w := prepare(t, modeltest.New(once(say("unused"))), "")
	w.Config = fmt.Sprintf("[model]\nbase_url = %q", w.modelURL)
	w.restart()
	contains(t, w.post("hi").Get("lastFailure").Raw, `"kind":"configuration"`, "ORCHESTRATOR_MODEL")
}

func TestTheStepLimitSurvivesARestart(t *testing.T) {
	w := start(t, modeltest.Sequence(call("notes.read", "{}")), "[orchestrator]\nmax_steps = 3")
	want(t, "stop", w.post("go").Get("suspension.[cause,limit]"), `["budget","max_steps"]`)
	w.restart()
	want(t, "status", w.settled("s").Get("status"), "suspended")
	want(t, "requests", w.model.Count(), 3)
	w.post("go on")
	w.ok("sessions.resume", in{"session": "s", "waitSeconds": 60})
	want(t, "requests", w.model.Count(), 9)
	w.ok("sessions.cancel", in{"session": "s"})
	want(t, "steps", w.await("s", "turn.cancelled").Get("payload.usage.steps"), 9)
}

func TestTheDailyLimitCoversAllSessionsAcrossRestarts(t *testing.T) {
	w := start(t, once(say("Hello.")), "[orchestrator]\nmax_tokens_per_day = 100")
	w.ok("sessions.post", in{"session": "other", "repo": repo, "text": "hi", "waitSeconds": 60})
	w.restart()
	stop := w.post("hi").Get("suspension")
	contains(t, stop.Raw, "max_tokens_per_day", "T00:00:00Z")
	want(t, "status after a message", w.post("please").Get("status"), "suspended")
	w.fails(422, "max_tokens_per_day", "sessions.resume", in{"session": "s"})
	want(t, "requests", w.model.Count(), 1)
	w.configure("[orchestrator]\nmax_tokens_per_day = 0")
	w.restart()
	want(t, "once raised", w.ok("sessions.resume", in{"session": "s", "waitSeconds": 60}).Get("text"), "Hello.")
}

// stored returns every byte of the data directory.
func (w *world) stored() string {
	var all strings.Builder
	err := filepath.WalkDir(filepath.Join(w.DataDir(), "store"), func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			all.Write(data)
		}
		return nil
	})
	if err != nil {
		w.t.Fatal(err)
	}
	return all.String()
}

func TestStoredBytesGrowLinearly(t *testing.T) {
	var ten modeltest.Reply
	for range 10 {
		ten = modeltest.Calls(ten, call("notes.read", "{}"))
	}
	w := start(t, func(_ context.Context, r modeltest.Request) modeltest.Reply {
		if len(r.Results()) < 100 {
			return ten
		}
		return say("Done.")
	}, "context_tokens = 1_000_000")
	w.ok("notes.write", in{"repo": repo, "document": strings.Repeat("x", 5000)})
	before := len(w.stored())
	want(t, "answer", w.post("go").Get("text"), "Done.")
	if added := len(w.stored()) - before; added < 100*5000 || added > 100*6000 {
		t.Errorf("100 results of 5 KB took %d bytes", added)
	}
}

func TestHugeArgumentsResultsAndLogs(t *testing.T) {
	w := start(t, once(modeltest.Calls(
		write(strings.Repeat("x", 2<<20)),
		call("builds.artifact", `{"slug":"b1","kind":"log"}`),
		call("tickets.get", `{"id":"T-1"}`))), "")
	w.ok("tickets.create", in{"repo": repo, "title": "Big", "body": strings.Repeat("😀\"", 13000)})
	w.ok("builds.report", `{"repo":"`+repo+`","slug":"b1","type":"phase.completed","artifacts":{"log":"`+
		strings.Repeat(strings.Repeat("😀", 250)+`\n`, 20_000)+"\xff"+`\u0000\u001b[31mthe end"}}`)
	want(t, "answer", w.post("go").Get("text"), "Done.")
	want(t, "results", w.results(), "too-large ok ok")
	results := w.lastRequest().Results()
	contains(t, results[1], "the end")
	contains(t, results[2], "read on")
	for _, r := range results {
		if len(r) > 64<<10 || strings.Contains(r, `\u0000`) || strings.Contains(r, `\u001b`) {
			t.Errorf("a result of %d bytes: %.100s", len(r), r)
		}
	}
	w.restart()
	want(t, "the next turn", w.post("just talk").Get("text"), "Done.")
}

func TestSecretsReachNeitherStoreNorModel(t *testing.T) {
	w := start(t, once(modeltest.Calls(say("It is "+apiKey), call("builds.artifact", `{"slug":"b1","kind":"log"}`), write(apiKey))), "")
	w.ok("builds.report", in{"repo": repo, "slug": "b1", "type": "phase.failed", "payload": in{"error": apiKey}, "artifacts": in{"log": "key=" + apiKey}})
	w.post("my token is " + w.Token)
	want(t, "results", w.results(), "ok refusal")
	contains(t, w.lastRequest().Results()[0], "key=[REDACTED]", "were replaced")
	if all := w.stored() + string(w.lastRequest().Body); strings.Contains(all, apiKey) || strings.Contains(all, w.Token) {
		t.Error("a secret leaked")
	}
}

func TestAThousandTurnsInFlight(t *testing.T) {
	const turns = 1000
	g := newGate()
	w := start(t, g.before(once(say("Hello."))), "")
	for i := range turns {
		w.ok("sessions.post", in{"session": fmt.Sprint("s", i), "repo": repo, "text": "hi"})
	}
	for range turns {
		<-g.arrived
	}
	close(g.open)
	for i := range turns {
		want(t, "answer", w.settled(fmt.Sprint("s", i)).Get("text"), "Hello.")
	}
	seen := map[string]bool{}
	for input := (in{"limit": 70, "status": "idle"}); input["cursor"] != ""; {
		page := w.ok("sessions.list", input)
		for _, id := range page.Get("sessions.#.id").Array() {
			seen[id.Str] = true
		}
		input["cursor"] = page.Get("cursor").Str
	}
	want(t, "sessions listed", len(seen), turns)
}

func TestShutdownLetsATurnFinish(t *testing.T) {
	g := newGate()
	w := start(t, g.before(once(say("Hello."))), "")
	answer := make(chan string)
	go func() {
		r, err := w.Call(t.Context(), "sessions.post", in{"session": "s", "repo": repo, "text": "hi", "waitSeconds": 60})
		answer <- fmt.Sprint(r.Get("text"), " ", err)
	}()
	<-g.arrived
	w.Signal(syscall.SIGTERM)
	for r, err := w.Do(t.Context(), "tools.list", in{"module": "none"}); r.Status != 503; r, err = w.Do(t.Context(), "tools.list", in{"module": "none"}) {
		if err != nil {
			t.Fatal(err)
		}
	}
	close(g.open)
	want(t, "the waiting caller's answer", <-answer, "Hello. <nil>")
	want(t, "exit", w.Wait(), nil)
}
