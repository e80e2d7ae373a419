package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"orchestrator/internal/githubtest"
)

const hubOncall = "session = \"oncall\"\nsplit = false"

func hubRedRun(test string) githubtest.Run {
	return githubtest.Run{Jobs: []githubtest.Job{
		{Name: "lint", Conclusion: "success", Log: "all tidy"},
		{Name: "test", Log: "2027-01-04T10:00:00.0000000Z --- FAIL: " + test + " (0.00s)\nusing " + githubtest.Token + "\n"},
	}}
}

func hubBuild(id int64) in { return in{"repo": repo, "slug": fmt.Sprint("gh-", id)} }

// heard waits until a run's build has n events of a type, and returns the types of all its events.
func (w *hubWorld) heard(id int64, kind string, n int) string {
	w.t.Helper()
	ask := hubBuild(id)
	ask["waitSeconds"] = 20
	var types []string
	for n > 0 {
		r, err := w.Do(w.t.Context(), "builds.events", ask)
		if err != nil || r.Status == http.StatusOK && len(r.Get("events").Array()) == 0 {
			w.t.Fatalf("no %s after %v in run %d: %v", kind, types, id, err)
		}
		for _, e := range r.Get("events").Array() {
			ask["cursor"] = e.Get("seq").Int()
			if types = append(types, e.Get("type").Str); e.Get("type").Str == kind {
				n--
			}
		}
	}
	return strings.Join(types, " ")
}

// wokenBy lists the standing session's wakes. A report's reply waits for the wakes before it.
func (w *hubWorld) wokenBy() (wakes []string) {
	w.report("barrier", "phase.started", in{})
	for _, e := range w.events("oncall", "wake.queued") {
		wakes = append(wakes, e.Get("payload.build").Str+" "+e.Get("payload.event.type").Str)
	}
	return wakes
}

func hubWakes(kind string, runs ...githubtest.Run) (wakes []string) {
	for _, run := range runs {
		wakes = append(wakes, fmt.Sprint("gh-", run.ID, " ", kind))
	}
	return wakes
}

// polls waits for n more polls to begin.
func (w *hubWorld) polls(n int) {
	w.t.Helper()
	n += w.hub.Count("GET", "/actions/runs")
	if !w.hub.Await(func() bool { return w.hub.Count("GET", "/actions/runs") >= n }) {
		w.t.Fatal("the daemon does not poll")
	}
}

func startHooked(t *testing.T, rest string) *hubWorld {
	w := startHub(t, once(say("Seen.")), hubOncall, "poll = \"1h\"\n"+rest)
	w.hub.Await(func() bool { return w.hub.Count("GET", "/actions/runs") > 0 })
	return w
}

func TestGitHubRedRunIsOneFailureAndAGreenRerunAFlake(t *testing.T) {
	w := startHooked(t, "")
	running := hubRedRun("TestParse")
	running.Status = "in_progress"
	run := w.widgets.AddRun(running)
	late := w.widgets.RunEvent("in_progress", run.ID)
	w.widgets.Finish(run.ID, "failure")
	red := w.widgets.RunEvent("completed", run.ID)

	for _, secret := range []string{"", "another secret"} {
		forged := red
		forged.Secret = secret
		status, err := forged.Send(t.Context(), w.URL+"/hooks/github")
		want(t, "a bad signature", fmt.Sprint(status, err), "401 <nil>")
	}
	w.deliver(w.widgets.Event("ping", in{}))
	w.deliver(w.widgets.Event("something_new", in{}))
	want(t, "builds", w.ok("builds.list", in{"repo": repo, "scope": "all"}).Get("builds.#"), 0)

	form := red
	form.Body = []byte("payload=" + url.QueryEscape(string(red.Body)))
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, w.URL+"/hooks/github", bytes.NewReader(form.Body))
	req.Header = form.Header()
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := http.DefaultClient.Do(req)
	if err != nil || resp.StatusCode != http.StatusAccepted {
		t.Fatal(resp, err)
	}
	_ = resp.Body.Close()
	w.heard(run.ID, "build.completed", 1)
	w.deliver(red)
	w.deliver(late)

	build := w.ok("builds.get", hubBuild(run.ID))
	want(t, "the build", build.Get("[status,outcome,commit,branch,lastFailure.phase,external.run]").Raw,
		fmt.Sprintf(`["done","failure",%q,"main","CI",%d]`, run.SHA, run.ID))
	log := w.ok("builds.artifact", hubBuild(run.ID)).Get("content").Str
	contains(t, log, "TestParse", "using [REDACTED]")
	want(t, "a green job's log is kept", strings.Contains(log, "all tidy"), false)

	w.widgets.Rerun(run.ID, githubtest.Someone)
	w.widgets.Finish(run.ID, "success")
	w.deliver(w.widgets.RunEvent("completed", run.ID))
	w.deliver(red)
	want(t, "events", w.heard(run.ID, "build.completed", 2),
		"build.created phase.started phase.failed build.completed build.created phase.started phase.completed build.completed")
	want(t, "wakes", w.wokenBy(), hubWakes("phase.failed", run))
	contains(t, w.ok("failures.list", in{"repo": repo}).Raw, "TestParse", `"flaky":true`)
}

func TestGitHubRunsThatWakeNobody(t *testing.T) {
	w := startHooked(t, "wake_branches = [\"main\"]\nwake_workflows = [\"CI\"]")
	overtaken := w.widgets.AddRun(githubtest.Run{})
	for _, r := range []githubtest.Run{{Conclusion: "success"}, {Fork: true, Branch: "main"}, {Branch: "side"}, {Workflow: "Docs"}, {Conclusion: "cancelled"}} {
		w.deliver(w.widgets.RunEvent("completed", w.widgets.AddRun(r).ID))
	}
	w.deliver(w.widgets.RunEvent("completed", overtaken.ID))
	loud := w.widgets.AddRun(githubtest.Run{Jobs: []githubtest.Job{{Name: "test", Expired: true}}})
	w.deliver(w.widgets.RunEvent("completed", loud.ID))
	w.heard(loud.ID, "build.completed", 1)
	contains(t, w.ok("builds.artifact", hubBuild(loud.ID)).Get("content").Str, "could not be fetched", "410")

	w.ok("builds.rerun", hubBuild(loud.ID))
	w.widgets.Finish(loud.ID, "failure")
	w.deliver(w.widgets.RunEvent("completed", loud.ID))
	w.heard(loud.ID, "phase.failed", 2)
	want(t, "builds", w.ok("builds.list", in{"repo": repo, "scope": "all"}).Get("builds.#"), 7)
	want(t, "wakes", w.wokenBy(), hubWakes("phase.failed", loud))
}

func TestGitHubDeliveryOutlivesACrash(t *testing.T) {
	w := startHooked(t, "")
	run := w.widgets.AddRun(hubRedRun("TestCrash"))
	w.hub.Fail(githubtest.Failure{Path: "/logs", Status: http.StatusBadGateway, Times: -1})
	w.deliver(w.widgets.RunEvent("completed", run.ID))
	w.Kill()
	w.hub.Recover()
	w.hub.Fail(githubtest.Failure{Path: "/actions/runs", Status: http.StatusBadGateway, Times: -1})
	w.restart()
	w.heard(run.ID, "build.completed", 1)
	contains(t, w.ok("builds.artifact", hubBuild(run.ID)).Raw, "TestCrash")
	want(t, "wakes", w.wokenBy(), hubWakes("phase.failed", run))
}

func TestGitHubPollingCoversDowntimeAndPullRequests(t *testing.T) {
	w := prepareHub(t, once(say("Seen.")))
	w.widgets.AddRun(hubRedRun("TestHistory"))
	w.hub.SetPageCap(2)
	w.configureHub(hubOncall, `poll = "50ms"`)
	w.restart()
	w.polls(3)
	w.Kill()

	pull := w.widgets.AddPull(githubtest.Pull{Head: "fix"})
	stale := w.widgets.PullEvent("reopened", pull.Number)
	var missed []githubtest.Run
	for i := range 5 {
		run := hubRedRun(fmt.Sprint("TestMissed", i))
		run.Branch, run.Pulls = "fix", []int{pull.Number}
		missed = append(missed, w.widgets.AddRun(run))
	}
	w.restart()
	last := missed[4]
	w.heard(last.ID, "build.completed", 1)
	w.widgets.ChangePull(pull.Number, func(p *githubtest.Pull) { p.Conflict = true })
	w.heard(missed[0].ID, "pr.conflicted", 1)

	w.polls(2)
	spent := w.hub.Spent()
	w.polls(3)
	want(t, "the rate limit that idle polls spend", w.hub.Spent()-spent, 0)

	w.widgets.ChangePull(pull.Number, func(p *githubtest.Pull) { p.Merged = true })
	w.deliver(w.widgets.PullEvent("closed", pull.Number))
	w.deliver(stale)
	want(t, "events", w.heard(missed[0].ID, "pr.merged", 1), "build.created pr.opened phase.started phase.failed build.completed pr.conflicted pr.merged")
	want(t, "wakes", w.wokenBy(), append(hubWakes("phase.failed", missed...), hubWakes("pr.conflicted", last)...))
	want(t, "the pull request", gjson.Get(w.ok("builds.get", hubBuild(last.ID)).Raw, "pr.state"), "merged")
}
