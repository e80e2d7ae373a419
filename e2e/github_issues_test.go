package e2e

import (
	"sync"
	"testing"

	"orchestrator/internal/githubtest"
)

func TestACreateKilledBeforeItsRecordFilesOneIssue(t *testing.T) {
	w := startHub(t, once(call("tickets.create", `{"title":"TestA fails","cause":"TestA","blockedBy":["#1"]}`)), `tickets = "github"`, "")
	w.widgets.AddIssue(githubtest.Issue{Title: "Upgrade the compiler"})
	posted, killed := make(chan struct{}), make(chan struct{})
	kill := sync.OnceFunc(func() { <-posted; w.Kill(); close(killed) })
	w.hub.AfterWrite(func(githubtest.Request) { kill() })
	w.send("file it")
	close(posted)
	<-killed
	w.restart()
	contains(t, w.await("s", "tool.completed").Raw, `"filed":true`, `"id":"#2"`)
	want(t, "issues", len(w.widgets.Issues()), 2)
	got := w.ok("tickets.get", in{"repo": repo, "id": "2"})
	want(t, "blocker", got.Get("blockers.0.id").Str, "#1")
	want(t, "occurrences", got.Get("ticket.occurrenceCount").Int(), int64(1))
}

func TestSwitchingTicketStoresLosesNothing(t *testing.T) {
	w := startHub(t, once(say("Done.")), "", "")
	w.ok("tickets.create", in{"repo": repo, "title": "built in"})
	w.widgets.AddIssue(githubtest.Issue{Title: "on GitHub"})
	for _, step := range [][2]string{{`tickets = "github"`, "on GitHub"}, {"", "built in"}} {
		w.Kill()
		w.configureHub(step[0], "")
		w.restart()
		want(t, "title", w.ok("tickets.get", in{"repo": repo, "id": "1"}).Get("ticket.title").Str, step[1])
	}
}
