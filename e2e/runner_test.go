//go:build sandbox

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"orchestrator/internal/modeltest"
)

// shop is a world that builds the tickets of a real repository.
type shop struct {
	*world
	checkout string
	// read is how far until has read in each build.
	read map[string]int64
}

// openShop takes config that goes on from within [[repos]].
func openShop(t *testing.T, s script, config string, env ...string) *shop {
	t.Helper()
	t.Parallel()
	w := &shop{checkout: t.TempDir(), read: map[string]int64{}}
	w.world = prepare(t, modeltest.New(s), fmt.Sprintf("[[repos]]\nurl = %q\npath = %q\n%s", repo, w.checkout, config))
	w.Env = append(w.Env, env...)
	w.git("init", "-q", "-b", "main")
	w.commit("README", "Widgets\n")
	w.restart()
	return w
}

func (w *shop) git(args ...string) string {
	w.t.Helper()
	out, err := exec.Command("git", append([]string{"-C", w.checkout, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("git %v: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (w *shop) write(file, content string) {
	w.t.Helper()
	if err := os.WriteFile(filepath.Join(w.checkout, file), []byte(content), 0o600); err != nil {
		w.t.Fatal(err)
	}
}

func (w *shop) commit(file, content string) {
	w.t.Helper()
	w.write(file, content)
	w.git("add", file)
	w.git("commit", "-q", "-m", "Write "+file)
}

// slugOf waits for a ticket's build. Nothing can be subscribed to before there is one.
func (w *shop) slugOf(ticket string) string {
	w.t.Helper()
	for range 20_000 {
		if slug := w.ticket(ticket).Get("build.slug").Str; slug != "" {
			if r, _ := w.Do(w.t.Context(), "builds.get", in{"repo": repo, "slug": slug}); r.Status == 200 {
				return slug
			}
		}
	}
	w.t.Fatalf("%s was not dispatched", ticket)
	return ""
}

func (w *shop) file(title string) (slug string) {
	w.t.Helper()
	return w.slugOf(w.ok("tickets.create", in{"repo": repo, "title": title, "state": "ready"}).Get("ticket.id").Str)
}

func (w *shop) ticket(id string) gjson.Result { return w.ok("tickets.get", in{"repo": repo, "id": id}) }

func (w *shop) build(slug string) gjson.Result {
	return w.ok("builds.get", in{"repo": repo, "slug": slug})
}

func (w *shop) control(slug, action string) {
	w.t.Helper()
	w.ok("builds.control", in{"repo": repo, "slug": slug, "action": action})
}

func (w *shop) resolve(slug, resolution string, more in) {
	w.t.Helper()
	more["repo"], more["slug"], more["resolution"] = repo, slug, resolution
	w.ok("builds.answer", more)
}

// until returns a build's next event of a type.
func (w *shop) until(slug, kind string) gjson.Result {
	w.t.Helper()
	for {
		e := w.ok("builds.events", in{"repo": repo, "slug": slug, "cursor": w.read[slug], "limit": 1, "waitSeconds": 30}).Get("events.0")
		if !e.Exists() {
			w.t.Fatalf("no %s in %s", kind, w.build(slug).Raw)
		}
		if w.read[slug]++; e.Get("type").Str == kind {
			return e.Get("payload")
		}
	}
}

// ran lists the steps that a build has started.
func (w *shop) ran(slug string) string {
	return fmt.Sprint(w.ok("builds.events", in{"repo": repo, "slug": slug, "limit": 1000}).Get(`events.#(type=="phase.started")#.payload.phase`).Array())
}

func (w *shop) log(slug string) string {
	return w.ok("builds.artifact", in{"repo": repo, "slug": slug, "kind": "log"}).Get("content").Str
}

func TestATicketIsBuiltAndMergedThroughTwoKills(t *testing.T) {
	g := newGate()
	oncall := func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		switch said := r.LastUser(); {
		case len(r.Results()) > 0:
			return say("Done.")
		case said == "Release T-1.":
			return call("tickets.move", `{"id":"T-1","state":"approved"}`)
		case strings.HasPrefix(said, "Merge "):
			return call("builds.control", fmt.Sprintf(`{"slug":%q,"action":"auto-merge-on"}`, said[len("Merge "):]))
		default:
			slug := regexp.MustCompile(`build-T-1-.{8}`).FindString(said)
			return g.before(once(call("builds.answer", fmt.Sprintf(`{"slug":%q,"resolution":"guidance","text":"Say please."}`, slug))))(ctx, r)
		}
	}
	w := openShop(t, oncall, `session = "oncall"
[[repos.steps]]
name = "plan"
run = 'cat "$ORCH_SPEC" >> PLAN'
[[repos.steps]]
name = "greet"
run = 'grep please "$ORCH_GUIDANCE" > GREETING'
[tickets]
ready = "Approved"
done = "Shipped"
[orchestrator]
wake = ["escalation.raised"]
`)
	ask := func(text string) gjson.Result {
		return w.ok("sessions.post", in{"session": "oncall", "text": text, "waitSeconds": 60}).Get("pendingApprovals.0")
	}
	w.ok("tickets.create", in{"repo": repo, "title": "Greet", "body": "Politely."})
	held := ask("Release T-1.")
	want(t, "before consent", w.ticket("T-1").Get("[ticket.state,build]"), `["triage",null]`)
	w.ok("approvals.answer", in{"id": held.Get("id").Str, "decision": "approve"})
	slug := w.slugOf("T-1")

	<-g.arrived // the step has failed, and the session is awake
	w.restart()
	close(g.open)
	verified := w.until(slug, "build.verified").Get("commit").Str
	w.settled("oncall")
	held = ask("Merge " + slug)
	contains(t, held.Get("preview").Raw, verified)
	want(t, "main before consent", w.git("log", "--format=%s"), "Write README")
	w.answer(held.Get("id").Str, "approve")
	w.restart() // while it merges

	w.until(slug, "build.completed")
	want(t, "main", w.git("rev-parse", "main"), verified)
	want(t, "the work", w.git("show", "main:PLAN", "main:GREETING"), "Greet\n\nPolitely.\nSay please.")
	want(t, "the checkout", w.git("status", "--porcelain"), "")
	want(t, "steps", w.ran(slug), "[plan greet greet]")
	want(t, "ticket", w.ticket("T-1").Get("[ticket.state,build.status]"), `["Shipped","done"]`)
	want(t, "builds", w.ok("builds.list", in{"repo": repo, "scope": "all"}).Get("builds.#.outcome"), `["merged"]`)
}

func TestControlsTakeEffectOnARunningBuild(t *testing.T) {
	w := openShop(t, once(say("Seen.")), `[[repos.steps]]
name = "first"
run = 'echo x >> once'
[[repos.steps]]
name = "second"
run = 'if grep -q slow "$ORCH_SPEC"; then sleep 600; fi'
`)
	slow := w.file("slow")
	w.until(slow, "phase.completed")
	w.until(slow, "phase.started")
	w.restart()
	w.until(slow, "phase.started")
	want(t, "steps after a kill", w.ran(slow), "[first second second]")

	reporter := w.token("ci", "reporter")
	for _, kind := range []string{"phase.completed", "build.verified", "build.completed", "build.aborted"} {
		w.fails(422, "takes no reports", "builds.report", in{"repo": repo, "slug": slow, "type": kind}, reporter...)
	}
	w.fails(422, "only a queued build", "builds.control", in{"repo": repo, "slug": slow, "action": "discard"})

	dropped, paused := w.file("dropped"), w.file("paused")
	want(t, "over the limit", w.build(dropped).Get("status"), "queued")
	w.control(dropped, "discard")
	want(t, "a discarded build's ticket", w.ticket("T-2").Get("ticket.state"), "triage")
	w.control(paused, "pause")
	w.until(paused, "build.paused")

	w.control(slow, "pause")
	want(t, "a pause during a step", w.build(slow).Get("[status,pending.action]"), `["running","pause"]`)
	w.control(slow, "cancel-pause")
	w.control(slow, "abort")
	w.until(slow, "build.aborted")
	want(t, "an aborted build's ticket", w.ticket("T-1").Get("ticket.state"), "triage")
	left, _ := filepath.Glob(filepath.Join(w.DataDir(), "builds", "*", "*"))
	want(t, "workspaces", left, "[]")

	want(t, "steps while paused", w.ran(paused), "[]")
	w.control(paused, "auto-merge-on")
	w.control(paused, "auto-merge-off")
	w.control(paused, "resume")
	w.until(paused, "build.verified")
	w.until(w.file("behind a green build"), "build.verified")
	want(t, "without consent", w.build(paused).Get("[status,phase]"), `["running","awaiting-consent"]`)
	want(t, "main", w.git("log", "--format=%s"), "Write README")
}

func TestAMovedBaseIsVerifiedAgainAndAConflictBlocks(t *testing.T) {
	w := openShop(t, once(say("Seen.")), `setup = 'echo built > "dep [1]"'
[[repos.steps]]
name = "write"
run = 'cat "$ORCH_SPEC" >> README'
[[repos.steps]]
name = "test"
run = 'test -f "dep [1]" && test ! -f broken'
`)
	first, second := w.file("One"), w.file("Two")
	w.until(first, "build.verified")
	w.until(second, "build.verified")
	w.commit("broken", "")
	w.control(first, "auto-merge-on")
	want(t, "the recheck", w.until(first, "phase.failed").Get("[phase,recheck]"), `["test",true]`)
	want(t, "steps", w.ran(first), "[write test test]")
	w.git("rm", "-q", "broken")
	w.commit("other", "")
	w.resolve(first, "revise-spec", in{"body": "Uno\n"})
	w.until(first, "build.consent-lapsed")
	w.until(first, "build.verified")

	w.commit("more", "")
	w.write("README", "unsaved")
	w.control(first, "auto-merge-on")
	contains(t, w.until(first, "escalation.raised").Get("question").Str, "uncommitted work")
	want(t, "the person's work", w.git("diff", "--name-only"), "README")
	w.git("restore", "README")
	w.resolve(first, "retry", in{})
	want(t, "main", w.until(first, "pr.merged").Get("commit"), w.git("rev-parse", "main"))
	want(t, "files", strings.Fields(w.git("ls-files")), "[README more other]")

	w.control(second, "auto-merge-on")
	want(t, "conflicts", w.until(second, "pr.conflicted").Get("files"), `["README"]`)
	w.resolve(second, "guidance", in{"text": "Again."})
	w.until(second, "build.verified")
	w.control(second, "auto-merge-on")
	w.until(second, "build.completed")
	want(t, "README", w.git("show", "main:README"), "Widgets\nUno\nTwo")
}

func TestAnswersTakeEffectOnABuildThatCouldNotMerge(t *testing.T) {
	w := openShop(t, once(say("Seen.")), `[[repos.steps]]
name = "write"
run = 'cat "$ORCH_SPEC" "$ORCH_GUIDANCE" > README'
[[repos.steps]]
name = "test"
run = 'test ! -f broken'
`)
	slug := w.file("One")
	w.until(slug, "build.verified")
	w.write("README", "unsaved")
	w.control(slug, "auto-merge-on")
	w.until(slug, "escalation.raised")
	w.git("restore", "README")
	w.resolve(slug, "guidance", in{"text": "Say more."})
	w.until(slug, "build.verified")
	if got := w.ran(slug); got != "[write test write test]" {
		t.Fatalf("no step read the guidance: %s", got)
	}
	want(t, "main without new consent", w.git("log", "--format=%s"), "Write README")

	w.commit("broken", "")
	w.control(slug, "auto-merge-on")
	w.until(slug, "escalation.raised")
	w.git("rm", "-q", "broken")
	w.commit("mended", "")
	w.resolve(slug, "retry", in{})
	want(t, "main", w.until(slug, "pr.merged").Get("commit"), w.git("rev-parse", "main"))
	want(t, "files", strings.Fields(w.git("ls-files")), "[README mended]")
	contains(t, w.git("show", "main:README"), "Say more.")
}

func TestRoundsFindingsAndWhatAStepIsGiven(t *testing.T) {
	const licence = "a-licence-that-is-long"
	w := openShop(t, once(say("Seen.")), `[[repos.steps]]
name = "write"
run = 'cat "$ORCH_FAILURE" >> seen; cp "$ORCH_SPEC" spec'
[[repos.steps]]
name = "review"
run = 'echo "too long: $LICENCE$OPENAI_API_KEY"; printf "flaky\r\n\r\n" > "$ORCH_OBSERVATIONS"; exit 3'
review = true
on_fail = "write"
max_rounds = 1
env = ["LICENCE"]
`, "LICENCE="+licence)
	slug := w.file("Old")
	want(t, "observation", w.until(slug, "observation.recorded").Get("summary"), "flaky")
	want(t, "escalation", w.until(slug, "escalation.raised").Get("[kind,rounds]"), `["review",1]`)
	want(t, "log", w.log(slug), "too long: [REDACTED]\n")
	w.fails(422, "allows no more", "builds.answer", in{"repo": repo, "slug": slug, "resolution": "review-round-ceiling", "ceiling": 1})
	w.resolve(slug, "review-round-ceiling", in{"ceiling": 2})
	w.until(slug, "escalation.raised")
	want(t, "steps", w.ran(slug), "[write review write review write review]")

	w.ok("tickets.update", in{"repo": repo, "id": "T-1", "title": "New"})
	w.resolve(slug, "revise-spec", in{})
	w.until(slug, "escalation.raised")
	w.resolve(slug, "dismiss", in{})
	w.control(slug, "auto-merge-on")
	w.until(slug, "build.completed")
	want(t, "the work", w.git("show", "main:spec", "main:seen"), "New\ntoo long: [REDACTED]")
}

func TestAFailedSetupOrATimeoutBlocks(t *testing.T) {
	w := openShop(t, once(say("Seen.")), `setup = 'cat deps'
[[repos.steps]]
name = "hang"
run = 'echo started; sleep 600'
timeout = "300ms"
`)
	slug := w.file("Hang")
	want(t, "error", w.until(slug, "runner.setup-failed").Get("error"), "setup: exit code 1")
	want(t, "status", w.build(slug).Get("status"), "blocked")
	w.commit("deps", "")
	w.resolve(slug, "retry", in{})
	want(t, "error", w.until(slug, "phase.failed").Get("error"), "timed out after 300ms")
	w.fails(422, "cannot be dismissed", "builds.answer", in{"repo": repo, "slug": slug, "resolution": "dismiss"})
}

func TestWithoutIsolationNothingIsDispatched(t *testing.T) {
	w := openShop(t, once(say("Seen.")), "session = 'oncall'\n[[repos.steps]]\nname = 'a'\nrun = 'true'\n[sandbox]\nwrapper = ['false', '{dir}', '{in}', '{out}']\n")
	w.ok("tickets.create", in{"repo": repo, "title": "One", "state": "ready"})
	want(t, "wake", w.await("oncall", "wake.queued").Get("payload.event.type"), "dispatch.failed")
	want(t, "ticket", w.ticket("T-1").Get("[ticket.state,build]"), `["ready",null]`)
	want(t, "available", w.ok("repository.status", in{"repo": repo}).Get("dispatcher.available"), false)
}

func TestAPausedRepositoryHoldsItsBuildsBetweenSteps(t *testing.T) {
	w := openShop(t, once(say("Seen.")), `[[repos.steps]]
name = "wait"
run = 'until test -e "$ORCH_OBSERVATIONS.go"; do sleep 0.02; done'
[[repos.steps]]
name = "next"
run = 'true'
`)
	running, queued := w.file("One"), w.file("Two")
	w.until(running, "phase.started")
	w.ok("repository.bulk_control", in{"repo": repo, "action": "pause"})
	w.ok("tickets.create", in{"repo": repo, "title": "Three", "state": "ready"})
	for w.build(running).Get("status").Str == "running" { // the step's directory appears once it is cloned
		files, _ := filepath.Glob(filepath.Join(w.DataDir(), "builds", "*", running, "out", "observations"))
		for _, file := range files {
			_ = os.WriteFile(file+".go", nil, 0o600)
		}
	}
	w.until(running, "phase.completed")
	w.restart()
	want(t, "steps", w.ran(running)+w.ran(queued), "[wait][]")
	want(t, "the new ticket", w.ticket("T-3").Get("ticket.state"), "ready")
	w.ok("repository.bulk_control", in{"repo": repo, "action": "resume"})
	w.until(running, "build.verified")
	w.until(queued, "phase.started")
	want(t, "the new ticket's build", w.build(w.slugOf("T-3")).Get("status"), "queued")
}
