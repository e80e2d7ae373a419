package e2e

import (
	"fmt"
	"os/exec"
	"testing"

	"orchestrator/internal/modeltest"
)

func (w *world) wakes(session string) (builds []string) {
	w.t.Helper()
	w.settled(session)
	for _, e := range w.events(session, "wake.queued") {
		builds = append(builds, e.Get("payload.build").Str)
	}
	return builds
}

func TestWakesReachOnlyTheSessionsThatAskedInTime(t *testing.T) {
	w := start(t, once(say("Seen.")), "")
	w.report("early", "phase.failed", in{})
	w.ok("sessions.create", in{"repo": repo, "id": "s", "wake": []string{"phase.f?iled", "custom.*"}})
	w.ok("sessions.create", in{"repo": repo + "2", "id": "elsewhere", "wake": []string{"*"}})
	w.report("b1", "phase.started", in{"phase": "test"})
	w.report("b1", "phase.failed", in{"phase": "test", "error": "exit 1"})
	w.report("b1", "build.completed", in{"outcome": "failed"})
	w.report("b2", "custom.alarm", in{})
	w.ok("sessions.wake", in{"session": "s", "globs": []string{"build.completed"}})
	w.report("b3", "phase.failed", in{})
	w.restart()
	w.report("b4", "build.completed", in{})
	want(t, "wakes", w.wakes("s"), "[b1 b2 b4]")
	want(t, "wakes elsewhere", w.wakes("elsewhere"), "[]")
	want(t, "the build as it was", w.await("s", "wake.queued").Get("payload.[event.type,buildState.status]"), `["phase.failed","running"]`)
	want(t, "trigger", w.await("s", "turn.started").Get("payload.trigger.kind"), "wake")
}

func TestWakesCoalesceWhileASessionIsBusy(t *testing.T) {
	g := newGate()
	w := start(t, g.before(once(say("Seen."))), standing)
	w.report("b0", "phase.failed", in{})
	<-g.arrived
	for i := 1; i <= 5; i++ {
		w.report(fmt.Sprint("b", i), "phase.failed", in{})
	}
	close(g.open)
	want(t, "wakes", w.wakes("oncall"), "[b0 b1 b2 b3 b4 b5]")
	want(t, "turns", len(w.events("oncall", "turn.started")), 2)
	contains(t, string(w.lastRequest().Body), "on build b1", "on build b5")
}

func TestASessionsOwnActionsDoNotWakeIt(t *testing.T) {
	w := start(t, once(call("builds.control", `{"slug":"b1","action":"pause"}`)), "")
	w.ok("sessions.create", in{"repo": repo, "id": "s", "wake": []string{"*"}})
	w.report("b1", "phase.started", in{})
	w.settled("s")
	w.report("b2", "phase.started", in{})
	want(t, "wakes", w.wakes("s"), "[b1 b2]")
}

func TestWakeTurnsAreLimitedAndAMessageGoesOn(t *testing.T) {
	w := start(t, once(say("Seen.")), "[orchestrator]\nmax_wake_turns_per_hour = 2\n"+standing)
	for i := range 6 {
		w.report(fmt.Sprint("b", i), "phase.failed", in{})
		w.settled("oncall")
	}
	w.restart()
	want(t, "stop", w.settled("oncall").Get("suspension.limit"), "max_wake_turns_per_hour")
	want(t, "requests", w.model.Count(), 2)
	w.ok("sessions.post", in{"session": "oncall", "text": "what is new?", "waitSeconds": 60})
	contains(t, string(w.lastRequest().Body), "on build b2", "on build b5", "what is new?")
}

func TestACheckoutGetsAStandingSession(t *testing.T) {
	t.Parallel()
	w := prepare(t, modeltest.New(once(say("Seen."))), "")
	for _, args := range [][]string{{"init", "-q"}, {"remote", "add", "origin", "git@github.com:Acme/Widgets.git"}} {
		if out, err := exec.Command("git", append([]string{"-C", w.Dir}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	w.restart()
	want(t, "session", w.settled("oncall").Get("[repo,operator,wake.#]"), `["`+repo+`","orchestrator",6]`)
	w.ok("sessions.wake", in{"session": "oncall", "globs": []string{"mine"}})
	w.restart()
	want(t, "an operator's globs", w.settled("oncall").Get("wake"), `["mine"]`)
	w.configure("[orchestrator]\nwake = [\"new\"]")
	w.restart()
	want(t, "the config's new globs", w.settled("oncall").Get("wake"), `["new"]`)
	w.ok("sessions.archive", in{"session": "oncall"})
	w.restart()
	want(t, "its successor's globs", w.settled("oncall-2").Get("wake"), `["new"]`)
}
