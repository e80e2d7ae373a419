package e2e

import (
	"fmt"
	"testing"

	"orchestrator/internal/modeltest"
)

const otherRepo = "https://github.com/acme/other"

func TestShadowModeOnlyPreviewsTheAgentsWrites(t *testing.T) {
	w := start(t, once(modeltest.Calls(call("tickets.create", `{"title":"Fix it","state":"ready"}`), call("tickets.move", `{"id":"T-9","state":"done"}`))),
		fmt.Sprintf("[[repos]]\nurl = %q\nmode = \"Shadow\"", repo))
	want(t, "with nobody asked", w.post("go").Get("[status,text]"), `["idle","Done."]`)
	want(t, "results", w.results(), "ok not-found")
	contains(t, w.await("s", "tool.completed").Raw, `"dryRun":true`, "File a ticket in ready: Fix it", "shadow mode")
	tickets := func() int64 { return w.ok("tickets.list", in{"repo": repo, "state": "all"}).Get("tickets.#").Int() }
	want(t, "tickets", tickets(), 0)

	w.ok("tickets.create", in{"repo": repo, "title": "A person's"})
	want(t, "tickets after a person's write", tickets(), 1)
	want(t, "another repository", w.ok("sessions.post", in{"session": "o", "repo": otherRepo, "text": "go", "waitSeconds": 60}).Get("status"), "suspended")
}

func TestARepositorysOwnRulesReplaceTheDefault(t *testing.T) {
	w := start(t, once(call("notes.write", `{"document":"x"}`)),
		fmt.Sprintf("[orchestrator]\napprovals = [\"notes.write\"]\n[[repos]]\nurl = %q\napprovals = []\n[[repos]]\nurl = %q", repo, otherRepo))
	want(t, "with an empty list", w.post("go").Get("status"), "idle")
	want(t, "with no list", w.ok("sessions.post", in{"session": "o", "repo": otherRepo, "text": "go", "waitSeconds": 60}).Get("status"), "suspended")
}
