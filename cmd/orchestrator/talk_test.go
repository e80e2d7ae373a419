package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
)

func TestSay(t *testing.T) {
	w := served(t)
	equal(t, w.ok("say", "review", "hello there").says("Created session review on "+widgets).out, "You said: hello there\n")
	equal(t, w.ok("say", "review", "read builds").says("→ builds.list").out, "Looking.\nDone.\n")
	equal(t, w.pipe("\uFEFFfrom\r\nstdin\r\n", "say", "review", "-").exits(0).out, "You said: from\nstdin\n")
	equal(t, w.ok("say", "review", "a\x1b[31mb\x1b]0;title\a").out, "You said: ab\n")
	w.ok("say", "--json", "review", "hi").is("session", "review", "status", "idle", "text", "You said: hi")

	w.ok("say", "rev", "hi").says("Using session review")
	w.ok("say", "rev", "hi", "--repo", ".").says("Created session rev ")
	equal(t, w.ok("say", "rev", "hi").err, "")
	w.run("say", "re", "hi").exits(1).says("more than one session", "  rev ", "  review ")
	w.run("say", "rev", "hi", "--repo", widgets+"2").exits(1).says("is on " + widgets)
	w.pipe(" \n", "say", "never", "-").exits(1).says("empty")
	w.pipe(strings.Repeat("x", 257<<10), "say", "never", "-").exits(1).says("256 KiB")
	w.run("sessions", "get", "never").exits(1).says("there is no session never")

	w.run("say", "rev", "fail").exits(1).says("credentials", "valid key", "orchestrator sessions resume rev")
	w.run("say", "rev", "fail", "--json").exits(1).is("lastFailure.kind", "credentials")
}

func TestSayOutlivesTheDaemon(t *testing.T) {
	w := served(t)
	w.ok("say", "s", "wait here", "--no-wait").prints("orchestrator tail s")
	// The turn in progress has not read this one, so its answer is not the end.
	say := w.start("say", "s", "second")
	w.start("tail", "s").stdout.await("> second")
	w.kill()
	say.stderr.await("lost the daemon")
	close(w.release)
	w.serve()
	equal(t, say.wait().exits(0).out, "You said: second\n")
}

func TestSayStreamsAndIsCancelled(t *testing.T) {
	w := served(t)
	say := w.start("say", "s", "stall")
	say.stdout.await("first words")
	w.ok("sessions", "cancel", "s").prints("now idle")
	say.wait().exits(1).says("cancelled")
}

func TestSayAtTheStepLimit(t *testing.T) {
	w := newWorld(t)
	w.useModel(w.script)
	w.write("orchestrator.toml", "[orchestrator]\nmax_steps = 1\n")
	w.serve()
	w.ok("say", "s", "read").says("max_steps", "sessions resume s")
	w.ok("say", "s", "go on").prints("You said: go on")
}

func TestTailAcrossRestarts(t *testing.T) {
	w := served(t)
	w.ok("say", "s", "one")
	lines, words := w.start("tail", "s", "--json"), w.start("tail", "s")
	lines.stdout.await("turn.completed")
	words.stdout.await("You said: one")
	w.kill()
	w.serve()
	w.ok("say", "s", "two")
	w.daemon.signal(syscall.SIGTERM)
	w.daemon.wait().exits(0)
	w.serve()
	w.ok("say", "s", "read three")
	last := w.ok("sessions", "archive", "s", "--json").get("seq")

	var seq gjson.Result
	for i, line := range strings.Split(strings.TrimSpace(lines.wait().exits(0).out), "\n") {
		seq = gjson.Get(line, "seq")
		equal(t, seq.Int(), int64(i+1))
	}
	equal(t, seq.Raw, last)
	for _, transcript := range []string{words.wait().exits(0).out, w.ok("tail", "s", "--no-follow").out} {
		for _, once := range []string{"You said: one", "You said: two", "→ builds.list", "Done.", "Archived"} {
			equal(t, strings.Count(transcript, once), 1)
		}
	}
}

func (w *world) hold(session, title string) (id string) {
	w.Helper()
	return w.ok("say", session, "file "+title, "--json", "--repo", widgets).is("status", "suspended").get("pendingApprovals.0.id")
}

func (w *world) readyTickets() string {
	w.Helper()
	return w.call("tickets.list", `,"state":"ready"`).get("tickets.#.title|@ugly")
}

func TestApproveAndDeny(t *testing.T) {
	w := served(t)
	w.ok("approvals").prints("Nothing is waiting")
	held := w.ok("say", "a", "file A")
	a := w.ok("approvals", "--json").is("total", "1").get("approvals.0.id")
	held.prints("Approval needed", `"body":"one\ntwo"`, "orchestrator approve "+a)
	w.ok("say", "a", "yes, go ahead").says("approves nothing").prints("orchestrator approve " + a)
	b, c := w.hold("b", "B"), w.hold("c", "C")

	w.ok("approvals").prints(a, b, c, "3 pending")
	w.ok("approvals", "--limit", "2").prints("2 of 3")
	w.ok("approvals", "--all", "--json").is("approvals.#", "3")
	w.ok("approvals", "--session", "b", "--json").is("approvals.#.id|@ugly", `["`+b+`"]`)
	w.ok("approvals", b).prints("Approval needed", b)
	w.run("approve", a[:2]).exits(1).says("more than one approval", a, b, c)
	w.run("approve", "").exits(2).says("ID is empty")
	equal(t, w.readyTickets(), "[]")

	w.ok("approve", strings.ToLower(a[:20])).prints("Approved "+a, "You said: yes, go ahead").says("✓ tickets.create", "completed")
	w.run("deny", a).exits(1).says("already answered", ": approve")
	w.run("approve", a, "--json").exits(1).is("kind", "conflict", "decision", "approve")
	w.ok("deny", b, "--reason", "not today").prints("Denied", "Their reason: not today")
	w.run("approve", c, "--input", `{"colour":1}`).exits(1).says("colour")
	w.ok("approve", c, "--json", "--input", `{"title":"edited","state":"ready"}`).is("id", c, "decision", "approve", "status", "idle", "text", "Done.")
	if got := w.readyTickets(); got != `["A","edited"]` && got != `["edited","A"]` {
		t.Errorf("the ready tickets are %s", got)
	}
}

func TestApproveWaitsABoundedTime(t *testing.T) {
	w := served(t)
	id := w.hold("s", "A")
	w.ok("say", "s", "wait", "--no-wait")
	w.ok("approve", id, "--wait", "50ms").says("still running", "orchestrator tail s")
}

func TestApproveAsks(t *testing.T) {
	w := served(t)
	a, b := w.hold("a", "A"), w.hold("b", "B")
	w.run("approve").exits(1).says("Approval needed", "still pending", "orchestrator approve "+a)
	w.pipe("yesterday\ny\n", "approve").exits(1).says("neither y nor n")
	w.pipe("\n\n", "approve").exits(0).says("Left pending")
	w.run("approve", "--json").exits(2).is("kind", "validation")
	w.ok("approvals", "--json").is("total", "2")
	w.pipe("n\r\nYES\r\n", "approve").exits(0).prints("Denied "+a, "Approved "+b)
	equal(t, w.readyTickets(), `["B"]`)
}

func TestPipedChatNeverConsents(t *testing.T) {
	w := served(t)
	w.pipe("hello\n\nfile A\ny\nyes\n", "chat", "s").exits(0).prints("You said: hello", "orchestrator approve ").says("approves nothing")
	w.ok("approvals", "--json").is("total", "1")
	equal(t, w.readyTickets(), "[]")

	lines := w.pipe("fail\nno newline", "chat", "--json").exits(1).says("Created session").out
	equal(t, gjson.Get(lines, "..#.text|@ugly").Raw, `["","You said: no newline"]`)
}

func TestChatOnATerminal(t *testing.T) {
	w := served(t)
	chat := w.terminal("chat", "s")
	chat.stdout.await("> ")
	chat.press("stall\n")
	chat.stdout.await("first words")
	chat.press("\x03")
	chat.stdout.await("The turn was cancelled")

	// The y was typed before there was a question, so it is a message.
	chat.press("file A\ny\n")
	chat.stdout.await("Approve?")
	chat.press("what?\n")
	chat.stdout.await("Approve?")
	equal(t, w.readyTickets(), "[]")
	chat.press("n\n")
	chat.stdout.await("You said: y")

	chat.press("file B\n")
	chat.stdout.await("Approve?")
	chat.press("y\n")
	chat.stdout.await("Done.")
	chat.press("file C\n")
	chat.stdout.await("Approve?")
	chat.press("\x03")
	chat.stdout.await("The turn was cancelled")
	chat.press("\x04")
	chat.wait().exits(0).prints("\x1b[")
	equal(t, w.readyTickets(), `["B"]`)

	plain := w.with("NO_COLOR=1").terminal("sessions")
	plain.stdout.await("oncall")
	equal(t, strings.Contains(plain.stdout.String(), "\x1b"), false)
}

func TestALostReplyRepeatsNothing(t *testing.T) {
	w := served(t)
	far := w.behindAPoorProxy()
	far.ok("approve", far.hold("s", "A")).prints("Done.").says("lost the daemon")
	w.ok("sessions", "events", "s", "--json").is(`events.#(type=="message.posted")#|#`, "1")
	equal(t, w.readyTickets(), `["A"]`)
}
