package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAPurgedSessionIsGoneButItsUsageIsNot(t *testing.T) {
	w := start(t, metered, prices+"[orchestrator]\nmax_tokens_per_day = 2000")
	s := in{"session": "s"}
	w.post("one")
	w.post("two")
	w.fails(422, "archive it first", "sessions.purge", s)
	w.ok("sessions.archive", s)
	w.fails(403, "admin", "sessions.purge", s, w.token("op", "operator")...)
	contains(t, w.ok("sessions.purge", s, "Orch-Dry-Run", "true").Raw, "for good")
	w.ok("sessions.get", s)
	before := w.ok("usage.report", in{}).Raw

	first := w.ok("sessions.purge", s, "Idempotency-Key", "k")
	want(t, "result", first.Get("[purged,usage.cost]"), "[true,0.006]")
	for range 2 {
		for _, op := range []string{"sessions.get", "sessions.events", "sessions.purge"} {
			w.fails(404, "no session", op, s)
		}
		want(t, "listed", w.ok("sessions.list", in{}).Get(`sessions.#(id=="s")`).Exists(), false)
		want(t, "usage", w.ok("usage.report", in{}).Raw, before)
		want(t, "cache removed", os.Remove(filepath.Join(w.DataDir(), "usage.db")), nil)
		w.restart()
	}
	want(t, "the id again, on the same budget", w.post("three").Get("suspension.limit"), "max_tokens_per_day")
	w.ok("sessions.archive", s)
	want(t, "a repeat", w.ok("sessions.purge", s, "Idempotency-Key", "k").Raw, first.Raw)
	w.restart()
	want(t, "the new session", w.await("s", "message.posted").Get("payload.text"), "three")
	out, err := w.Command("sessions", "purge", "s", "--data-dir", w.DataDir()).CombinedOutput()
	want(t, "the command", err, nil)
	contains(t, string(out), "Purged session s")
	w.restart()
	want(t, "the budget after two purges", w.post("four").Get("suspension.limit"), "max_tokens_per_day")
}

func TestPurgingAStandingSessionLeavesOneOnCall(t *testing.T) {
	w := start(t, metered, "[[repos]]\nurl = \""+repo+"\"\nsession = \"oncall\"")
	w.ok("sessions.archive", in{"session": "oncall"})
	w.restart()
	w.ok("sessions.purge", in{"session": "oncall"})
	w.restart()
	want(t, "sessions", w.ok("sessions.list", in{}).Get("sessions.#.id"), `["oncall-2"]`)
}

func TestExpiryWakesNobodyAndChangesNoReplay(t *testing.T) {
	w := start(t, once(call("builds.artifact", `{"slug":"b"}`)), "[retention]\nartifacts = \"forever\"")
	b := in{"repo": repo, "slug": "b"}
	w.ok("sessions.create", in{"repo": repo, "id": "s", "wake": []string{"*", "*.*"}})
	w.ok("builds.report", in{"repo": repo, "slug": "b", "type": "phase.completed", "artifacts": in{"log": "the old log\n"}})
	seq := w.settled("s").Get("seq").Int()
	sent, step := string(w.lastRequest().Body), w.events("s", "step.completed")[1].Get("seq").Int()
	contains(t, sent, "the old log")

	w.configure("[retention]\nartifacts = \"1ms\"")
	w.restart()
	want(t, "event", w.ok("builds.events", in{"repo": repo, "slug": "b", "cursor": 1, "waitSeconds": 30}).Get("events.0.type"), "retention.artifacts-expired")
	w.fails(404, "expired", "builds.artifact", b)
	want(t, "shown", w.ok("builds.get", b).Get("artifacts.0.expired"), true)
	want(t, "a reporter's events", w.ok("builds.events", b, w.token("ci", "reporter")...).Get("events.#"), 0)
	w.ok("builds.report", in{"repo": repo + "2", "slug": "b", "type": "build.created"}) // its reply waits for wakes
	want(t, "the session", w.settled("s").Get("seq"), seq)
	want(t, "replay", w.ok("sessions.request", in{"session": "s", "seq": step}).Get("body").Str, sent)
}
