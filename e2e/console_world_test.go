package e2e

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"orchestrator/internal/harness"
	"orchestrator/internal/modeltest"
)

// consoleLink is a new login link for the admin, or for the token in a header from w.token.
func (w *world) consoleLink(header ...string) string {
	w.t.Helper()
	var env []string
	if len(header) > 0 {
		env = []string{"ORCHESTRATOR_URL=" + w.URL, "ORCHESTRATOR_TOKEN=" + strings.TrimPrefix(header[1], "Bearer ")}
	}
	link, err := w.ConsoleLink(env...)
	if err != nil {
		w.t.Fatal(err)
	}
	return link
}

// visitor is logged in to the console, and runs no script.
type visitor struct {
	harness.Visitor
	w *world
}

// logIn takes the same header as consoleLink.
func (w *world) logIn(header ...string) visitor {
	w.t.Helper()
	v := visitor{harness.NewVisitor(), w}
	if page := v.visit(w.consoleLink(header...), nil); page.Status != http.StatusOK {
		w.t.Fatalf("logging in gave %d %.1000s", page.Status, page.HTML)
	}
	return v
}

func (v visitor) visit(address string, form url.Values) harness.Page {
	v.w.t.Helper()
	page, err := v.Visit(v.w.t.Context(), address, form)
	if err != nil {
		v.w.t.Fatal(err)
	}
	return page
}

func (v visitor) get(path string) harness.Page {
	v.w.t.Helper()
	return v.visit(v.w.URL+path, nil)
}

// page is the HTML of a page that must be there.
func (v visitor) page(path string) string {
	v.w.t.Helper()
	page := v.get(path)
	if page.Status != http.StatusOK {
		v.w.t.Fatalf("%s gave %d %.3000s", path, page.Status, page.HTML)
	}
	return page.HTML
}

var csrfField = regexp.MustCompile(`name="csrf" value="([^"]+)"`)

// submit posts a form with the visitor's csrf field, unless the fields, which come in pairs, set another.
func (v visitor) submit(path string, fields ...string) harness.Page {
	v.w.t.Helper()
	csrf := csrfField.FindStringSubmatch(v.page("/"))
	if csrf == nil {
		v.w.t.Fatal("the inbox has no csrf field")
	}
	form := url.Values{"csrf": {html.UnescapeString(csrf[1])}}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return v.visit(v.w.URL+path, form)
}

// fullStore is a daemon with something for every page to show.
type fullStore struct {
	*world
	// The ids of pending approvals: new notes, aborting a build, and releasing a ticket.
	notesApproval, abortApproval, moveApproval string
	// commonest is the cause that has occurred most.
	commonest gjson.Result
}

const (
	seedNotes = "# Working on widgets\n\n- `main` must stay green: revert first, then investigate.\n- Integration tests need Postgres 16.\n- Releases are cut on Tuesdays.\n"
	seedLog   = "$ go test ./...\nok  \texample.com/widgets/api\t0.412s\nok  \texample.com/widgets/auth\t1.087s\n"
	seedReply = "## Not yet\n\n**Two things** stand in the way of the release:\n\n1. `TestCheckoutTotals` fails on `main`.\n2. The migration waits for an answer.\n\n" +
		"| Build | State | Cause |\n|---|---|---|\n| ci-4103 | failed | rounding in `cart/total.go` |\n| migrate-orders | blocked | a column would be dropped |\n\n" +
		"The likely fix:\n\n```go\nfunc Total(items []Item) Cents { return Cents(math.Round(sum(items) * (1 + taxRate))) } // round once, at the end, and not for each line\n```\n\n" +
		"> See [the run](https://ci.example.com/runs/4103) for the whole log.\n\n"
)

var seedFailures = []struct{ slug, branch, cause, output string }{
	{"ci-4101", "main", "TestCheckoutTotals", "total_test.go:48: got 1999 cents, want 2000"},
	{"ci-4102", "feature/saved-carts", "TestSessionExpiry", "session_test.go:112: context deadline exceeded after 30s"},
	{"ci-4103", "main", "TestCheckoutTotals", "total_test.go:48: got 1999 cents, want 2000"},
	{"ci-4104", "deps/update-the-postgres-driver-and-its-connection-pool", "TestOrders/concurrent_updates_keep_the_stock_count_consistent", "orders_test.go:203: pq: deadlock detected"},
	{"ci-4105", "main", "TestCheckoutTotals", "total_test.go:48: got 1999 cents, want 2000"},
}

// seedScript plays the agent of a full store. Everything that it writes ends in extra.
func seedScript(extra string) script {
	use := func(why, tool string, input in) modeltest.Reply {
		arguments, _ := json.Marshal(input, json.Deterministic(true)) // plain maps always encode
		return modeltest.Calls(say(why+extra), call(tool, string(arguments)))
	}
	type turn struct {
		cue   string
		steps []modeltest.Reply
	}
	turns := []turn{
		{"Can we release", []modeltest.Reply{
			use("I will look at the builds first.", "builds.list", in{"scope": "all"}),
			use("", "builds.artifact", in{"slug": "ci-4103", "kind": "log"}),
			use("", "tickets.get", in{"id": "T-99" + extra}),
			say(seedReply + extra)}},
		{"Update the notes", []modeltest.Reply{use("The release day has moved, and `TestSessionExpiry` has timed out without a code change. Both belong in the notes.", "notes.write",
			in{"document": strings.Replace(seedNotes, "Tuesdays", "Thursdays", 1) + "- `TestSessionExpiry` is flaky: rerun it once before filing.\n" + extra})}},
		{"Is the migration", []modeltest.Reply{use("It would drop `orders.legacy_total`, which the billing export **still reads**. I propose to abort it.", "builds.control",
			in{"slug": "migrate-orders", "action": "abort"})}},
		{"What should we build", []modeltest.Reply{use("T-1 is small, well described and blocks nothing.", "tickets.move", in{"id": "T-1", "state": "ready"})}},
		{"Summarise the week", []modeltest.Reply{modeltest.Fail(http.StatusUnauthorized, fmt.Sprintf(`{"error":{"code":"invalid_api_key","message":%q}}`, "Incorrect API key provided."+extra))}},
	}
	for _, f := range seedFailures {
		turns = append(turns, turn{f.slug, []modeltest.Reply{
			use("Reading the log.", "builds.artifact", in{"slug": f.slug, "kind": "log"}),
			use("", "tickets.create", in{"title": f.cause + " fails" + oneLine(extra), "body": "The log says:\n\n```\n" + f.output + "\n```\n" + extra, "labels": []string{"ci"}}),
			say("I filed a ticket for `" + f.cause + "`." + extra)}})
	}
	return func(_ context.Context, r modeltest.Request) modeltest.Reply {
		reply := say("Noted. Nothing more is needed from me." + extra)
		for _, t := range turns {
			if step := len(r.Results()); strings.Contains(r.LastUser(), t.cue) {
				if step < len(t.steps) {
					reply = t.steps[step]
				}
				break
			}
		}
		return reply
	}
}

// oneLine is the first line of a text, for fields that are short or take only one.
func oneLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// startFull is start for a full store. Every free text in it ends in extra, or in extra's first line.
func startFull(t *testing.T, extra string) fullStore {
	t.Helper()
	checkout, _ := twoCommits(t)
	if err := exec.Command("git", "-C", checkout, "branch", "-m", "main").Run(); err != nil {
		t.Fatal(err)
	}
	w := start(t, seedScript(extra), fmt.Sprintf(`input_price = 2.5
output_price = 10.0
[orchestrator]
approvals = ["notes.write", "builds.control:abort", "tickets.move:ready"]
[[repos]]
url = %q
path = %q
session = "oncall"`, repo, checkout))
	w.seedTickets(extra)
	w.seedBuilds(extra)
	for _, notes := range []string{"# Working on widgets\n\n- Keep `main` green.\n", strings.Replace(seedNotes, "16", "15", 1), seedNotes} {
		w.ok("notes.write", in{"repo": repo, "document": notes + oneLine(extra)})
	}
	ask := func(session, title, text string) (approval string) {
		w.ok("sessions.create", in{"repo": repo, "id": session, "title": title + oneLine(extra)})
		return w.ok("sessions.post", in{"session": session, "text": text + extra, "waitSeconds": 60}).Get("pendingApprovals.0.id").Str
	}
	ask("release", "Release check", "Can we release today?")
	ask("weekly", "Weekly summary", "Summarise the week.")
	denied := ask("planning", "Planning", "What should we build first?")
	w.ok("approvals.answer", in{"id": denied, "decision": "deny", "reason": "Not before the release." + extra, "waitSeconds": 60})
	return fullStore{world: w,
		notesApproval: ask("notes", "Keep the notes current", "Update the notes: we release on Thursdays now."),
		abortApproval: ask("migration", "The orders migration", "Is the migration safe to run?"),
		moveApproval:  ask("next", "What to build next", "What should we build next?"),
		commonest:     w.cause(seedFailures[0].cause + oneLine(extra)),
	}
}

func (w *world) seedTickets(extra string) {
	for _, t := range []struct{ title, state, label string }{
		{"Show the tax on each line of a receipt", "triage", "feature"},
		{"Retry webhook deliveries with backoff", "ready", "reliability"},
		{"Move orders to the new schema", "doing", "database"},
		{"Cache the module download in CI", "done", "ci"},
	} {
		w.ok("tickets.create", in{"repo": repo, "title": t.title + oneLine(extra), "state": t.state, "labels": []string{t.label, "widgets" + fmt.Sprintf("%.40s", oneLine(extra))},
			"body": "## Done when\n\n- The change is covered by a test.\n- `make check` passes.\n\n" + extra})
	}
	w.ok("tickets.block", in{"repo": repo, "id": "T-2", "blockerIds": []string{"T-3"}})
}

func (w *world) seedBuilds(extra string) {
	line := oneLine(extra)
	begin := func(slug, branch string) {
		w.ok("builds.report", in{"repo": repo, "slug": slug, "type": "build.created", "branch": branch + line,
			"commit": fmt.Sprintf("%.40x", slug+strings.Repeat(slug, 3)), "url": "https://ci.example.com/runs/" + slug + line})
		w.report(slug, "phase.started", in{"phase": "build" + line})
		w.report(slug, "phase.completed", in{"phase": "build" + line})
		w.report(slug, "phase.started", in{"phase": "test" + line})
	}
	end := func(slug, kind string, payload in, log string) {
		w.ok("builds.report", in{"repo": repo, "slug": slug, "type": kind, "payload": payload, "artifacts": in{"log": seedLog + log + extra}})
	}
	begin("ci-4100", "main")
	end("ci-4100", "phase.completed", in{"phase": "test" + line}, "ok  \texample.com/widgets/cart\t0.233s\n")
	w.report("ci-4100", "observation.recorded", in{"summary": "The module download takes 40 s of each run." + extra})
	w.report("ci-4100", "build.completed", in{"outcome": "success"})
	for _, f := range seedFailures {
		begin(f.slug, f.branch)
		end(f.slug, "phase.failed", in{"phase": "test" + line, "error": "exit status 1" + extra, "cause": f.cause + line},
			fmt.Sprintf("--- FAIL: %s (0.02s)\n    %s\nFAIL\n\x1b[31mFAIL\x1b[0m\texample.com/widgets/cart\t0.251s\n", f.cause, f.output))
		w.childOf(f.cause + line)
		w.report(f.slug, "build.completed", in{"outcome": "failure"})
	}
	begin("ci-4106", "feature/receipts")
	begin("migrate-orders", "schema/orders")
	w.report("migrate-orders", "pr.opened", in{"number": 218, "url": repo + "/pull/218" + line})
	end("migrate-orders", "escalation.raised", in{"id": "drop-column", "question": "The migration drops orders.legacy_total, which has 48,210 rows. Go ahead?" + extra},
		"migrate: 0042_orders.sql would drop a column that holds data\n")
	w.caughtUp()
	w.settled("oncall")
}

// consolePage is a page by the name of its screenshots.
type consolePage struct{ name, path string }

var (
	inRepo = "?repo=" + url.QueryEscape(repo)

	// listPages are the pages that an empty store has too.
	listPages = []consolePage{{"inbox", "/"}, {"sessions", "/sessions"}, {"builds", "/builds"}, {"failures", "/failures"},
		{"tickets", "/tickets"}, {"notes", "/notes"}, {"usage", "/usage"}, {"audit", "/audit"}}
)

func (s fullStore) pages() []consolePage {
	return append([]consolePage{
		{"approval-notes", "/approvals/" + s.notesApproval},
		{"approval-build", "/approvals/" + s.abortApproval},
		{"session", "/sessions/release"},
		{"session-failed", "/sessions/weekly"},
		{"session-denied", "/sessions/planning"},
		{"session-waiting", "/sessions/notes"},
		{"session-woken", "/sessions/" + s.commonest.Get("session").Str},
		{"session-request", "/sessions/release/steps/" + s.await("release", "step.completed").Get("seq").String() + "/request"},
		{"notes-revision", "/notes/2" + inRepo},
		{"notes-edit", "/notes/edit" + inRepo},
		{"build-log", "/builds/ci-4103/log" + inRepo},
		{"build-failed", "/builds/ci-4103" + inRepo},
		{"build-passed", "/builds/ci-4100" + inRepo},
		{"build-blocked", "/builds/migrate-orders" + inRepo},
		{"failure", "/failures/" + url.PathEscape(s.commonest.Get("cause").Str) + inRepo},
		{"ticket", "/tickets/T-2" + inRepo},
		{"ticket-filed", "/tickets/T-5" + inRepo},
	}, listPages...)
}
