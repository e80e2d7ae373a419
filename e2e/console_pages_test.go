package e2e

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"orchestrator/internal/harness"
)

// captured is the first group of each match in a page, as text.
func captured(page, pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// buttonValues are those of the buttons with a name.
func buttonValues(page, name string) string {
	return strings.Join(captured(page, `<button[^>]* name="`+name+`" value="([^"]*)"`), " ")
}

// linkNamed is where the link with that text leads, or empty.
func linkNamed(page, text string) string {
	return append(captured(page, `href="([^"]*)"[^>]*>`+regexp.QuoteMeta(text)+`</a>`), "")[0]
}

func answered(t *testing.T, page harness.Page, status int, parts ...string) string {
	t.Helper()
	if page.Status != status {
		t.Fatalf("%s gave %d, want %d: %s", page.URL, page.Status, status, captured(page.HTML, `role="alert">(.*)`))
	}
	contains(t, html.UnescapeString(page.HTML), parts...)
	return page.HTML
}

func TestConsolePages(t *testing.T) {
	w := start(t, once(say("Hello.")), "")
	admin := w.logIn()
	for _, part := range []struct {
		name string
		run  func(*testing.T, *world, visitor)
	}{
		{"builds", consoleBuilds}, {"log", consoleLog}, {"failures", consoleFailures}, {"tickets", consoleTickets},
		{"notes", consoleNotes}, {"usage and audit", consoleUsageAndAudit}, {"roles", consoleRoles},
	} {
		t.Log(part.name)
		part.run(t, w, admin)
	}
}

func consoleBuilds(t *testing.T, w *world, v visitor) {
	answered(t, v.get("/builds"+inRepo), http.StatusOK, "No builds yet")
	for i := range 60 {
		w.report("b1", "phase.started", in{"phase": fmt.Sprintf("step-%02d", i)})
	}
	page := v.page("/builds/b1" + inRepo)
	want(t, "controls of a running build", buttonValues(page, "action"), "pause auto-merge-on abort")
	want(t, "the end of the timeline", len(captured(page, `<b>(step-\d+)`)), 50)
	want(t, "the start of the timeline", captured(v.page(linkNamed(page, "Next page")), `<b>(step-\d+)`)[0], "step-09")

	control := "/builds/b1/control" + inRepo
	page = answered(t, v.submit(control, "action", "pause"), http.StatusOK, "Waiting for the runner")
	want(t, "controls after a pause", buttonValues(page, "action"), "cancel-pause auto-merge-on abort")
	page = answered(t, v.submit(control, "action", "pause"), http.StatusUnprocessableEntity, "already requested")
	v.page(linkNamed(page, "Next page"))
	answered(t, v.submit(control, "action", "cancel-pause"), http.StatusOK)

	w.report("b1", "escalation.raised", in{"id": "q", "question": "Go on?", "kind": "check"})
	want(t, "answers to a failed check", buttonValues(v.page("/builds/b1"+inRepo), "resolution"), "guidance retry review-round-ceiling revise-spec")
	answer := "/builds/b1/answer" + inRepo
	answered(t, v.submit(answer, "resolution", "review-round-ceiling", "ceiling", "many", "text", "my words"), http.StatusBadRequest, "ceiling", "my words</textarea>")
	answered(t, v.submit(answer, "resolution", "guidance", "text", "one\r\ntwo", "body", "a draft", "ceiling", "3"), http.StatusOK, "escalation answered")
	events := w.ok("builds.events", in{"repo": repo, "slug": "b1"})
	want(t, "the guidance", events.Get(`events.#(type=="escalation.answered").payload.text`).Str, "one\ntwo")
	answered(t, v.submit(answer, "resolution", "guidance", "text", "too late"), http.StatusUnprocessableEntity, "Your answer was not sent", "too late")

	seen := func() string { return captured(v.page("/builds/b1"+inRepo), `name="expected" value="([^"]+)"`)[0] }
	w.report("b1", "escalation.raised", in{"id": "q2", "question": "Use tabs?"})
	stale := seen()
	w.report("b1", "escalation.raised", in{"id": "q3", "question": "Drop the table?"})
	answered(t, v.submit(answer, "resolution", "guidance", "text", "yes", "expected", stale), http.StatusConflict, "Drop the table?", "yes</textarea>")
	answered(t, v.submit(answer, "resolution", "guidance", "text", "no", "expected", seen()), http.StatusOK)
	stale = seen()
	w.ok("builds.report", in{"repo": repo, "slug": "b1", "type": "commit.pushed", "commit": "abcdef1"})
	answered(t, v.submit(control, "action", "auto-merge-on", "expected", stale), http.StatusConflict, "nothing was done")
	fresh := seen()
	w.report("b1", "phase.started", in{"phase": "lint"})
	answered(t, v.submit(control, "action", "auto-merge-on", "expected", fresh), http.StatusOK)
	answered(t, v.submit(control, "action", "auto-merge-off", "expected", stale), http.StatusOK)

	for range 2 { // a page that is out of date does not toggle it back
		answered(t, v.submit("/builds/settings"+inRepo, "setting", "intake", "enabled", "false"), http.StatusOK)
		want(t, "intake", w.ok("repository.status", in{"repo": repo}).Get("intake").Bool(), false)
	}
	want(t, "a paused repository's control", buttonValues(answered(t, v.submit("/builds/bulk"+inRepo, "action", "pause"), http.StatusOK), "action"), "resume")
	w.report("b1", "build.completed", in{"outcome": "success"})
	want(t, "controls of a finished build", buttonValues(v.page("/builds/b1"+inRepo), "action"), "")
	answered(t, v.get("/builds"+inRepo+"&scope=active"), http.StatusOK, "No active builds")
	answered(t, v.get("/builds/none"+inRepo), http.StatusNotFound)
}

func consoleLog(t *testing.T, w *world, v visitor) {
	var log strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&log, "línea %d: <b>tëst</b> ✓✓✓\n", i+1)
	}
	w.ok("builds.report", in{"repo": repo, "slug": "long", "type": "build.created", "artifacts": in{"log": log.String()}})
	text := func(page string) string { return captured(page, `(?s)<pre>\n?(.*?)</pre>`)[0] }
	walk := func(page, link string) (parts []string) {
		for parts = []string{text(page)}; linkNamed(page, link) != ""; parts = append(parts, text(page)) {
			page = v.page(linkNamed(page, link))
		}
		return parts
	}
	end := v.page("/builds/long" + inRepo)
	back := walk(end, "Earlier")
	slices.Reverse(back)
	want(t, "read backwards, the log is whole", len(back) > 2 && strings.Join(back, "") == log.String(), true)
	want(t, "read forwards, the log is whole", strings.Join(walk(v.page(linkNamed(end, "From the start")), "Later"), "") == log.String(), true)

	search := "/builds/long/log" + inRepo + "&grep="
	page := answered(t, v.get(search+url.QueryEscape("LÍNEA 4321:")), http.StatusOK, "1 matching line")
	want(t, "where a match leads", oneLine(text(v.page(linkNamed(page, "4321")))), "línea 4321: <b>tëst</b> ✓✓✓")
	answered(t, v.get(search+"("), http.StatusBadRequest, `value="("`)
}

func consoleFailures(t *testing.T, w *world, v visitor) {
	w.ok("sessions.create", in{"repo": repo, "id": "oncall"}) // for caughtUp
	for i, cause := range []string{"TestA/b c?d#e%", "../up//and/./down/", ".."} {
		slug := fmt.Sprint("failing-", i)
		for range 2 {
			w.report(slug, "build.created", in{})
			w.report(slug, "phase.failed", in{"phase": "test", "error": "exit 1", "cause": cause})
			w.report(slug, "build.completed", in{"outcome": "failure"})
		}
		w.caughtUp()
		ticket := w.ok("tickets.create", in{"repo": repo, "title": "Mend it", "cause": cause}).Get("ticket.id").Str
		page := answered(t, v.get(linkNamed(v.page("/failures"+inRepo), cause)), http.StatusOK, "<h1>"+cause, ": 2 in all")
		answered(t, v.get(linkNamed(page, slug)), http.StatusOK, "test failed")
		answered(t, v.get(linkNamed(v.page(linkNamed(page, ticket)), cause)), http.StatusOK, "<h1>"+cause)
	}
	answered(t, v.get("/failures"+inRepo), http.StatusOK, ": 6 in all")
}

func consoleTickets(t *testing.T, w *world, v visitor) {
	id := w.ok("tickets.create", in{"repo": repo, "title": "Second", "body": "**bold**", "labels": []string{"a b"}, "blockedBy": []string{"T-1"}}).Get("ticket.id").Str
	page := answered(t, v.get("/tickets/"+id+inRepo), http.StatusOK, "<strong>bold</strong>", "T-1 Mend it")
	want(t, "moves", buttonValues(page, "state"), "ready doing done")
	want(t, "tickets with the label", len(captured(v.page(linkNamed(page, "a b")), `href="/tickets/(T-\d+)`)), 1)
	answered(t, v.submit("/tickets/"+id+"/move"+inRepo, "state", "nowhere"), http.StatusBadRequest, "Second")
	answered(t, v.submit("/tickets/"+id+"/move"+inRepo, "state", "done"), http.StatusOK)
	answered(t, v.get("/tickets"+inRepo+"&state=done"), http.StatusOK, "Second")
}

func consoleNotes(t *testing.T, w *world, v visitor) {
	edit := "/notes/edit" + inRepo
	editor := func(page string) string { return captured(page, `(?s)<textarea[^>]*>\n(.*)</textarea>`)[0] }
	answered(t, v.submit(edit, "baseRevision", "0", "document", "\r\none\r\ntwo\r\n"), http.StatusOK, "Revision 1")
	want(t, "the notes", w.notes().Get("document").Str, "\none\ntwo\n")
	want(t, "the editor", editor(v.page(edit)), "\none\ntwo\n")

	w.ok("notes.write", in{"repo": repo, "document": "\none\ntheirs\n"})
	page := answered(t, v.submit(edit, "baseRevision", "1", "document", "mine </textarea>\r\n"), http.StatusConflict, "<b>-</b>two", "<b>+</b>theirs", `name="baseRevision" value="2"`)
	want(t, "the editor after a conflict", editor(page), "mine </textarea>\n")
	long := strings.Repeat("x", 17<<10)
	want(t, "text over the limit is kept", editor(answered(t, v.submit(edit, "baseRevision", "2", "document", long), http.StatusRequestEntityTooLarge)) == long, true)
	answered(t, v.submit(edit, "document", "no base"), http.StatusBadRequest, "no base</textarea>")
	answered(t, v.submit(edit, "baseRevision", "2"), http.StatusBadRequest)
	want(t, "the revision after saves that failed", w.notes().Get("revision").Int(), 2)

	for i := range 20 {
		w.ok("notes.write", in{"repo": repo, "document": fmt.Sprintln("text", i+3)})
	}
	page = v.page(linkNamed(v.page("/notes"+inRepo), "Next page"))
	want(t, "the older revisions", strings.Join(captured(page, `>Revision (\d+)</a>`), " "), "7 6 5 4 3 2 1")
	answered(t, v.get(linkNamed(page, "Revision 7")), http.StatusOK, "<b>-</b>text 6", "<b>+</b>text 7")
	answered(t, v.get("/notes/7"+inRepo+"&against=2"), http.StatusOK, "<b>-</b>theirs", "<b>+</b>text 7")
	answered(t, v.submit(edit, "baseRevision", "22", "document", ""), http.StatusOK, "The notes are empty")
}

func consoleUsageAndAudit(t *testing.T, w *world, v visitor) {
	answered(t, v.get("/usage"), http.StatusOK, "No model calls")
	w.post("Hello.")
	answered(t, v.get("/usage?days=7"), http.StatusOK, "Tokens by day", "1 call had no price", "By model", "By task", "Show the sessions")
	answered(t, v.get("/usage?days=7&by=session&repo="), http.StatusOK, "By session")
	answered(t, v.get("/usage?days=1000000"), http.StatusBadRequest)

	page := answered(t, v.get("/audit?tool=tickets.move&status=success"), http.StatusOK, "console")
	want(t, "the calls", strings.Join(captured(page, `class="mono op">([^<]*)`), " "), "tickets.move")
	answered(t, v.get("/audit?since=soon"), http.StatusBadRequest, `value="soon"`)
}

func consoleRoles(t *testing.T, w *world, _ visitor) {
	const other = "https://github.com/acme/elsewhere"
	w.report("asks", "escalation.raised", in{"id": "q", "question": "Go on?"})
	viewer, outsider := w.logIn(w.token("reader", "viewer")...), w.logIn(w.token("outsider", "operator", other)...)
	for _, path := range []string{"/builds", "/builds/asks", "/builds/long/log", "/failures", "/tickets", "/tickets/T-1", "/notes", "/notes/1", "/notes/edit", "/usage"} {
		want(t, "a viewer's forms on "+path, strings.Join(captured(viewer.page(path+inRepo), `method="post" action="([^"]*)"`), " "), "/logout")
		answered(t, outsider.get(path+inRepo), http.StatusForbidden)
	}
	for _, v := range []visitor{viewer, outsider} {
		answered(t, v.get("/audit"), http.StatusForbidden)
		for path, fields := range map[string][]string{
			"/builds/settings":     {"setting", "intake", "enabled", "true"},
			"/builds/bulk":         {"action", "resume"},
			"/builds/asks/control": {"action", "abort"},
			"/builds/asks/answer":  {"resolution", "retry"},
			"/tickets/T-1/move":    {"state", "ready"},
			"/notes/edit":          {"baseRevision", "23", "document", "theirs"},
		} {
			answered(t, v.submit(path+inRepo, fields...), http.StatusForbidden)
		}
	}
	want(t, "the build", w.ok("builds.get", in{"repo": repo, "slug": "asks"}).Get("seq").Int(), 1)
	want(t, "the notes", w.notes().Get("revision").Int(), 23)
	answered(t, outsider.get("/builds"), http.StatusOK, "acme/elsewhere", "No builds yet")
	answered(t, outsider.get("/usage"), http.StatusOK, "No model calls")
}
