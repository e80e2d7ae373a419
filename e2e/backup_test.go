package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"orchestrator/internal/backup"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/harness"
	"orchestrator/internal/logtest"
	"orchestrator/internal/modeltest"
)

// does runs the binary, which must succeed, and returns all that it printed.
func (w *world) does(args ...string) string {
	w.t.Helper()
	out, err := w.Command(args...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("%v: %v\n%s", args, err, out)
	}
	return string(out)
}

func (w *world) declines(words string, args ...string) {
	w.t.Helper()
	if out, err := w.Command(args...).CombinedOutput(); err == nil || !strings.Contains(string(out), words) {
		w.t.Errorf("%v gave %v and %s; want a failure with %q", args, err, out, words)
	}
}

func (w *world) backUp() string {
	w.t.Helper()
	file := filepath.Join(w.t.TempDir(), "store.backup")
	contains(w.t, w.does("backup", file), "Backing up: 100%", "Wrote ")
	return file
}

func (w *world) tell(session, text string) {
	w.t.Helper()
	w.ok("sessions.post", in{"session": session, "repo": repo, "text": text, "waitSeconds": 60})
}

// orders is a model that makes the call which a message spells out.
func orders(_ context.Context, r modeltest.Request) modeltest.Reply {
	_, order, found := strings.Cut(r.LastUser(), "CALL ")
	if tool, input, _ := strings.Cut(order, " "); found && len(r.Results()) == 0 {
		return call(tool, input)
	}
	return say("Done.")
}

const readyTicket = `CALL tickets_move {"id":"T-1","state":"ready"}`

func TestWorkInABackupWaitsForAnOperator(t *testing.T) {
	stuck := newGate()
	old := start(t, func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		if r.LastUser() == "slow" {
			return stuck.before(orders)(ctx, r)
		}
		return orders(ctx, r)
	}, "")
	old.ok("tickets.create", in{"repo": repo, "title": "One"})
	old.tell("quiet", "hello")
	old.tell("asking", readyTicket)
	old.ok("sessions.post", in{"session": "running", "repo": repo, "text": "slow"})
	<-stuck.arrived
	old.report("b", "phase.started", in{"phase": "test"})
	old.ok("sessions.post", in{"session": "s", "repo": repo, "text": `CALL builds_events {"slug":"b","cursor":1,"waitSeconds":30}`})
	old.await("s", "tool.started")
	link, err := old.ConsoleLink()
	if err != nil {
		t.Fatal(err)
	}
	file := old.backUp()
	if info, _ := os.Stat(file); info.Mode() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
	old.declines("already exists", "backup", file)
	old.does("backup", "--force", file)
	old.declines("in use", "restore", file)
	old.Kill()
	old.declines("not empty", "restore", file)

	w := prepare(t, modeltest.New(orders), "")
	contains(t, w.does("restore", file), "sessions resume asking", "sessions resume running", "resume builds", "resume --all", "Tokens revoked")
	w.declines("not empty", "restore", file)
	w.restart()
	w.restart()
	contains(t, w.Log(), "waits for an operator")
	contains(t, w.does("sessions"), "suspended, held", "resume --all")
	contains(t, w.does("approvals"), "may have been answered")
	contains(t, w.does("say", "running", "more"), "Held after a restore")
	want(t, "held", w.ok("holds.list", in{}).Get("sessions"), `["asking","running","s"]`)
	want(t, "takeovers of a held turn", len(w.events("running", "turn.resumed")), 0)

	visitor := harness.NewVisitor()
	fresh, err := w.ConsoleLink()
	if err != nil {
		t.Fatal(err)
	}
	if page, err := visitor.Visit(t.Context(), strings.Replace(link, old.URL, w.URL, 1), nil); err != nil || strings.Contains(fmt.Sprint(page), "Work from a backup") {
		t.Errorf("a link from before the backup gave %.300v, %v", page, err)
	}
	page, _ := visitor.Visit(t.Context(), fresh, nil)
	contains(t, fmt.Sprint(page), "Work from a backup waits", "orchestrator resume builds", "may have been answered", "held after a restore")

	w.tell("quiet", "again")
	want(t, "requests, with one new message", len(w.model.Requests()), 1)
	want(t, "resumed", w.ok("sessions.resume", in{"session": "s", "waitSeconds": 60}).Get("text"), "Done.")
	want(t, "the call that was open", w.results(), "outcome-unknown")
	want(t, "answered", w.answer(w.ok("approvals.list", in{}).Get("approvals.0.id").Str, "approve").Get("text"), "Done.")

	w.observe("b", 5)
	want(t, "harvest runs while held", w.ok("harvest.status", in{"repo": repo}).Get("runs.#"), 0)
	w.does("resume", "harvest")
	w.harvestUntil("runs.#", "1")
	contains(t, w.does("resume", "--all"), "4 parts and 1 session")
	want(t, "released", w.settled("running").Get("text"), "Done.")
	contains(t, w.does("resume"), "Nothing waits")
}

func TestABackupUnderWritesAndPurgesMovesToAServerAndBack(t *testing.T) {
	old := start(t, orders, "")
	old.tell("kept", "hello")
	old.ok("builds.report", in{"repo": repo, "slug": "b", "type": "phase.failed", "artifacts": in{"log": strings.Repeat("a line\n", 200_000) + "the end\n"}})
	var stop atomic.Bool
	var churn sync.WaitGroup
	churned := make(chan struct{}, 1000)
	churn.Go(func() {
		defer close(churned)
		for i := 0; !stop.Load() && i < cap(churned); i++ {
			for _, op := range []string{"post", "archive", "purge"} {
				input := in{"session": "churn"}
				if op == "post" {
					input = in{"session": "churn", "repo": repo, "text": "hello", "waitSeconds": 60}
				}
				if _, err := old.Call(t.Context(), "sessions."+op, input); err != nil {
					t.Error(err)
					return
				}
			}
			churned <- struct{}{}
		}
	})
	<-churned
	file := old.backUp()
	stop.Store(true)
	churn.Wait()

	url := logtest.URLs(logtest.Server(t))
	// What an interrupted restore leaves.
	half, err := eventlog.NewImport(t.Context(), logtest.Connect(t, url), 1)
	if err != nil {
		t.Fatal(err)
	}
	want(t, "a first commit", half.Add(t.Context(), eventlog.Message{Subject: "log.1.session.x", Pos: 1500, Data: []byte("{}")}), nil)
	shared := prepare(t, modeltest.New(orders), "")
	shared.Args = []string{"--nats-url", url}
	shared.declines("has not finished", "serve", "--http", "127.0.0.1:0", "--nats-url", url)
	shared.does("restore", file, "--nats-url", url)
	shared.restart()
	shared.declines("not empty", "restore", file, "--nats-url", url)

	back := prepare(t, modeltest.New(orders), "")
	back.does("restore", shared.backUp())
	back.restart()
	back.does("resume", "--all")
	want(t, "events", back.events("kept", ""), old.events("kept", ""))
	contains(t, back.ok("builds.artifact", in{"repo": repo, "slug": "b", "kind": "log", "grep": "the end"}).Raw, "the end")
	for _, id := range back.ok("sessions.list", in{}).Get("sessions.#.id").Array() {
		want(t, "the first event", back.events(id.Str, "")[0].Get("type"), "session.created")
	}

	whole, _ := os.ReadFile(file)
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 1
	empty := prepare(t, modeltest.New(orders), "")
	for words, data := range map[string][]byte{"is truncated": whole[:len(whole)-9], "altered": flipped, "not a backup": nil,
		"newer format": bytes.Replace(whole, []byte(`"format":1`), []byte(`"format":2`), 1)} {
		want(t, "write", os.WriteFile(file, data, 0o600), nil)
		empty.declines(file+": it ", "restore", file)
		empty.declines(words, "restore", file)
	}
	if _, err := os.Stat(empty.DataDir()); err == nil {
		t.Error("a refused file left a data directory")
	}
	empty.Env = append(empty.Env, "ORCHESTRATOR_URL="+old.URL, "ORCHESTRATOR_TOKEN="+strings.TrimPrefix(old.token("op", "operator")[1], "Bearer "))
	empty.declines("admin", "backup", "refused.backup")
}

func TestARestoreHoldsOldNotificationsAndSendsNewOnes(t *testing.T) {
	const config = "[[notify]]\nurl_env = \"HOOK\""
	failing := func(_ context.Context, r modeltest.Request) modeltest.Reply {
		return modeltest.Fail(401, `{"error":{"message":"`+r.LastUser()+`"}}`)
	}
	old := start(t, failing, config) // with no URL, so nothing is sent
	old.tell("one", "old news")
	file := old.backUp()
	old.Kill()

	// The streams are gone, and the tally of what they had is left.
	w := prepare(t, modeltest.New(failing), config)
	old.restart()
	old.tell("one", "after the backup")
	for range 10 {
		old.ok("notes.write", in{"repo": repo, "document": rand.Text()})
	}
	old.Kill()
	must(t, os.CopyFS(filepath.Join(w.DataDir(), "store"), os.DirFS(filepath.Join(old.DataDir(), "store"))))
	must(t, os.RemoveAll(filepath.Join(w.DataDir(), "store", "jetstream")))

	hook := w.channel("HOOK")
	w.does("restore", file)
	w.restart()
	w.tell("two", "fresh news")
	hook.next("", "fresh news")
	w.restart()
	w.does("resume", "notifications")
	hook.next("fresh news", "old news")
	w.tell("three", "later news")
	hook.next("fresh news", "later news")
}

func TestAWakeThatABackupHadNotDeliveredWaits(t *testing.T) {
	old := start(t, once(say("Seen.")), "")
	old.ok("sessions.create", in{"repo": repo, "id": "s", "wake": []string{"custom.*"}})
	old.report("b", "custom.alarm", in{})
	old.settled("s")

	// The backup as it would have been just after the report.
	into := surely(eventlog.NewImport(t.Context(), logtest.Connect(t, logtest.Server(t).ClientURL()), 1))
	var end uint64
	surely(backup.Read(bytes.NewReader(surely(os.ReadFile(old.backUp()))), func(_, _ uint64) {}, func(m eventlog.Message) error {
		if end != 0 && m.Pos > end {
			return nil
		} else if bytes.Contains(m.Data, []byte("custom.alarm")) {
			end = m.Pos
		}
		return into.Add(t.Context(), m)
	}))
	must(t, into.End(t.Context(), end))
	var early bytes.Buffer
	must(t, backup.Write(t.Context(), into.Log, backup.Header{TakenAt: time.Now()}, &early))
	file := filepath.Join(t.TempDir(), "early.backup")
	must(t, os.WriteFile(file, early.Bytes(), 0o600))

	w := prepare(t, modeltest.New(once(say("Seen."))), "")
	w.does("restore", file)
	w.restart()
	w.await("s", "wake.queued")
	want(t, "held", w.ok("holds.list", in{}).Get("sessions"), `["s"]`)
	want(t, "requests", w.model.Count(), 0)
	want(t, "resumed", w.ok("sessions.resume", in{"session": "s", "waitSeconds": 60}).Get("text"), "Seen.")
	w.report("b2", "custom.alarm", in{})
	want(t, "wakes", w.wakes("s"), "[b b2]")
	want(t, "requests, with a new wake", w.model.Count(), 2)
}
