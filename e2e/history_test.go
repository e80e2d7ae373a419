package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"orchestrator/internal/modeltest"
)

const tooLong = `{"error":{"code":"context_length_exceeded","message":"This model's maximum context length is 8192 tokens."}}`

func summarising(r modeltest.Request) bool { return len(r.Tools) == 0 }

func TestALongSessionIsCompactedAndStillReadsBack(t *testing.T) {
	w := start(t, func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		if summarising(r) {
			return say("They talked.")
		}
		return once(call("notes.read", "{}"))(ctx, r)
	}, "context_tokens = 16000")
	first := in{"session": "s", "repo": repo, "text": "the first"}
	receipt := w.ok("sessions.post", first, "Idempotency-Key", "k")
	w.settled("s")
	for i := range 16 {
		if i == 12 {
			w.restart()
		}
		want(t, "answer", w.post(fmt.Sprint(i, strings.Repeat(" word", 1000))).Get("text"), "Done.")
	}
	w.restart()
	want(t, "a key from before the compactions", w.ok("sessions.post", first, "Idempotency-Key", "k").Get("seq"), receipt.Get("seq"))
	if n := len(w.events("s", "conversation.compacted")); n < 2 || n > 5 {
		t.Errorf("%d compactions", n)
	}
	contains(t, w.lastRequest().Messages[0].Text, "<data>They talked.</data>")

	steps := w.events("s", "step.completed")
	for _, r := range w.model.Requests() {
		if len(r.Body) > 4*16000 {
			t.Errorf("a request of %d bytes", len(r.Body))
		}
		if !summarising(r) {
			if got := w.ok("sessions.request", in{"session": "s", "seq": steps[0].Get("seq").Int()}).Get("body").Str; got != string(r.Body) {
				t.Fatalf("step %s is rebuilt differently", steps[0].Get("seq"))
			}
			steps = steps[1:]
		}
	}
	w.fails(400, "step.completed", "sessions.request", in{"session": "s", "seq": 1})
	w.fails(404, "no event", "sessions.request", in{"session": "s", "seq": 9999})
}

func TestAnOverflowIsSurvivedThoughTheSummariserFailsToo(t *testing.T) {
	w := start(t, func(_ context.Context, r modeltest.Request) modeltest.Reply {
		size := 0
		for _, m := range r.Messages {
			size += len(m.Text)
		}
		if summarising(r) || size > 20_000 {
			return modeltest.Fail(400, tooLong)
		}
		return say("Done.")
	}, "")
	for range 6 {
		want(t, "answer", w.post(strings.Repeat("word ", 1000)).Get("text"), "Done.")
	}
	contains(t, w.await("s", "conversation.compacted").Raw, "an excerpt", "context window")
	want(t, "turns", len(w.events("s", "turn.started")), 6)

	want(t, "a message that can never fit", w.post(strings.Repeat("word ", 9000)).Get("lastFailure.kind"), "configuration")
	want(t, "the next one", w.post("Shorter.").Get("text"), "Done.")
}

func TestAForkClosesOpenCallsAndLeavesItsSourceAlone(t *testing.T) {
	w := start(t, once(call("notes.write", `{"document":"x"}`)), "[orchestrator]\napprovals = [\"notes.write\"]")
	w.post("Write a note.")
	fork := w.ok("sessions.fork", in{"session": "s", "id": "f"}, w.token("other", "operator")...)
	want(t, "the fork", fork.Get(`[status,operator,wake,pendingApprovals]`).Raw, `["idle","other",[],[]]`)
	want(t, "its answer", w.ok("sessions.post", in{"session": "f", "text": "just talk", "waitSeconds": 60}).Get("text"), "Done.")
	contains(t, string(w.lastRequest().Body), "Write a note.", "has not run")
	want(t, "the source", w.settled("s").Get("status"), "suspended")
	want(t, "the notes", w.notes().Get("revision").Raw, "null")
	w.fails(409, "already exists", "sessions.fork", in{"session": "s", "id": "f"})
	w.fails(404, "no event", "sessions.fork", in{"session": "s", "seq": 999})
}

func TestRepeatingAFailingCallEndsTheTurn(t *testing.T) {
	w := start(t, func(context.Context, modeltest.Request) modeltest.Reply { return call("builds.get", `{"slug":"none"}`) }, "")
	contains(t, w.post("Look.").Get("lastFailure.error").Str, "same failing call to builds.get")
	want(t, "results", w.results(), "not-found not-found not-found")
}

func TestAWakeOutlastsAnOutageAndARestartOnTheFallback(t *testing.T) {
	w := start(t, func(_ context.Context, r modeltest.Request) modeltest.Reply {
		if r.Model != "spare" {
			return modeltest.Fail(503, "down")
		}
		return say("Seen.")
	}, "max_retries = 0\n[models.b]\nname = \"spare\"\ninput_price = 1\noutput_price = 2\n[orchestrator]\nfallback_model = \"b\"")
	w.ok("sessions.create", in{"id": "s", "repo": repo, "wake": []string{"phase.failed"}})
	w.report("b1", "phase.failed", in{"error": "boom"})
	want(t, "a retry is set", w.await("s", "turn.failed").Get("payload.retryAt").Exists(), true)
	w.restart()
	step := w.await("s", "step.completed").Get("payload")
	want(t, "the step", step.Get(`[text,model,build]`).Raw, `["Seen.","spare","b1"]`)
	want(t, "it is priced", step.Get("usage.cost").Float() > 0, true)
	contains(t, w.lastRequest().LastUser(), "boom")
}

func TestSchedulesAreCheckedAndKept(t *testing.T) {
	w := start(t, once(say("Done.")), "[[repos]]\nurl = \""+repo+"\"\nsession = \"s\"\n[[repos.schedules]]\nname = \"digest\"\ncron = \"0 9 1 1 *\"\ntime_zone = \"Asia/Tokyo\"\ntext = \"Digest.\"")
	contains(t, w.settled("s").Get("schedules.0.next").Str, "-01-01T00:00:00Z")
	for words, change := range map[string]in{"five fields": {"cron": "daily"}, "never comes": {"cron": "0 0 30 2 *"}, "time zone": {"cron": "0 9 * * *", "timeZone": "CEST"}} {
		change["name"], change["text"] = "n", "Hello."
		w.fails(400, words, "sessions.schedule", in{"session": "s", "schedules": []in{change}})
	}
	w.ok("sessions.schedule", in{"session": "s", "schedules": []in{}})
	w.restart()
	want(t, "an operator's change outlives a restart", w.settled("s").Get("schedules.#").Int(), 0)
}
