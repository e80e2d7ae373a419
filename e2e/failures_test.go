package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"orchestrator/internal/logtest"
	"orchestrator/internal/modeltest"
)

var filing = once(call("tickets.create", `{"title":"It fails","cause":"the model's own words"}`))

func failureOf(slug, test, commit, branch string) in {
	return in{"repo": repo, "slug": slug, "type": "phase.failed", "commit": commit, "branch": branch,
		"payload": in{"phase": "test", "error": "exit 1", "cause": test}}
}

func (w *world) cause(key string) gjson.Result {
	w.t.Helper()
	return w.ok("failures.get", in{"repo": repo, "cause": key})
}

// failOn reports a failure, and returns the cause's child once it has stopped running.
func (w *world) failOn(branch, slug, key string) gjson.Result {
	w.t.Helper()
	w.ok("builds.report", failureOf(slug, key, "c-"+slug, branch))
	return w.childOf(key)
}

func (w *world) childOf(key string) gjson.Result {
	w.t.Helper()
	w.caughtUp()
	return w.settled(w.cause(key).Get("session").Str)
}

// caughtUp returns when all stored events have been delivered, which setting globs waits for.
func (w *world) caughtUp() {
	w.t.Helper()
	w.ok("sessions.wake", in{"session": "oncall", "globs": w.ok("sessions.get", in{"session": "oncall"}).Get("wake").Value()})
}

func (w *world) occurrences() gjson.Result {
	w.t.Helper()
	return w.ok("tickets.list", in{"repo": repo, "state": "all"}).Get("tickets.#.occurrenceCount")
}

func TestRepeatedFailuresCostOneTriageEach(t *testing.T) {
	g := newGate()
	w := start(t, g.before(filing), splitting)
	for i := range 60 {
		if i == 50 {
			close(g.open)
			w.childOf("Test0")
			w.childOf("Test1")
			w.restart()
		}
		w.ok("builds.report", failureOf(fmt.Sprint("b", i), fmt.Sprint("Test", i%2), fmt.Sprint("c", i), "main"))
	}
	w.report("cancelled", "build.aborted", in{})
	w.ok("builds.report", failureOf("cancelled", "killed", "c", "main"))
	child := w.childOf("Test1")
	want(t, "child", child.Get("[parent,title,operator,wake.#]"), `["oncall","Test1","orchestrator",0]`)
	want(t, "occurrences", w.occurrences(), "[30,30]")
	want(t, "model calls", w.model.Count(), 4)
	want(t, "the parent's wakes", w.wakes("oncall"), "[]")
	want(t, "the cancelled run", w.cause("killed").Get("[count,session]"), "[1]")
	ticket := w.ok("tickets.get", in{"repo": repo, "id": w.cause("Test1").Get("ticket").Str})
	want(t, "ticket", ticket.Get("ticket.[cause,occurrences.19.build]"), `["Test1","b59"]`)
	out, err := w.Command("failures", "Test1", "--repo", repo).CombinedOutput()
	want(t, "the command's error", err, nil)
	contains(t, string(out), "default branch", "c59", child.Get("id").Str)
}

func TestARecurrenceWakesOnlyWithNews(t *testing.T) {
	w := start(t, filing, splitting)
	first := w.failOn("topic", "b1", "X").Get("id").Str
	w.failOn("topic", "b2", "X")
	w.failOn("main", "b3", "X")
	w.failOn("main", "b4", "X")
	want(t, "occurrences", w.occurrences(), "[4]")
	contains(t, string(w.lastRequest().Body), "reached the default branch", "give sandbox.reset")
	w.ok("tickets.move", in{"repo": repo, "id": "T-1", "state": "done"})
	w.failOn("main", "b5", "X")
	w.ok("sessions.archive", in{"session": first})
	w.failOn("main", "b6", "X")
	want(t, "wakes", w.wakes(first), "[b1 b3 b5]")
	w.ok("tickets.move", in{"repo": repo, "id": "T-2", "state": "done"})
	want(t, "the successor's wakes", w.wakes(w.failOn("main", "b7", "X").Get("id").Str), "[b7]")
	want(t, "occurrences", w.occurrences(), "[1,2,4]")

	calls := w.model.Count()
	w.ok("tickets.create", in{"repo": repo, "title": "Known", "cause": "Y"})
	w.ok("builds.report", failureOf("b8", "Y", "c", "topic"))
	w.caughtUp()
	want(t, "a person's ticket", w.occurrences(), "[2,1,2,4]")
	want(t, "model calls", w.model.Count(), calls)
}

func TestAChildWithNoTicketIsWokenAgainOnlyIfItsTurnFailed(t *testing.T) {
	w := start(t, modeltest.Sequence(modeltest.Fail(401, `{"error":{"message":"no"}}`), say("Nothing to file.")), splitting)
	w.failOn("main", "b1", "X")
	w.failOn("main", "b2", "X")
	want(t, "wakes", w.wakes(w.failOn("main", "b3", "X").Get("id").Str), "[b1 b2]")
}

func TestAChildTakesItsEscalationsAndItsEchoesWakeNobody(t *testing.T) {
	w := start(t, func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		if strings.Contains(r.LastUser(), "phase.failed on") {
			return once(call("builds.control", `{"slug":"b1","action":"pause"}`))(ctx, r)
		}
		return say("Seen.")
	}, "[orchestrator]\nwake = [\"*\"]\n"+splitting)
	child := w.failOn("main", "b1", "X").Get("id").Str
	w.report("b1", "escalation.raised", in{"question": "Retry?"})
	w.report("b2", "escalation.raised", in{"question": "Which?"})
	w.restart()
	w.caughtUp()
	want(t, "the child's wakes", w.wakes(child), "[b1 b1]")
	want(t, "the parent's wakes", w.wakes("oncall"), "[b2]")
	want(t, "the echo", w.ok("builds.events", in{"repo": repo, "slug": "b1"}).Get("events.1.actor.via"), child)
}

func TestTheDefaultBranchGoesFirstAndASuspendedChildHoldsNoPlace(t *testing.T) {
	g := newGate()
	w := start(t, g.before(once(call("tickets.create", `{"title":"x","state":"ready"}`))), "[orchestrator]\nmax_wake_turns_per_hour = 9\n"+splitting)
	for i := range 9 {
		w.ok("builds.report", failureOf(fmt.Sprint("b", i), fmt.Sprint("T", i), "c", "topic"))
	}
	w.ok("builds.report", failureOf("urgent", "Break", "c", "main"))
	w.caughtUp()
	want(t, "waiting", w.ok("failures.list", in{"repo": repo}).Get("failures.#(waiting==true)#.cause"), `["Break","T8"]`)
	w.restart()
	close(g.open)
	for !strings.Contains(string((<-g.arrived).Body), "on build urgent") {
	}
	w.ok("builds.report", failureOf("again", "Break", "c", "main"))
	held := w.childOf("Break").Get("pendingApprovals.0")
	want(t, "the previewed cause", held.Get(`preview.details.#(name=="Cause").value`), "Break")
	w.ok("approvals.answer", in{"id": held.Get("id").Str, "decision": "approve", "input": in{"title": "Edited"}, "waitSeconds": 60})
	want(t, "occurrences", w.occurrences(), "[2]")
	want(t, "held by the budget", w.cause("T8").Get("waitingUntil").Exists(), true)
}

func TestTheDefaultBranchHasAnHourlyAllowanceOfItsOwn(t *testing.T) {
	w := start(t, once(say("Seen.")), "[orchestrator]\nmax_wake_turns_per_hour = 2\n"+splitting)
	for _, branch := range []string{"topic", "main"} {
		for i := range 3 {
			key := fmt.Sprint(branch, i)
			w.ok("builds.report", failureOf(key, key, "c", branch))
		}
	}
	w.caughtUp()
	w.restart()
	want(t, "waiting", w.ok("failures.list", in{"repo": repo}).Get("failures.#(waiting==true)#.cause"), `["main2","topic2"]`)
}

// twoCommits makes a repository on the branch trunk whose file "version" says 1 and then 2, and returns the first commit.
func twoCommits(t *testing.T) (dir, first string) {
	t.Helper()
	git := exec.Command("sh", "-ec", `git init -qb trunk; for v in 1 2; do echo $v >version; git add .; git -c user.name=t -c user.email=t@example.com commit -qm $v; done; git rev-parse HEAD~1`)
	git.Dir = t.TempDir()
	out, err := git.Output()
	if err != nil {
		t.Fatal(err)
	}
	return git.Dir, strings.TrimSpace(string(out))
}

func TestALocalRepositorysDefaultBranchNeedsNoSetting(t *testing.T) {
	dir, _ := twoCommits(t)
	w := start(t, once(say("Seen.")), splitting+fmt.Sprintf("path = %q\n", dir))
	for branch, isDefault := range map[string]bool{"trunk": true, "refs/heads/trunk": true, "topic": false, "": false} {
		key := fmt.Sprintf("X%d%t", len(branch), isDefault)
		w.failOn(branch, key, key)
		want(t, "the default mark of "+branch, w.cause(key).Get("defaultBranch").Bool(), isDefault)
	}
}

func TestOnlyAPassOfTheSameCommandMarksAFlake(t *testing.T) {
	w := start(t, once(say("Seen.")), splitting)
	run := func(slug, command, end string) bool {
		w.ok("builds.report", in{"repo": repo, "slug": slug, "type": "build.created", "commit": "c", "payload": in{"command": command}})
		w.report(slug, end, in{"phase": "build", "cause": "X"})
		w.caughtUp()
		return w.cause("X").Get("flaky").Bool()
	}
	run("a", "make test", "phase.failed")
	want(t, "after another command", run("b", "make lint", "phase.completed"), false)
	want(t, "after the same command", run("c", "make test", "phase.completed"), true)
}

func TestCausesComeFromThePhasesOwnArtifactsAndFlakesAreMarked(t *testing.T) {
	w := start(t, once(say("Seen.")), "")
	send := func(slug, kind, commit string, payload, artifacts in) {
		w.ok("builds.report", in{"repo": repo, "slug": slug, "type": kind, "commit": commit, "payload": payload, "artifacts": artifacts})
	}
	log := func(test string) in { return in{"log": "--- FAIL: " + test + " (0.00s)\nFAIL\n"} }
	phase := in{"phase": "test"}
	send("a", "phase.completed", "c1", phase, in{})
	send("b", "tests.reported", "c1", in{}, in{"report": `<testsuite><testcase name="TestEarly"><failure/></testcase></testsuite>`})
	send("b", "phase.failed", "c1", phase, log("TestOther"))
	send("b", "phase.failed", "c2", phase, log("TestLate"))
	send("c", "build.completed", "c2", in{"outcome": "succeeded"}, in{})
	send("d", "phase.failed", "c3", phase, log("TestBroken"))
	send("e", "phase.completed", "c3", in{"phase": "docs"}, in{})
	send("e", "build.completed", "c3", in{"outcome": "succeeded"}, in{})
	w.restart()
	found := w.ok("failures.list", in{"repo": repo})
	want(t, "counts and flakes", found.Get("failures.#.[count,flaky]"), "[[1,false],[1,true],[1,true]]")
	for i, test := range []string{"TestBroken", "TestLate", "TestEarly"} {
		contains(t, found.Get(fmt.Sprintf("failures.%d.cause", i)).Str, test)
	}
}

func TestASplitSurvivesAKillAtEveryCommit(t *testing.T) {
	t.Parallel()
	commits := 0
	for killed := true; killed && !t.Failed(); commits++ {
		t.Run(fmt.Sprint("commit ", commits+1), func(t *testing.T) { killed = splitKilledAt(t, int64(commits+1)) })
	}
	if commits < 10 {
		t.Errorf("the split had only %d commits", commits)
	}
}

func splitKilledAt(t *testing.T, fatal int64) (killed bool) {
	var seen, pid atomic.Int64
	w := prepare(t, modeltest.New(filing), splitting)
	w.Args = []string{"--nats-url", logtest.Proxy(t, logtest.Server(t).Addr().String(), func(subject string) logtest.Fate {
		if pid.Load() == 0 || !strings.HasPrefix(subject, "log.") || seen.Add(1) != fatal {
			return logtest.Pass
		}
		_ = syscall.Kill(int(pid.Load()), syscall.SIGKILL)
		return logtest.LoseReply
	})}
	w.restart()
	pid.Store(int64(w.PID()))
	try := func(op string, input in, headers ...string) gjson.Result {
		result, err := w.Call(t.Context(), op, input, headers...)
		if err == nil {
			return result
		}
		killed = true
		w.restart()
		w.caughtUp()
		return w.ok(op, input, headers...)
	}
	for _, slug := range []string{"b1", "b2"} {
		try("builds.report", failureOf(slug, "X", slug, "main"), "Idempotency-Key", slug)
		try("sessions.get", in{"session": try("failures.get", in{"repo": repo, "cause": "X"}).Get("session").Str, "waitSeconds": 60})
	}
	if !killed && seen.Swap(fatal) >= fatal {
		killed = true
		w.restart()
	}
	want(t, "wakes", w.wakes(w.childOf("X").Get("id").Str), "[b1]")
	want(t, "count", w.cause("X").Get("count"), 2)
	want(t, "occurrences", w.occurrences(), "[2]")
	want(t, "sessions", w.ok("sessions.list", in{}).Get("sessions.#"), 2)
	want(t, "the parent's wakes", w.wakes("oncall"), "[]")
	return killed
}
