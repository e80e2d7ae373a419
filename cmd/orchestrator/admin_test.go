package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"orchestrator/internal/client"
	"orchestrator/internal/modeltest"
)

func TestWithoutADaemon(t *testing.T) {
	w := newWorld(t)
	w.ok().prints("demo", "serve")
	w.ok("version").prints("orchestrator ")
	w.ok("version", "--json").prints(`"version"`)
	w.ok("nats-config").prints("sync_interval")
	w.ok("completion", "bash").prints("__complete")
	w.run("sessions").exits(1).says("orchestrator serve")
	w.run("approvals", "--data-dir", "my dir").exits(1).says("orchestrator serve --data-dir 'my dir'")
	w.run("sessions", "--json").exits(1).is("kind", "internal", "code", "unreachable")
	w.run("aprove").exits(2).says("approve")
	w.run("say", "s").exits(2).says("TEXT is missing")
	w.run("say", "s", "two", "words").exits(2).says("quotes")
	w.run("sessions", "--nope", "--json").exits(2).is("kind", "validation")
	w.run("tokens", "create", "ci").exits(2).says("level")
	w.run("serve", "--log-level", "loud").exits(2).says("debug, info")
	w.with("ORCHESTRATOR_URL=127.0.0.1:1", "ORCHESTRATOR_TOKEN=x").run("sessions").exits(1).says("http://")
}

func TestServe(t *testing.T) {
	w := newWorld(t)
	w.useModel(w.script)
	w.serve("--log-format", "json")
	w.run("serve", "--http", "127.0.0.1:0", "--nats", "127.0.0.1:0").exits(1).says("another daemon")
	w.start("say", "s", "stall").stdout.await("first words")
	w.daemon.signal(syscall.SIGTERM)
	w.daemon.stderr.await(`"msg":"draining"`)
	w.daemon.signal(syscall.SIGINT)
	w.daemon.wait().exits(130)
	w.run("sessions").exits(1).says("no daemon answers", "orchestrator serve")
}

func TestTheFilesTokenStaysWithItsDaemon(t *testing.T) {
	w := served(t)
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another server got a request with %q", r.Header.Get("Authorization"))
	}))
	defer other.Close()
	w.with("ORCHESTRATOR_URL=" + other.URL).run("sessions").exits(1).says("ORCHESTRATOR_TOKEN")
	w.with("ORCHESTRATOR_URL="+other.URL, "ORCHESTRATOR_TOKEN=x").run("sessions", "--data-dir", w.data).exits(1).says("leave one out")
	w.with("ORCHESTRATOR_URL=" + w.clientFile().URL + "/").ok("sessions").prints("oncall")
	w.with("ORCHESTRATOR_TOKEN=wrong").run("sessions").exits(1).says("check ORCHESTRATOR_TOKEN")

	redirect := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer redirect.Close()
	w.with("ORCHESTRATOR_URL="+redirect.URL, "ORCHESTRATOR_TOKEN=x").run("sessions").exits(1).says("not the daemon")
}

func TestCall(t *testing.T) {
	w := served(t)
	ticket := `{"repo":"` + widgets + `","title":"T"}`
	w.write("ticket.json", "\uFEFF"+ticket+"\r\n")
	w.ok("call", "tickets.create", "@ticket.json", "--dry-run").is("dryRun", "true")
	w.run("call", "tickets.create", ticket, "--access", "viewer").exits(1).is("kind", "auth")
	first := w.pipe(ticket, "call", "tickets.create", "-", "--idempotency-key", "k").exits(0).get("ticket.id")
	w.ok("call", "tickets.create", ticket, "--idempotency-key", "k").is("ticket.id", first)
	w.call("tickets.list", "").is("tickets.#", "1")
	w.run("call", "tickets.lst").exits(1).is("kind", "not-found").prints("tickets.list")
	w.run("call", "tickets.list", "{repo:1}").exits(1).is("kind", "validation")
	w.run("call", "tickets.list", "@missing.json").exits(1).prints("missing.json")

	w.ok("tools").prints("builds.control", "sessions.post")
	w.ok("tools", "builds.control").prints("slug", "required", "abort")
	w.ok("tools", "notes", "--json").is("tools.1.name", "notes.read")
	w.run("tools", "builds.contrl").exits(1).says("builds.control")
}

func TestSessions(t *testing.T) {
	w := served(t)
	w.ok("sessions", "create", "nightly", "--title", "Night\nly", "--wake", "phase.*,pr.conflicted").prints("Created session nightly")
	w.ok("sessions").prints("nightly", "Night ly", "oncall")
	w.ok("sessions", "show", "ni").prints("phase.*, pr.conflicted", widgets)
	w.ok("sessions", "wake", "ni", "a.*", "b.*", "--json").is("wake|@ugly", `["a.*","b.*"]`)
	w.run("sessions", "wake", "ni").exits(2).says("--none")
	w.ok("sessions", "wake", "ni", "--none").prints("wakes on nothing")
	w.ok("sessions", "events", "ni").prints("session.created", "session.wake-set")
	w.ok("sessions", "events", "ni", "--after", "1", "--limit", "2", "--json").is("events.#.seq|@ugly", "[2,3]", "cursor", "3")
	w.ok("sessions", "cancel", "ni").prints("nothing to cancel")
	w.run("say", "ni", "fail").exits(1)
	w.ok("sessions", "resume", "ni").prints("running")
	w.ok("sessions", "archive", "ni").prints("now archived")
	w.ok("sessions", "list", "--status", "archived", "--json").is("sessions.#.id|@ugly", `["nightly"]`)
	w.run("say", "nightly", "hi").exits(1).says("archived")

	id := w.hold("held", "A")
	w.ok("__complete", "tail", "on").prints("oncall\t")
	w.ok("__complete", "approve", strings.ToLower(id[:4])).prints(id + "\t")
	w.ok("__complete", "call", "builds.c").prints("builds.control\t")
}

func TestAllJoinsPages(t *testing.T) {
	w := served(t)
	daemon := client.New(func() (client.Endpoint, error) {
		return client.Endpoint{URL: w.clientFile().URL, Token: w.clientFile().Token}, nil
	})
	var making errgroup.Group
	making.SetLimit(64)
	for i := range 1000 {
		making.Go(func() error {
			_, err := client.Call[struct{}](t.Context(), daemon, "sessions.create", client.Input{"repo": widgets, "id": fmt.Sprint("s", i)})
			return err
		})
	}
	if err := making.Wait(); err != nil {
		t.Fatal(err)
	}
	w.ok("sessions").prints("The newest 100; --all")
	w.ok("sessions", "--all", "--json").is("sessions.#", "1001", "cursor", "")
	w.ok("sessions", "get", "s1", "--json").is("id", "s1")
	w.run("sessions", "get", "s").exits(1).says("and more")
}

func TestTokens(t *testing.T) {
	w := served(t)
	as := func(issued result) *world { return w.with("ORCHESTRATOR_TOKEN=" + issued.out) }
	first := as(w.ok("tokens", "create", "lead", "--level", "operator", "--repo", ".", "--expires", "90d"))
	first.ok("say", "theirs", "hi")
	first.run("tokens").exits(1).says("admin")
	w.ok("tokens").prints("lead", "expires in 90d", widgets)
	second := as(w.ok("tokens", "rotate", "lead"))
	first.run("sessions").exits(1)
	second.ok("sessions")
	w.ok("tokens", "revoke", "lead").prints("theirs")
	second.run("sessions", "--json").exits(1).is("kind", "auth")
	w.ok("tokens", "list").prints("revoked")
	w.run("tokens", "create", "x", "--level", "viewer", "--expires", "soon").exits(2).says("90d")
}

func TestInit(t *testing.T) {
	w := newWorld(t)
	w.useModel(w.script)
	w.ok("init").prints(widgets)
	path := filepath.Join(w.dir, "orchestrator.toml")
	written, _ := os.ReadFile(path)
	w.serve()
	w.ok("sessions", "get", "oncall", "--json").is("repo", widgets)

	// Every setting that is shown as a comment loads.
	w.write("orchestrator.toml", regexp.MustCompile(`(?m)^# (\w+ = |  |\])`).ReplaceAllString(strings.Replace(string(written), "# base_url", "## base_url", 1), "$1"))
	w.run("doctor", "--json").is(`checks.#(name=="config").status`, "ok")

	w.write("orchestrator.toml", "# mine\n")
	w.run("init").exits(1).says("--force")
	kept, _ := os.ReadFile(path)
	equal(t, string(kept), "# mine\n")
	w.ok("init", "--force")
	again, _ := os.ReadFile(path)
	equal(t, string(again), string(written))
}

func TestDoctor(t *testing.T) {
	w := newWorld(t)
	status := func(name string) string { return `checks.#(name=="` + name + `").status` }
	w.run("doctor").exits(1).prints("ORCHESTRATOR_MODEL", "orchestrator serve")
	if _, err := os.Stat(w.data); err == nil {
		t.Error("doctor made the data directory")
	}
	w.useModel(modeltest.Sequence(modeltest.Fail(401, `{"error":{"message":"bad key"}}`), modeltest.Fail(404, `{"error":{"message":"no such model"}}`), modeltest.Say("ok")))
	w.run("doctor", "--json").exits(1).is(status("model key"), "fail").prints("OPENAI_API_KEY")
	w.run("doctor", "--json").exits(1).is(status("model"), "fail").prints("configuration")
	w.ok("doctor", "--json").is("ok", "true", status("daemon"), "warn", status("model"), "ok")
	w.serve()
	w.ok("doctor", "--json").is(`checks.#(status!="ok")#|#`, "0")
	w.with("ORCHESTRATOR_TOKEN=wrong").run("doctor", "--json").exits(1).is(status("token"), "fail")

	w.write("orchestrator.toml", "[orchestrator]\napprovals = ['builds.contrl']\n")
	w.ok("doctor", "--json").is(status("approval rules"), "warn").prints("builds.control")
	w.write("orchestrator.toml", "[orchestrator]\nskill = 'missing.md'\n")
	w.run("doctor").exits(1).prints("missing.md")
	w.write("orchestrator.toml", "\n[model]\ntitle = 'x'\n")
	w.run("doctor", "--json").exits(1).is(status("config"), "fail").prints("orchestrator.toml:3")
	w.run("doctor", "--json", "--data-dir", "orchestrator.toml/x").exits(1).is(status("data directory"), "fail")
}

func TestConsoleDrawsAQRCodeOnlyOnATerminal(t *testing.T) {
	w := served(t)
	equal(t, strings.Count(w.ok("console").prints("/login?code=").says("admin").out, "\n"), 1)
	w.terminal("console", "Tickets").wait().exits(0).prints("/login?code=", "█", "public_url")
	w.run("console", "nowhere").exits(1).says("NOWHERE")
}
