package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func (w *world) audited(filter in, fields string) string {
	w.t.Helper()
	return w.ok("audit.list", filter).Get("entries.#." + fields).Raw
}

func TestEveryCallHasOneAuditRow(t *testing.T) {
	w := start(t, once(say("Hello.")), "[orchestrator]\napprovals = [\"notes.write\"]")
	ops, viewer := w.token("ops", "operator"), w.token("eve", "viewer")
	ticket := in{"repo": repo, "title": "Mail kim@example.com, password=hunter2"}
	w.ok("tickets.create", ticket, ops...)
	w.restart()
	want(t, "a write after SIGKILL", w.audited(in{"actor": "ops"}, "[face,status,input.title]"), `[["http","success","Mail [REDACTED], password=[REDACTED]"]]`)

	w.ok("tickets.create", ticket, append(ops, "Orch-Dry-Run", "true")...)
	w.fails(400, "title", "tickets.create", in{"repo": repo}, ops...)
	w.fails(403, "operator", "tickets.create", ticket, viewer...)
	w.fails(401, "token", "tickets.create", ticket, "Authorization", "Bearer none")
	w.fails(403, "admin", "audit.list", in{}, ops...)
	agent := w.mcpHTTP(strings.TrimPrefix(ops[1], "Bearer "), "repo="+repo)
	agent.try("notes.write", `{"document":"x"}`, nil)
	agent.try("notes.read", `{}`, nil)
	w.Signal(syscall.SIGTERM)
	if err := w.Wait(); err != nil {
		t.Fatal(err)
	}
	w.restart()
	want(t, "rows after SIGTERM", w.audited(in{"tool": "tickets.create"}, "[actor.id,status]"),
		`[["","denied"],["eve","denied"],["ops","error"],["ops","dry-run"],["ops","success"]]`)
	want(t, "over MCP", w.audited(in{"actor": "ops", "repo": repo, "limit": 2}, "[face,actor.kind,tool,status]"),
		`[["mcp","agent","notes.read","success"],["mcp","agent","notes.write","denied"]]`)

	var paged []string
	for page := (in{"tool": "tickets.create", "limit": 2}); page["cursor"] != ""; {
		got := w.ok("audit.list", page)
		paged, page["cursor"] = append(paged, got.Get("entries.#").Raw), got.Get("cursor").Str
	}
	want(t, "pages", strings.Join(paged, " "), "2 2 1")
	want(t, "the future", w.audited(in{"since": "2999-01-01"}, "tool"), "[]")
	want(t, "another repository's admin", w.ok("audit.list", in{}, w.token("far", "admin", "https://github.com/acme/far")...).Get("entries.#"), 0)
	if all := w.ok("audit.list", in{}).Raw; strings.Contains(all, strings.TrimPrefix(ops[1], "Bearer ")) || strings.Contains(all, "hunter2") {
		t.Errorf("the audit has a secret: %s", all)
	}
	out, err := w.Command("audit", "--status", "denied", "--all", "--jsonl").Output()
	want(t, "JSON Lines", fmt.Sprint(strings.Count(string(out), "\n"), err), "4 <nil>")
	out, _ = w.Command("audit").CombinedOutput()
	contains(t, string(out), "ops via mcp:", "dry-run", "(unknown)")
}

func TestASessionsCallsAreAuditedUntilItIsPurged(t *testing.T) {
	w := start(t, once(call("notes.write", `{"document":"zebra"}`)), "[orchestrator]\napprovals = [\"notes.write\"]")
	long := strings.Repeat("zebra ", 100) + "end"
	held := func() string {
		w.post(long)
		return w.ok("approvals.list", in{}).Get("approvals.0.id").Str
	}
	w.answer(held(), "deny")
	w.ok("approvals.answer", in{"id": held(), "decision": "approve", "input": in{"document": "okapi"}, "waitSeconds": 60})
	w.answer(held(), "approve")
	held()
	w.ok("sessions.cancel", in{"session": "s"})
	held()
	want(t, "the report", w.ok("approvals.report", in{"repo": repo}).Get("rules"),
		`[{"rule":"notes.write","approved":1,"edited":1,"denied":1,"expired":0,"cancelled":1,"pending":1}]`)
	out, _ := w.Command("approvals", "report").CombinedOutput()
	contains(t, string(out), "EDITED", "notes.write")
	want(t, "tool calls", w.audited(in{"session": "s", "tool": "notes.write"}, "[actor.via,status,input.document]"),
		`[["s","error","zebra"],["s","success","zebra"],["s","success","okapi"],["s","denied","zebra"]]`)
	want(t, "answers", w.audited(in{"session": "s", "repo": repo, "tool": "approvals.answer"}, "input.decision"), `["approve","approve","deny"]`)
	posts := w.ok("audit.list", in{"tool": "sessions.post"})
	want(t, "posts", posts.Get("entries.#"), 5)
	want(t, "a post's text", posts.Get("entries.0.input.text").Str, long)

	w.events("s", "message.posted")
	w.ok("approvals.list", in{})
	w.ok("sessions.post", in{"session": "s", "text": "zebra"}, "Orch-Dry-Run", "true")
	w.ok("sessions.archive", in{"session": "s"})
	w.ok("sessions.purge", in{"session": "s"})
	const others = `entries.#(tool!="audit.list")#`
	before := w.ok("audit.list", in{"session": "s"}).Get(others).Raw
	contains(t, before, "sessions.purge")
	if all := w.ok("audit.list", in{}).Raw; strings.Contains(all, "zebra") {
		t.Errorf("the session's text outlived it: %s", all)
	}
	if err := os.Remove(filepath.Join(w.DataDir(), "audit.db")); err != nil {
		t.Fatal(err)
	}
	want(t, "rows from a new index", w.ok("audit.list", in{"session": "s"}).Get(others).Raw, before)
}

func TestShadowPreviewsAreAuditedAsDryRuns(t *testing.T) {
	w := start(t, once(call("tickets.create", `{"title":"Fix it"}`)), fmt.Sprintf("[[repos]]\nurl = %q\nmode = \"shadow\"", repo))
	w.post("go")
	want(t, "rows", w.audited(in{"status": "dry-run"}, "[face,tool,input.title]"), `[["session","tickets.create","Fix it"]]`)
}
