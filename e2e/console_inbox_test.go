package e2e

import (
	"net/http"
	"strings"
	"testing"

	"orchestrator/internal/harness"
)

func TestTheInboxWithoutScript(t *testing.T) {
	w := startFull(t, "")
	v := w.logIn()
	has := func(page harness.Page, status int, words ...string) {
		t.Helper()
		for _, word := range words {
			if page.Status != status || !strings.Contains(page.HTML, word) {
				t.Fatalf("%s gave %d, and should give %d with %q:\n%s", page.URL, page.Status, status, word, page.HTML)
			}
		}
	}
	has(v.get("/"), http.StatusOK, "<strong>still reads</strong>", "Releases are cut on Thursdays", "Weekly summary", "failed: credentials")
	has(v.get("/approvals/"+w.abortApproval), http.StatusOK, "The build now", "/builds/migrate-orders")
	has(v.get("/approvals/none"), http.StatusNotFound, "There is no approval NONE.")

	notes := "/approvals/" + w.notesApproval
	edit := []string{"decision", "approve", "edited", "1", "key", "k1", "arg.document", "mine\r\nalone"}
	has(v.submit(notes, append(edit, "arg.baseRevision", "three")...), http.StatusBadRequest, "baseRevision: write it as JSON", "mine\nalone")
	for range 2 { // a double tap
		has(v.submit(notes, edit...), http.StatusOK, "Approved with edits")
	}
	w.ok("sessions.get", in{"session": "notes", "waitSeconds": 60})
	if got := w.ok("notes.read", in{"repo": repo}).Get("document").Str; got != "mine\nalone" {
		t.Errorf("the notes are %q", got)
	}
	has(v.get(notes), http.StatusOK, "The call ran.")
	has(v.submit(notes, "decision", "deny", "reason", "too late"), http.StatusConflict, "was already answered by", "too late")

	has(v.submit("/approvals/"+w.moveApproval, "decision", "deny", "reason", "after the release", "back", "/"), http.StatusOK, "Denied.", "Inbox")
	has(v.get("/approvals/"+w.moveApproval), http.StatusOK, "<b>Denied</b> by ", "Reason: after the release")
}
