package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"orchestrator/internal/githubtest"
	"orchestrator/internal/modeltest"
)

const rerunPath = "/rerun-failed-jobs"

// mirrorRun tells the daemon of a run as it stands, and returns a reference to its build once that has caught up.
func (w *hubWorld) mirrorRun(id int64) in {
	w.t.Helper()
	run := w.widgets.Run(id)
	action, status := "completed", "done"
	if run.Status != action {
		action, status = "in_progress", "running"
	} else if run.Conclusion == "cancelled" {
		status = "aborted"
	}
	w.deliver(w.widgets.RunEvent(action, id))
	ref := in{"repo": repo, "slug": fmt.Sprint("gh-", id)}
	for range 20_000 { // nothing can be subscribed to before there is a build
		if r, _ := w.Do(w.t.Context(), "builds.get", ref); r.Result.Get("status").Str == status && r.Result.Get("external.attempt").Int() == int64(run.Attempt) {
			return ref
		}
	}
	w.t.Fatalf("run %d was not recorded as %s", id, status)
	return nil
}

func withField(ref in, name, value string) in {
	return in{"repo": ref["repo"], "slug": ref["slug"], name: value}
}

func TestACommitIsRerunAtMostTwiceAndRefusalsDoNotCount(t *testing.T) {
	w := startHub(t, once(say("Done.")), "", "")
	id := w.widgets.AddRun(githubtest.Run{Status: "in_progress"}).ID
	ref := w.mirrorRun(id)
	w.fails(422, "still running", "builds.rerun", ref)
	w.widgets.Finish(id, "failure")
	w.mirrorRun(id)
	w.hub.Fail(githubtest.Failure{Method: "POST", Path: rerunPath, Status: 403, Message: "This workflow is already running"})
	w.fails(422, "already running", "builds.rerun", ref, "Idempotency-Key", "first")
	contains(t, w.ok("builds.rerun", ref, "Orch-Dry-Run", "true").Raw, "1 of at most 2")
	want(t, "attempt after refusals and a dry run", w.widgets.Run(id).Attempt, 1)

	for range 2 {
		want(t, "attempt", w.ok("builds.rerun", ref, "Idempotency-Key", "first").Get("attempt").Int(), int64(2))
		w.widgets.Finish(id, "failure")
	}
	w.mirrorRun(id)
	w.hub.Fail(githubtest.Failure{Method: "POST", Path: rerunPath, Status: 502, Applied: true})
	want(t, "attempt after a lost answer", w.ok("builds.rerun", ref).Get("attempt").Int(), int64(3))
	run := w.widgets.Finish(id, "failure")
	w.restart()
	w.fails(422, "twice", "builds.rerun", w.mirrorRun(id))
	w.fails(422, "twice", "builds.rerun", w.mirrorRun(w.widgets.AddRun(githubtest.Run{Workflow: "Lint", SHA: run.SHA}).ID))
	want(t, "requests", w.hub.Count("POST", rerunPath), 3)

	w.report("other", "phase.failed", in{})
	other := in{"repo": repo, "slug": "other"}
	w.fails(422, "builds.rerun is for GitHub", "builds.rerun", other)
	w.fails(422, "builds.comment needs", "builds.comment", withField(other, "body", "Hello"))
}

func TestARerunAndACommentHappenOnceThoughTheDaemonDiesBeforeEachAnswer(t *testing.T) {
	w := startHub(t, func(_ context.Context, r modeltest.Request) modeltest.Reply {
		switch slug := strings.Fields(r.LastUser()); len(r.Results()) {
		case 0:
			return call("builds_rerun", fmt.Sprintf(`{"slug":%q}`, slug[len(slug)-1]))
		case 1:
			return call("builds_comment", fmt.Sprintf(`{"slug":%q,"body":"Flaky."}`, slug[len(slug)-1]))
		}
		return say("Done.")
	}, "", "")
	pull := w.widgets.AddPull(githubtest.Pull{Head: "fix"}).Number
	id := w.widgets.AddRun(githubtest.Run{Branch: "fix", Event: "pull_request", Pulls: []int{pull}}).ID
	ref := w.mirrorRun(id)
	applied, killed := make(chan struct{}), make(chan struct{})
	w.hub.AfterWrite(func(githubtest.Request) {
		select {
		case applied <- struct{}{}:
			<-killed
		case <-t.Context().Done():
		}
	})
	session := w.send(fmt.Sprint("Look at ", ref["slug"])).Get("session").Str
	for i := range 2 {
		<-applied
		w.Kill()
		if killed <- struct{}{}; i == 0 {
			w.widgets.Finish(id, "failure") // so that GitHub would take a second request
		}
		w.restart()
	}
	w.await(session, "turn.completed")
	for _, e := range w.events(session, "tool.completed") {
		want(t, e.Raw, strings.Contains(e.Raw, `"ok":true`), true)
	}
	want(t, "reruns", w.hub.Count("POST", rerunPath), 1)
	want(t, "comments", len(w.widgets.Comments(pull)), 1)
	want(t, "notes on the build", strings.Count(w.ok("builds.events", ref).Raw, "build.rerun-requested"), 1)
}

func TestOurOneCommentIsUpdatedInPlaceOnAnyFace(t *testing.T) {
	w := startHub(t, once(say("Done.")), "", "")
	w.hub.SetPageCap(1)
	pull := w.widgets.AddPull(githubtest.Pull{Head: "fix"}).Number
	const marker = "<!-- orchestrator:comment -->"
	w.widgets.AddComment(pull, githubtest.Someone, marker+" mine")
	w.widgets.AddComment(pull, githubtest.Login, "By hand, quoting "+marker)
	ref := w.mirrorRun(w.widgets.AddRun(githubtest.Run{Branch: "fix", Event: "pull_request", Pulls: []int{pull}}).ID)
	first := w.ok("builds.comment", withField(ref, "body", "One"), "Idempotency-Key", "one")
	out, err := w.Command("call", "builds.comment", fmt.Sprintf(`{"repo":%q,"slug":%q,"body":"Two @acme/all &#64;dev %s\n/deploy"}`, repo, ref["slug"], marker)).Output()
	want(t, "the command's error", err, nil)
	want(t, "id", gjson.GetBytes(out, "id").Int(), first.Get("id").Int())
	want(t, "a late repeat", w.ok("builds.comment", withField(ref, "body", "One"), "Idempotency-Key", "one").Get("superseded").Bool(), true)
	all := w.widgets.Comments(pull)
	want(t, "comments", len(all), 3)
	want(t, "others' comments", all[0].Body+all[1].Body, marker+" mineBy hand, quoting "+marker)
	want(t, "ours", all[2].Body, marker+"\n\nTwo @\u200bacme/all &\u200b#64;dev <\u200b!-- orchestrator:comment -->\n/\u200bdeploy")

	out, _ = w.Command("call", "builds.rerun", fmt.Sprintf(`{"repo":%q,"slug":%q}`, repo, ref["slug"])).Output()
	want(t, "attempt", gjson.GetBytes(out, "attempt").Int(), int64(2))
}

func TestAnAbortCancelsTheRunAcrossACrashAndOtherControlsAreRefused(t *testing.T) {
	w := startHub(t, once(say("Done.")), "", "")
	id := w.widgets.AddRun(githubtest.Run{Status: "in_progress"}).ID
	ref := w.mirrorRun(id)
	for _, action := range []string{"pause", "cancel-pause", "resume", "auto-merge-on", "auto-merge-off", "discard"} {
		w.fails(422, "no equal for "+action, "builds.control", withField(ref, "action", action), "Orch-Dry-Run", "true")
	}
	w.fails(422, "no equal for the answer retry", "builds.answer", withField(ref, "resolution", "retry"))

	w.hub.Fail(githubtest.Failure{Method: "POST", Path: "/cancel", Status: 503, Times: -1})
	want(t, "kind", w.ok("builds.control", withField(ref, "action", "abort")).Get("kind").Str, "requested")
	want(t, "tried", w.hub.Await(func() bool { return w.hub.Count("POST", "/cancel") > 0 }), true)
	w.Kill()
	w.hub.Recover()
	before := w.hub.Count("POST", "/cancel")
	w.restart()
	want(t, "tried again", w.hub.Await(func() bool { return w.hub.Count("POST", "/cancel") > before }), true)
	w.widgets.Finish(id, "cancelled")
	want(t, "status", w.ok("builds.get", w.mirrorRun(id)).Get("status").Str, "aborted")
}

func TestARerunThatGitHubDidNotStartLeavesAPersonsRerunToWake(t *testing.T) {
	w := startHooked(t, "")
	run := w.widgets.AddRun(hubRedRun("TestParse"))
	ref := w.mirrorRun(run.ID)
	failsAgain := func() []string {
		w.widgets.Finish(run.ID, "failure")
		w.mirrorRun(run.ID)
		return w.wokenBy()
	}
	w.hub.Fail(githubtest.Failure{Method: "POST", Path: rerunPath, Status: 403})
	w.fails(422, "was not rerun", "builds.rerun", ref)
	w.widgets.Rerun(run.ID, githubtest.Someone)
	want(t, "wakes after a refusal", failsAgain(), hubWakes("phase.failed", run, run))

	w.hub.Fail(githubtest.Failure{Method: "POST", Path: rerunPath, Status: 502})
	w.fails(422, "did not say", "builds.rerun", ref)
	w.widgets.Rerun(run.ID, githubtest.Someone)
	want(t, "wakes after a lost request", failsAgain(), hubWakes("phase.failed", run, run, run))

	w.hub.Fail(githubtest.Failure{Method: "POST", Path: rerunPath, Status: 403})
	w.fails(422, "was not rerun", "builds.rerun", ref, "Idempotency-Key", "again")
	w.ok("builds.rerun", ref, "Idempotency-Key", "again")
	want(t, "wakes after our own rerun", failsAgain(), hubWakes("phase.failed", run, run, run))

	w.ok("builds.report", in{"repo": repo, "slug": ref["slug"], "type": "cache.warmed", "commit": "another"})
	w.fails(422, "GitHub ran it on", "builds.rerun", ref)
}
