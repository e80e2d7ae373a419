package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
	"orchestrator/internal/modeltest"
)

const (
	splitting = "[[repos]]\nurl = \"" + repo + "\"\nsession = \"oncall\"\n"
	standing  = splitting + "split = false\n"
)

func triage(_ context.Context, r modeltest.Request) modeltest.Reply {
	switch results := r.Results(); len(results) {
	case 0:
		return call("builds.artifact", `{"slug":"b1","kind":"log"}`)
	case 1:
		if !strings.Contains(results[0], "FAIL: TestParse") {
			return say("I could not read the log.")
		}
		// With no cause, nothing but the call's key keeps this from being filed twice.
		return call("tickets.create", `{"title":"TestParse fails","body":"See build b1."}`)
	case 2:
		return call("builds.control", `{"slug":"b1","action":"abort"}`)
	}
	return say("Filed and aborted.")
}

var failure = in{"repo": repo, "slug": "b1", "type": "phase.failed", "payload": in{"phase": "test", "error": "exit 1"},
	"artifacts": in{"log": "ok\n--- FAIL: TestParse\n"}}

func (w *world) checkStory() {
	w.t.Helper()
	session := w.settled("oncall")
	want(w.t, "session", session.Get("[status,text]"), `["idle","Filed and aborted."]`)
	want(w.t, "tickets", w.ok("tickets.list", in{"repo": repo}).Get("tickets.#"), 1)
	want(w.t, "build events", w.ok("builds.events", in{"repo": repo, "slug": "b1"}).Get("events.#.type"), `["phase.failed","build.abort-requested"]`)
	for kind, count := range map[string]int{"wake.queued": 1, "turn.started": 1, "approval.requested": 1, "approval.answered": 1, "tool.completed": 3, "turn.completed": 1} {
		want(w.t, kind, len(w.events("oncall", kind)), count)
	}
	for _, e := range w.events("oncall", "tool.completed") {
		want(w.t, e.Raw, e.Get("payload.ok"), true)
	}
}

func TestTheStory(t *testing.T) {
	for _, api := range []string{"chat", "responses"} {
		t.Run(api, func(t *testing.T) {
			w := start(t, triage, "api = \""+api+"\"\n"+standing)
			w.ok("builds.report", failure)
			held := w.settled("oncall").Get("pendingApprovals.0")
			want(t, "held call", held.Get("[tool,input.action]"), `["builds.control","abort"]`)
			token := w.Token
			w.restart()
			want(t, "admin token", w.Token, token)
			if out, err := w.Command("approve", held.Get("id").Str).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			w.checkStory()
			want(t, "model requests", w.model.Count(), 4)
			abort := w.ok("builds.events", in{"repo": repo, "slug": "b1"}).Get("events.1.actor")
			want(t, "the abort's actor", abort, `{"kind":"agent","id":"orchestrator","via":"oncall"}`)
		})
	}
}

// The proxy lets one commit reach the store and kills the daemon before it
// hears so. Each run picks the next commit, until one has no commit left to pick.
func TestTheStorySurvivesAKillAtEveryCommit(t *testing.T) {
	t.Parallel()
	commits := 0
	for killed := true; killed && !t.Failed(); commits++ {
		t.Run(fmt.Sprint("commit ", commits+1), func(t *testing.T) { killed = storyKilledAt(t, int64(commits+1)) })
	}
	if commits < 12 {
		t.Errorf("the story had only %d commits", commits)
	}
}

func storyKilledAt(t *testing.T, fatal int64) (killed bool) {
	var seen, pid atomic.Int64
	store, launched := logtest.Server(t), make(chan struct{})
	url := logtest.Proxy(t, store.Addr().String(), func(subject string) logtest.Fate {
		if !strings.HasPrefix(subject, "log.") && !strings.HasPrefix(subject, "blob.") || seen.Add(1) != fatal {
			return logtest.Pass
		}
		<-launched
		_ = syscall.Kill(int(pid.Load()), syscall.SIGKILL)
		return logtest.LoseReply
	})
	w := prepare(t, modeltest.New(triage), standing)
	w.Args = []string{"--nats-url", url}
	if err := w.Launch(); err != nil {
		t.Fatal(err)
	}
	pid.Store(int64(w.PID()))
	close(launched)

	// Clients do what real ones would: send again, with the same key, if they get no answer.
	var approval string
	for _, step := range []func() error{
		w.Ready,
		func() error {
			_, err := w.Call(t.Context(), "builds.report", failure, "Idempotency-Key", "report")
			return err
		},
		func() error {
			_, err := w.Call(t.Context(), "sessions.events", in{"session": "oncall", "cursor": 2, "waitSeconds": 60})
			return err
		},
		func() error {
			session, err := w.Call(t.Context(), "sessions.get", in{"session": "oncall", "waitSeconds": 60})
			approval = session.Get("pendingApprovals.0.id").Str
			return err
		},
		func() error {
			_, err := w.Call(t.Context(), "approvals.answer", in{"id": approval, "decision": "approve", "waitSeconds": 60}, "Idempotency-Key", "answer")
			return err
		},
	} {
		err := step()
		if err != nil && !killed && seen.Load() >= fatal {
			killed = true
			w.restart()
			err = step()
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if !killed && seen.Swap(fatal) >= fatal { // it died after its last reply
		killed = true
		w.restart()
	}
	w.checkStory()
	if n := w.model.Count(); n > 5 {
		t.Errorf("%d model requests: a finished step was lost", n)
	}
	return killed
}

func TestKillsDuringReplayLeaveNoConsumers(t *testing.T) {
	t.Parallel()
	store, g := logtest.Server(t), newGate()
	w := prepare(t, modeltest.New(g.before(once(say("Hello.")))), "")
	reading := make(chan struct{}, 1)
	w.Args = []string{"--nats-url", logtest.Proxy(t, store.Addr().String(), func(subject string) logtest.Fate {
		if strings.Contains(subject, "CONSUMER.MSG.NEXT") {
			select {
			case reading <- struct{}{}:
			default:
			}
		}
		return logtest.Pass
	})}
	w.restart()
	w.send("hi")
	for range 20 {
		w.Kill()
		if err := w.Launch(); err != nil {
			t.Fatal(err)
		}
		<-reading
	}
	w.restart()
	close(g.open)
	want(t, "answer", w.settled("s").Get("text"), "Hello.")
	js, _ := jetstream.New(logtest.Connect(t, store.ClientURL()))
	stream, err := js.Stream(t.Context(), eventlog.LogStream)
	if err != nil {
		t.Fatal(err)
	}
	want(t, "consumers", stream.CachedInfo().State.Consumers, 0)
}
