package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"orchestrator/internal/builds"
	"orchestrator/internal/githubtest"
	"orchestrator/internal/modeltest"
)

const hubStoryRun = 9_000_000_001

func triageOnHub(_ context.Context, r modeltest.Request) modeltest.Reply {
	slug := builds.RunSlug(hubStoryRun)
	switch results := r.Results(); len(results) {
	case 0:
		return call("builds.artifact", fmt.Sprintf(`{"slug":%q,"kind":"log"}`, slug))
	case 1:
		if !strings.Contains(results[0], "FAIL: TestParse") {
			return say("I could not read the log.")
		}
		return call("tickets.create", `{"title":"TestParse fails","body":"It times out."}`)
	case 2:
		return call("builds.rerun", fmt.Sprintf(`{"slug":%q}`, slug))
	case 3:
		return call("builds.comment", fmt.Sprintf(`{"slug":%q,"body":"TestParse looks flaky, so I ran it again."}`, slug))
	}
	return say("Filed, rerun and commented.")
}

// killAtEachCall has GitHub serve the log and take each write, and kills the daemon before it hears so.
// It returns a function that waits for the next such call, kills, restarts, and names the call.
func (w *hubWorld) killAtEachCall() func() string {
	reached, dead := make(chan string), make(chan struct{})
	var seen sync.Map
	hold := func(r githubtest.Request) {
		name := r.Path[strings.LastIndex(r.Path, "/")+1:]
		if r.Method == http.MethodGet && name != "logs" {
			return
		}
		if _, again := seen.LoadOrStore(name, true); !again {
			select {
			case reached <- name:
				<-dead
			case <-w.t.Context().Done():
			}
		}
	}
	w.hub.AfterRead(hold)
	w.hub.AfterWrite(hold)
	return func() (name string) {
		w.t.Helper()
		select {
		case name = <-reached:
		case <-time.After(30 * time.Second):
			w.t.Fatalf("no further call reached GitHub, after %d model requests", w.model.Count())
		}
		w.Kill()
		dead <- struct{}{}
		w.restart()
		return name
	}
}

func TestTheGitHubStorySurvivesAKillAtEveryCall(t *testing.T) {
	for _, split := range []bool{false, true} {
		t.Run(fmt.Sprint("split ", split), func(t *testing.T) {
			w := startHub(t, triageOnHub, fmt.Sprintf("session = \"oncall\"\ntickets = \"github\"\nsplit = %v", split), "")
			if !w.hub.Await(func() bool { return w.hub.Count("GET", "/actions/runs") > 0 }) {
				t.Fatal("the daemon did not poll")
			}
			next := w.killAtEachCall()
			pull := w.widgets.AddPull(githubtest.Pull{Head: "parser"})
			w.widgets.AddRun(githubtest.Run{ID: hubStoryRun, Event: "pull_request", Branch: pull.Head, SHA: pull.SHA, Pulls: []int{pull.Number},
				Jobs: []githubtest.Job{
					{Name: "lint", Conclusion: "success", Log: "all is well"},
					{Name: "test", Log: "using " + githubtest.Token + "\n--- FAIL: TestParse (0.01s)\n"},
				}})
			red := w.widgets.RunEvent("completed", hubStoryRun)
			w.deliver(red)
			for _, name := range []string{"logs", "issues", "rerun-failed-jobs", "comments"} {
				want(t, "the call that was cut short", next(), name)
			}
			w.deliver(red)

			session := "oncall"
			if split {
				w.caughtUp()
				session = w.ok("sessions.list", in{}).Get(`sessions.#(parent=="oncall").id`).Str
			}
			want(t, "session", w.settled(session).Get("[status,text]"), `["idle","Filed, rerun and commented."]`)
			for _, e := range w.events(session, "tool.completed") {
				want(t, e.Raw, e.Get("payload.ok"), true)
			}

			// The rerun passes, which is recorded and wakes nobody.
			w.widgets.Finish(hubStoryRun, "success")
			w.deliver(w.widgets.RunEvent("completed", hubStoryRun))
			build := in{"repo": repo, "slug": builds.RunSlug(hubStoryRun), "waitSeconds": 30}
			for passed := false; !passed; {
				page := w.ok("builds.events", build)
				if page.Get("events.#").Int() == 0 {
					t.Fatal("the rerun's result was not recorded")
				}
				build["cursor"], passed = page.Get("cursor").Int(), page.Get(`events.#(type=="phase.completed")`).Exists()
			}
			w.caughtUp()
			for kind, count := range map[string]int{"wake.queued": 1, "turn.started": 1, "tool.completed": 4, "turn.completed": 1} {
				want(t, kind, len(w.events(session, kind)), count)
			}
			want(t, "model requests", w.model.Count(), 5)
			want(t, "tickets", w.ok("tickets.list", in{"repo": repo}).Get("tickets.#.title"), `["TestParse fails"]`)
			want(t, "issues", len(w.widgets.Issues()), 1)
			want(t, "attempt", w.widgets.Run(hubStoryRun).Attempt, 2)
			want(t, "comments", len(w.widgets.Comments(pull.Number)), 1)
			for _, path := range []string{"/issues", "/rerun-failed-jobs", fmt.Sprint("/issues/", pull.Number, "/comments")} {
				want(t, "posts to "+path, w.hub.Count("POST", path), 1)
			}
			w.keptNoGitHubSecret()
		})
	}
}

func (w *hubWorld) keptNoGitHubSecret() {
	w.t.Helper()
	w.Kill()
	places := map[string]string{"the daemon's log": w.Log(), "the store": w.stored()}
	contains(w.t, places["the store"], "FAIL: TestParse") // so the search can see what is stored
	for i, r := range w.model.Requests() {
		places[fmt.Sprint("model request ", i)] = fmt.Sprint(r.Header, string(r.Body))
	}
	for place, content := range places {
		for _, secret := range []string{githubtest.Token, githubtest.Secret, githubtest.LinkSignature} {
			if strings.Contains(content, secret) {
				w.t.Errorf("%s holds %q", place, secret)
			}
		}
	}
}
