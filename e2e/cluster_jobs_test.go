package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"orchestrator/internal/chat"
	"orchestrator/internal/githubtest"
	"orchestrator/internal/logtest"
	"orchestrator/internal/modeltest"
)

// preparePair returns two daemons on one server, which have not started.
func preparePair(t *testing.T, s script, config string) *fleet {
	t.Helper()
	t.Parallel()
	return prepareFleet(t, 2, []*server.Server{logtest.Server(t)}, s, config)
}

func TestEachNotificationIsSentOnceAcrossChangesOfLead(t *testing.T) {
	f := preparePair(t, func(_ context.Context, r modeltest.Request) modeltest.Reply {
		return modeltest.Fail(401, `{"error":{"message":"`+r.LastUser()+`"}}`)
	}, "[[notify]]\nurl_env = \"CHAT\"")
	c := f.daemons[0].channel("CHAT")
	f.daemons[1].Env = append(f.daemons[1].Env, "CHAT="+c.url)
	f.start()
	lead, others := f.lead()
	other := others[0]
	other.post("alpha")
	c.next("", "alpha")

	// A lead that was frozen with a message to retry leaves it to the next.
	c.status.Store(503)
	other.post("bravo")
	<-c.refused
	lead.Signal(syscall.SIGSTOP)
	c.status.Store(0)
	c.next("", "bravo")
	lead.Signal(syscall.SIGCONT)
	f.shared(2)
	lead.post("charlie")
	c.next("", "charlie")

	other.Signal(syscall.SIGTERM)
	want(t, "exit", other.Wait(), nil)
	lead.post("delta")
	c.next("", "delta")
}

func TestAHarvestGoesOnAtTheNextLeadAndIsNotChargedTwice(t *testing.T) {
	g := newGate()
	f := startFleet(t, 2, func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		reply := g.before(oneEach)(ctx, r)
		reply.Usage = chat.Usage{InputTokens: 600}
		return reply
	}, "[orchestrator]\nmax_tokens_per_day = 1000")
	lead, others := f.lead()
	other := others[0]
	other.observe("b1", 2)
	other.harvest("run")
	<-g.arrived
	lead.Signal(syscall.SIGTERM)
	want(t, "exit", lead.Wait(), nil)
	<-g.arrived
	lead.restart()
	close(g.open)
	want(t, "run", lead.harvestUntil("runs.0.status", "completed").Get("[unclaimed,runs.0.tickets]"), `[0,["T-1","T-2"]]`)

	// The first daemon heard of those 600 tokens from the other. Counted twice, they would hold the next run.
	other.Signal(syscall.SIGTERM)
	want(t, "exit", other.Wait(), nil)
	lead.observe("b2", 1)
	lead.harvest("run")
	lead.harvestUntil("runs.#.status", `["completed","completed"]`)
}

// atOnce calls f for each daemon at the same time.
func (f *fleet) atOnce(call func(*world)) {
	var all sync.WaitGroup
	for _, w := range f.daemons {
		all.Go(func() { call(w) })
	}
	all.Wait()
}

func TestGitHubIsServedThroughAnyDaemon(t *testing.T) {
	f, hub := preparePair(t, once(say("Seen.")), ""), githubtest.Start(t)
	widgets := hub.Repo("acme/widgets")
	for _, w := range f.daemons {
		w.Env = append(w.Env, "GITHUB_TOKEN="+githubtest.Token, "GITHUB_WEBHOOK_SECRET="+githubtest.Secret, "GIT_ALLOW_PROTOCOL=file")
		(&hubWorld{w, hub, widgets}).configureHub(`tickets = "github"`, `poll = "1h"`)
	}
	f.start()
	lead, others := f.lead()
	w := &hubWorld{others[0], hub, widgets}
	await := func(what string, done func() bool) {
		t.Helper()
		if !hub.Await(done) {
			t.Fatalf("GitHub never saw %s", what)
		}
	}
	await("the first polls", func() bool { return hub.Count("GET", "/actions/runs") > 0 && hub.Count("GET", "/issues") > 0 })

	polls := hub.Count("GET", "/issues")
	w.deliver(widgets.IssueEvent("opened", widgets.AddIssue(githubtest.Issue{Title: "By hand"}).Number))
	await("a poll after the webhook", func() bool { return hub.Count("GET", "/issues") > polls })

	for i := range 3 {
		f.atOnce(func(w *world) {
			w.ok("tickets.create", in{"repo": repo, "title": "Flake", "cause": fmt.Sprint("Test", i)})
		})
	}
	want(t, "issues", len(widgets.Issues()), 4)

	red := w.mirrorRun(widgets.AddRun(githubtest.Run{}).ID)
	f.atOnce(func(w *world) { w.ok("builds.rerun", red, "Idempotency-Key", "again") })
	want(t, "reruns", hub.Count("POST", rerunPath), 1)

	going := w.mirrorRun(widgets.AddRun(githubtest.Run{Status: "in_progress"}).ID)
	w.ok("builds.control", withField(going, "action", "abort"))
	await("the cancel", func() bool { return hub.Count("POST", "/cancel") == 1 })

	// Only the lead has met the refusal.
	hub.Fail(githubtest.Failure{Method: "GET", Path: "/issues", Status: 401, Message: "Bad credentials"})
	if r, _ := lead.Do(t.Context(), "tickets.list", in{"repo": repo}); r.Status == 200 {
		t.Fatal("the stand-in did not refuse")
	}
	want(t, "health", w.ok("repository.status", in{"repo": repo}).Get("github.state"), "bad-token")

	// A daemon that dies in its turn does not keep the others out.
	kill := sync.OnceFunc(lead.Kill)
	hub.AfterWrite(func(r githubtest.Request) {
		if strings.HasSuffix(r.Path, "/issues") {
			kill()
		}
	})
	last := in{"repo": repo, "title": "Last"}
	if _, err := lead.Do(t.Context(), "tickets.create", last, "Idempotency-Key", "last"); err == nil {
		t.Fatal("the lead answered")
	}
	want(t, "the repeat", w.ok("tickets.create", last, "Idempotency-Key", "last").Get("ticket.id"), "#5")
	want(t, "issues at the end", len(widgets.Issues()), 5)
}
