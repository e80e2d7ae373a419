package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"orchestrator/internal/logtest"
)

func TestAnyDaemonTakesAnyRequest(t *testing.T) {
	t.Parallel()
	f := prepareFleet(t, 3, logtest.Cluster(t), triage, standing)
	f.start()
	a, b, c := f.daemons[0], f.daemons[1], f.daemons[2]
	want(t, "daemons", a.ok("cluster.status", in{}).Get("[replicas,daemons.#]"), "[3,3]")

	b.ok("builds.report", failure)
	approval := c.settled("oncall").Get("pendingApprovals.0.id").Str
	want(t, "listed", a.ok("approvals.list", in{}).Get("approvals.0.id"), approval)
	want(t, "status", a.answer(approval, "approve").Get("status"), "idle")
	b.fails(409, "approve", "approvals.answer", in{"id": approval, "decision": "deny"})
	for _, w := range f.daemons {
		w.checkStory()
	}

	// What one daemon has acknowledged, the next request sees at any other.
	for i := range 9 {
		here, there, name := f.daemons[i%3], f.daemons[(i+1)%3], fmt.Sprint("ci", i)
		token := here.token(name, "operator")
		written := there.ok("notes.write", in{"repo": repo, "document": name}, append(token, "Idempotency-Key", "k")...)
		want(t, "notes", here.notes().Get("document"), name)
		want(t, "repeat", here.ok("notes.write", in{"repo": repo, "document": name}, append(token, "Idempotency-Key", "k")...), written)
		here.ok("tokens.revoke", in{"name": name})
		there.fails(401, "", "notes.read", in{"repo": repo}, token...)
	}
}

func TestATurnGoesOnElsewhere(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			g := newGate()
			f := startFleet(t, 2, g.before(once(call("tickets_create", `{"title":"Once"}`))), "")
			owner, others := f.owner("s")
			other := others[0]
			other.send("file it")
			<-g.arrived
			owner.Signal(signal)
			<-g.arrived
			close(g.open)
			want(t, "answer", other.settled("s").Get("text"), "Done.")

			if signal == syscall.SIGSTOP { // it thaws with a reply from the model, and a turn that is no longer its own
				owner.Signal(syscall.SIGCONT)
				f.shared(2)
				want(t, "the thawed daemon's answer", owner.settled("s").Get("text"), "Done.")
			}
			want(t, "tickets", other.ok("tickets.list", in{"repo": repo}).Get("tickets.#"), 1)
			want(t, "results", other.results(), "ok")
			want(t, "takeovers", len(other.events("s", "turn.resumed")), 1)
		})
	}
}

func TestCancelReachesTheDaemonThatRunsTheTurn(t *testing.T) {
	g := newGate()
	f := startFleet(t, 2, g.before(once(say("Hello."))), "")
	_, others := f.owner("s")
	others[0].send("first")
	<-g.arrived
	want(t, "status", others[0].ok("sessions.cancel", in{"session": "s"}).Get("status"), "idle")
	// The next turn starts only once the first one's worker has let go of the model.
	others[0].send("second")
	want(t, "next request", (<-g.arrived).LastUser(), "second")
	close(g.open)
	want(t, "answer", others[0].settled("s").Get("text"), "Hello.")
}

func TestWakesAndTimersOutliveTheLead(t *testing.T) {
	f := startFleet(t, 2, triage, "[orchestrator]\napproval_timeout = \"1s\"\n"+standing)
	lead, others := f.lead()
	lead.Kill()
	w := others[0]
	w.ok("builds.report", failure)
	want(t, "decision", w.await("oncall", "approval.answered").Get("payload.decision"), "expired")
	want(t, "wakes", len(w.events("oncall", "wake.queued")), 1)
}

func TestTheDailyBudgetIsOneForAllDaemons(t *testing.T) {
	f := startFleet(t, 2, once(say("Hello.")), "[orchestrator]\nmax_tokens_per_day = 1\n")
	owner, others := f.owner("s")
	want(t, "first", owner.post("hi").Get("status"), "idle")
	roster := f.shared(2)
	for i := 0; ; i++ {
		id := fmt.Sprint("s", i)
		if roster[others[0].ok("cluster.status", in{}).Get("self").Str].Partitions.Has(id) {
			second := others[0].ok("sessions.post", in{"session": id, "repo": repo, "text": "hi", "waitSeconds": 60})
			want(t, "second", second.Get("status"), "suspended")
			break
		}
	}
	want(t, "model requests", f.model.Count(), 1)
}

func TestACopiedDataDirectoryIsRefused(t *testing.T) {
	f := startFleet(t, 1, once(say("Hello.")), "")
	first, twin := f.daemons[0], prepare(t, f.model, "")
	twin.Args = first.Args
	name, err := os.ReadFile(filepath.Join(first.DataDir(), "daemon.name"))
	if err == nil {
		_ = os.Mkdir(twin.DataDir(), 0o700) // the write says if it failed
		err = os.WriteFile(filepath.Join(twin.DataDir(), "daemon.name"), name, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	contains(t, fmt.Sprint(twin.Start()), "is running already", "start with an empty one")
	want(t, "answer", first.post("hi").Get("text"), "Hello.")
}
