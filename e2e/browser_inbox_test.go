//go:build browser

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// The controls of an approval's card.
const (
	approveButton = ` [name=decision][value=approve] ~ button`
	denyButton    = ` [name=decision][value=deny] ~ button`
	reasonField   = ` [name=reason]`
	editLink      = ` a[href*="edit="]`
	documentField = `.edit [name="arg.document"]`
)

func approvalCard(id string) string { return "#approval-" + id }

func (b *tab) untilCard(id, status string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)?.dataset.status == %q", approvalCard(id), status))
}

// askAgain has the agent of session "s" go on, and returns the approval that it then waits for.
func (w *world) askAgain() string {
	w.t.Helper()
	w.settled("s")
	return w.post("again").Get("pendingApprovals.0.id").Str
}

func TestAnsweringFromTheInboxOnAPhone(t *testing.T) {
	w, id := suspended(t, once(write("The agent's words.")), holdNotes)
	b := w.browse()
	b.resize(390)
	b.shows("The agent's words.")

	b.fill(approvalCard(id)+reasonField, "Not today.")
	b.click(approvalCard(id) + denyButton)
	b.untilCard(id, "denied")
	w.settled("s")
	contains(t, w.lastRequest().Results()[0], "Not today.")
	want(t, "the notes after a denial", w.notes().Get("document").Str, "")

	// The next one is offered without a reload, and without moving what is there.
	id = w.askAgain()
	b.click("#news")
	b.click(approvalCard(id) + approveButton)
	b.untilCard(id, "approved")
	w.settled("s")
	want(t, "the notes after an approval", w.notes().Get("document").Str, "The agent's words.")

	w.ok("notes.write", in{"repo": repo, "document": "Older words."})
	id = w.askAgain()
	b.open("/")
	b.follow(approvalCard(id) + editLink)
	b.fill(documentField, "Better words.\rOn two lines.")
	want(t, "approving an edit", b.follow(".edit button"), http.StatusOK)
	b.shows("Approved with edits")
	w.settled("s")
	want(t, "the notes after an edit", w.notes().Get("document").Str, "Better words.\nOn two lines.")
	want(t, "the calls", w.results(), "denied ok ok")
}

func TestAnsweringByKeyboard(t *testing.T) {
	w, id := suspended(t, once(write("The agent's words.")), holdNotes)
	b := w.browse()
	b.tabTo(approvalCard(id) + editLink)
	b.load(chromedp.KeyEvent(kb.Enter))
	b.tabTo(documentField)
	inTab(b, chromedp.KeyEvent("a", chromedp.KeyModifiers(kb.ModifierCtrl)))
	b.press("Typed words.")
	b.tabTo(".edit button")
	b.load(chromedp.KeyEvent(kb.Enter))
	w.settled("s")
	want(t, "the notes", w.notes().Get("document").Str, "Typed words.")

	id = w.askAgain()
	b.tabTo(`nav a[href="/"]`)
	b.load(chromedp.KeyEvent(kb.Enter))
	// Enter in the reason must deny, though Approve comes first.
	b.tabTo(approvalCard(id) + reasonField)
	b.press("No." + kb.Enter)
	b.untilCard(id, "denied")

	id = w.askAgain()
	b.until(`!document.querySelector("#news").hidden`)
	b.tabTo("#news")
	b.press(kb.Enter)
	b.untilCard(id, "pending")
	b.tabTo(approvalCard(id) + approveButton)
	b.press(" ")
	b.untilCard(id, "approved")
	b.until(fmt.Sprintf("!!document.activeElement.closest(%q)", approvalCard(id)))
	w.settled("s")
	want(t, "the calls", w.results(), "ok denied ok")
}

func TestAViewerWatchesAnApprovalButCannotAnswer(t *testing.T) {
	w, id := suspended(t, once(write("The agent's words.")), holdNotes)
	viewer := w.token("watcher", "viewer")
	b := w.browse(viewer...)
	b.untilCard(id, "pending")
	want(t, "forms on the card", evaluate[int](b, `document.querySelectorAll(".approval form").length`), 0)
	want(t, "a form sent anyway", w.logIn(viewer...).submit("/approvals/"+id, "decision", "approve").Status, http.StatusForbidden)

	w.answer(id, "deny")
	b.untilCard(id, "closed")
	want(t, "the calls", w.results(), "denied")
}
