package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/broker"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/githubtest"
	"orchestrator/internal/harness"
	"orchestrator/internal/modeltest"
	"orchestrator/internal/tokens"
)

func storeModel(ctx context.Context, r modeltest.Request) modeltest.Reply {
	switch last := r.LastUser(); {
	case strings.Contains(last, `"observations"`) && summarising(r) && strings.Contains(last, "unusable"):
		return say("No JSON.")
	case strings.Contains(last, `"observations"`) && summarising(r):
		return oneEach(ctx, r)
	case summarising(r):
		return say("They talked.")
	case strings.HasSuffix(last, "FAIL"):
		return modeltest.Fail(401, `{"error":{"message":"No."}}`)
	}
	return orders(ctx, r)
}

// nameAdmin makes the first token, which the daemon would name after the user who runs it.
func nameAdmin(w *world) {
	ctx := w.t.Context()
	nats := surely(broker.Embed(ctx, broker.Options{Dir: w.DataDir() + "/store", Listen: "127.0.0.1:0"}))
	defer nats.Close()
	secret := surely(tokens.New(aggregate.NewSet(surely(eventlog.Open(ctx, nats.Conn(), eventlog.Options{})))).EnsureAdmin(ctx, "admin", ""))
	want(w.t, "token", os.WriteFile(w.DataDir()+"/admin.token", []byte(secret), 0o600), nil)
}

// writeStore drives a daemon through as much as it can store, and records the result in dir.
func writeStore(t *testing.T, dir string) {
	if _, err := os.Stat(dir); err == nil {
		t.Fatalf("%s exists, and must stay as its format wrote it", dir)
	}
	w := prepareHub(t, storeModel)
	w.channel("HOOK")
	configure := func(rest string) {
		w.configureHub("session = \"oncall\"\ntickets = \"github\"", "[[notify]]\nurl_env = \"HOOK\"\n"+storeLookup+rest)
		w.Config = strings.Replace(w.Config, "[model]\n", "[model]\ncontext_tokens = 32000\n", 1)
		w.restart()
	}
	nameAdmin(w.world)
	configure("[retention]\nartifacts = \"1s\"")
	w.ok("builds.report", in{"repo": repo, "slug": "expired", "type": "phase.completed", "artifacts": in{"log": "gone\n"}})
	w.ok("builds.events", in{"repo": repo, "slug": "expired", "cursor": 1, "waitSeconds": 30})
	configure("")
	driveSessions(w.world)
	driveBuilds(w)

	// A store that has been restored has that in it too.
	file, token := w.backUp(), surely(os.ReadFile(w.DataDir()+"/admin.token"))
	w.Kill()
	want(t, "remove", os.RemoveAll(w.DataDir()), nil)
	w.does("restore", file)
	want(t, "token", os.WriteFile(w.DataDir()+"/admin.token", token, 0o600), nil)
	w.restart()
	w.does("resume", "--all")
	visitor := harness.NewVisitor()
	surely(visitor.Visit(t.Context(), surely(w.ConsoleLink()), nil))
	w.tell("purged", "forget this")
	w.ok("sessions.archive", in{"session": "purged"})
	w.ok("sessions.purge", in{"session": "purged"})

	// The daemon stores its cursors as it stops, and then has nothing to add while the backup is taken.
	stop := func() { w.Signal(syscall.SIGTERM); want(t, "exit", w.Wait(), nil) }
	expected := expectation{Reads: readsOf(w.world)}
	stop()
	w.restart()
	file = w.backUp()
	stop()
	expected.Aggregates = aggregatesOf(file, contentsOf(file))
	var packed bytes.Buffer
	zipped := zip.NewWriter(&packed)
	want(t, "pack", []error{zipped.AddFS(os.DirFS(w.DataDir() + "/store")), zipped.Close(), os.MkdirAll(dir, 0o755)}, make([]error, 3))
	for name, data := range map[string][]byte{"store.zip": packed.Bytes(), "store.backup": surely(os.ReadFile(file)),
		"expected.json": append(surely(json.Marshal(expected, json.Deterministic(true), jsontext.WithIndent(" "))), '\n')} {
		want(t, name, os.WriteFile(dir+"/"+name, data, 0o644), nil)
	}
}

func driveSessions(w *world) {
	const other = "https://example.com/acme/gadgets"
	for _, name := range []string{"kept", "revoked"} {
		w.token(name, "operator", repo)
	}
	w.ok("tokens.rotate", in{"name": "kept"})
	w.ok("tokens.revoke", in{"name": "revoked"})
	surely(harness.NewVisitor().Visit(w.t.Context(), surely(w.ConsoleLink()), nil))
	for _, on := range []string{repo, other} {
		for _, title := range []string{"One", "Two"} {
			w.ok("tickets.create", in{"repo": on, "title": title, "cause": title}, "Idempotency-Key", on+title)
		}
	}
	for _, step := range [][2]string{
		{"notes.write", `"document":"Mind the <gap> & ü."`}, {"drafts.write", `"kind":"email","title":"Hi","body":"Text"`},
		{"tickets.create", `"title":"One again","cause":"One"`}, {"tickets.update", `"id":"T-1","body":"More."`},
		{"tickets.block", `"id":"T-1","blockerIds":["T-2"]`}, {"tickets.unblock", `"id":"T-1","blockerIds":["T-2"]`},
		{"tickets.move", `"id":"T-2","state":"doing"`}, {"repository.settings", `"setting":"auto-merge-default","enabled":true`},
		{"repository.bulk_control", `"action":"pause"`}, {"repository.bulk_control", `"action":"resume"`},
	} {
		w.ok(step[0], fmt.Sprintf(`{"repo":%q,%s}`, other, step[1]))
	}
	ask := func(session string) string {
		return w.ok("sessions.post", in{"session": session, "repo": other, "text": readyTicket, "waitSeconds": 60}).Get("pendingApprovals.0.id").Str
	}
	w.answer(ask("s"), "deny")
	ask("cancelled")
	w.ok("sessions.cancel", in{"session": "cancelled"})
	ask("pending")
	w.answer(ask("approved"), "approve")
	w.tell("failed", "FAIL")
	w.tell("lookup", `CALL ask {}`)
	for i := range 12 {
		w.tell("compacted", fmt.Sprint(i, strings.Repeat(" word", 2000)))
	}
	w.await("compacted", "conversation.compacted")
	w.ok("sessions.fork", in{"session": "approved", "seq": w.settled("approved").Get("seq").Int(), "id": "fork"})
	w.ok("sessions.schedule", in{"session": "fork", "schedules": []in{{"name": "daily", "cron": "0 9 * * *", "text": "Report."}}, "postNow": "daily"})
	w.settled("fork")
	w.ok("sessions.archive", in{"session": "cancelled"})
	// Each quote is stored as two bytes, in the fork's one commit.
	w.ok("sessions.create", in{"repo": other, "id": "large"})
	ask("large")
	for range 2 {
		w.ok("sessions.post", in{"session": "large", "text": strings.Repeat(`"`, 250_000)})
	}
	w.ok("sessions.fork", in{"session": "large", "seq": w.settled("large").Get("seq").Int(), "id": "spilled"})
}

func driveBuilds(w *hubWorld) {
	ref := in{"repo": repo, "slug": "b"}
	control := func(action string) { w.ok("builds.control", withField(ref, "action", action)) }
	w.report("b", "build.created", in{})
	w.report("b", "phase.started", in{"phase": "test"})
	w.ok("builds.report", in{"repo": repo, "slug": "b", "type": "phase.failed", "payload": in{"phase": "test", "error": "exit 1", "cause": "TestX", "commit": strings.Repeat("a", 40)},
		"artifacts": in{"log": strings.Repeat("a line\n", 50_000) + "--- FAIL: TestX\n"}})
	w.report("b", "escalation.raised", in{"id": "e", "question": "Why?"})
	w.ok("builds.answer", in{"repo": repo, "slug": "b", "resolution": "guidance", "text": "Because."})
	control("pause")
	control("cancel-pause")
	control("pause")
	w.report("b", "build.paused", in{})
	control("resume")
	w.report("b", "build.resumed", in{})
	control("auto-merge-on")
	control("auto-merge-off")
	for _, kind := range []string{"phase.completed", "pr.opened", "pr.conflicted", "pr.merged", "build.completed"} {
		w.report("b", kind, in{"phase": "test", "commit": strings.Repeat("a", 40), "number": 1, "outcome": "merged"})
	}
	w.report("queued", "build.created", in{"queued": true})
	w.ok("builds.control", in{"repo": repo, "slug": "queued", "action": "discard"})
	w.report("aborted", "pr.closed", in{})
	w.report("aborted", "build.aborted", in{})
	w.observe("observed", 5)
	w.harvestUntil("runs.0.status", "completed")
	w.observe("unusable", 5)
	w.harvestUntil(`runs.#(status=="failed").status`, "failed")
	w.harvest("toggle-gate")

	id := w.widgets.AddRun(githubtest.Run{Status: "in_progress"}).ID
	w.widgets.Finish(id, "failure")
	w.ok("builds.rerun", w.mirrorRun(id))
	w.ok("builds.control", withField(w.mirrorRun(w.widgets.AddRun(githubtest.Run{Status: "in_progress"}).ID), "action", "abort"))
}

func readsOf(w *world) (reads []storedRead) {
	read := func(op, path string, input in) {
		body := string(surely(json.Marshal(input, json.Deterministic(true))))
		result := w.ok(op, body).Get(path).String()
		if result == "" {
			w.t.Errorf("%s %s has no %s", op, body, path)
		}
		reads = append(reads, storedRead{op, body, path, digestOf(result)})
	}
	for _, id := range w.ok("sessions.list", in{}).Get("sessions.#.id").Array() {
		w.settled(id.Str)
		read("sessions.events", "events", in{"session": id.Str, "limit": len(w.events(id.Str, ""))})
		for _, step := range w.events(id.Str, "step.completed") {
			read("sessions.request", "body", in{"session": id.Str, "seq": step.Get("seq").Int()})
		}
	}
	for _, slug := range w.ok("builds.list", in{"repo": repo, "scope": "all"}).Get("builds.#.slug").Array() {
		read("builds.events", "events", in{"repo": repo, "slug": slug.Str})
	}
	const other = "https://example.com/acme/gadgets"
	read("builds.artifact", "content", in{"repo": repo, "slug": "b", "kind": "log"})
	read("notes.read", "document", in{"repo": other})
	read("tickets.list", "tickets.#.[id,title,state]", in{"repo": other})
	read("drafts.list", "drafts.#.[id,title]", in{"repo": other})
	read("tokens.list", `tokens.#(name=="kept").[name,level]`, in{})
	read("harvest.status", "[gateOpen,runs.0.id]", in{"repo": repo})
	read("failures.get", "cause", in{"repo": repo, "cause": "TestX"})
	return reads
}

const storeLookup = "[[tools]]\nname = \"ask\"\ndescription = \"Asks.\"\nprompt = \"Say why.\"\n"
