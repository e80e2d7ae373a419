package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
)

func (w *world) build(op, slug, members string) result {
	w.Helper()
	return w.call("builds."+op, `,"slug":"`+slug+`"`+members)
}

func (w *world) reported(slug string) string {
	w.Helper()
	return w.build("events", slug, "").get("events.#.type|@ugly")
}

// awaitEvent waits until a build that is being run has that many events.
func (w *world) awaitEvent(slug string, seq int) result {
	w.Helper()
	for range 1000 {
		r := w.run("call", "builds.events", fmt.Sprintf(`{"repo":%q,"slug":%q,"cursor":%d,"waitSeconds":30}`, widgets, slug, seq-1))
		if r.code == 0 {
			return r
		}
	}
	w.Fatalf("build %s never got to event %d", slug, seq)
	return result{}
}

func TestRunReports(t *testing.T) {
	w := served(t)
	token := strings.TrimSpace(w.ok("tokens", "create", "ci", "--level", "reporter").out)
	const secret = "correct-horse-battery-staple"
	ci := w.with("ORCHESTRATOR_DATA_DIR="+t.TempDir(), "ORCHESTRATOR_URL="+w.clientFile().URL, "ORCHESTRATOR_TOKEN="+token,
		"DEPLOY_PASSWORD="+secret, "BUILD_URL=https://ci.example.com/7")

	r := ci.pipe("in\x00\xff\n", "run", "--slug", "feature/x", "--", "sh", "-c", "cat; echo err >&2").exits(0)
	equal(t, r.out+r.err, "in\x00\xff\nerr\n")
	equal(t, w.reported("feature-x"), `["build.created","phase.started","phase.completed","build.completed"]`)
	w.build("get", "feature-x", "").is("status", "done", "outcome", "succeeded", "branch", "main", "url", "https://ci.example.com/7", "artifacts.0.kind", "log")

	ci.run("run", "--slug", "b", "--phase", "test", "sh", "-c", "echo "+secret+" $ORCHESTRATOR_TOKEN; exit 3").exits(3).prints(secret)
	events := w.build("events", "b", "").is("events.2.type", "phase.failed", "events.2.payload.phase", "test", "events.2.payload.exitCode", "3", "events.3.payload.outcome", "failed")
	equal(t, strings.Contains(events.out, secret), false)
	w.build("artifact", "b", "").is("content", "[REDACTED] [REDACTED]\n")
	w.start("tail", gjson.Get(w.ok("failures", "--json").out, "failures.0.session").Str).stdout.await("phase.failed on build b")

	ci.run("run", "--slug", "c", "--", "no-such-program").exits(127).says("no-such-program")
	w.build("artifact", "c", "").prints("no-such-program")
	w.write("plain", "")
	ci.run("run", "--", "./plain").exits(126)
	ci.run("run", "--", "sh", "-c", "kill -KILL $$").exits(137)
	ci.run("run", "--hold", "10ms", "--slug", "held", "false").exits(1)
	w.build("get", "held", "").is("status", "done", "outcome", "failed")
	w.call("builds.list", `,"scope":"all"`).is("builds.#", "6")
}

func TestRunNeedsNoDaemon(t *testing.T) {
	w := newWorld(t)
	gone := httptest.NewServer(nil)
	gone.Close()
	stop := make(chan struct{})
	hung := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-stop }))
	defer hung.Close()
	defer close(stop)
	var runs []*process
	for _, url := range []string{"", gone.URL, hung.URL, "not a URL"} {
		runs = append(runs, w.with("ORCHESTRATOR_URL="+url, "ORCHESTRATOR_TOKEN=x").start("run", "--hold", "1h", "--", "sh", "-c", "echo out; exit 4"))
	}
	for _, p := range runs {
		r := p.wait().exits(4).says("warning")
		equal(t, r.out, "out\n")
		equal(t, strings.Count(r.err, "\n"), 1)
	}
}

// stubborn has a child that ignores SIGTERM. Both hold fd 3, whose end shows that both are gone.
const stubborn = `(trap '' TERM; echo started; while :; do sleep 1; done) & wait`

func TestRunObeysAbortAfterARestart(t *testing.T) {
	w := served(t)
	gone, held, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer gone.Close()
	p := w.command("run", "--slug", "b", "--", "sh", "-c", stubborn)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.ExtraFiles = p.stdout, p.stderr, []*os.File{held}
	p.started(p.cmd.Start()).stdout.await("started")
	held.Close()
	w.awaitEvent("b", 2)
	w.kill()
	w.serve()
	w.build("control", "b", `,"action":"abort"`)
	p.wait().exits(143)
	_, _ = io.ReadAll(gone)
	equal(t, w.reported("b"), `["build.created","phase.started","build.abort-requested","build.aborted"]`)
	w.build("artifact", "b", "").prints("started")

	// The slug's old abort is not this run's.
	w.ok("run", "--slug", "b", "true")
	w.build("get", "b", "").is("status", "done", "attempt", "2")
}

func TestRunPausesAndHolds(t *testing.T) {
	w := served(t)
	p := w.start("run", "--slug", "b", "--hold", "1h", "--", "sh", "-c", `read line; echo "got $line"; exit 5`)
	w.awaitEvent("b", 2)
	w.build("control", "b", `,"action":"pause"`)
	w.awaitEvent("b", 4).is("events.0.type", "build.paused")
	p.press("it\n")
	w.build("get", "b", "").is("status", "paused")
	equal(t, p.stdout.String(), "")
	w.build("control", "b", `,"action":"resume"`)
	p.stderr.await("stays open")
	w.build("get", "b", "").is("status", "running", "lastFailure.phase", "build")
	w.build("control", "b", `,"action":"abort"`)
	p.wait().exits(5).prints("got it")
	w.build("get", "b", "").is("status", "aborted")
}

func TestRunForwardsSignals(t *testing.T) {
	w := served(t)
	p := w.start("run", "--slug", "b", "--", "sh", "-c", `trap 'echo usr1' USR1; trap 'exit 9' TERM; echo ready; while :; do sleep 1 & wait; done`)
	p.stdout.await("ready")
	p.signal(syscall.SIGUSR1)
	p.stdout.await("usr1")
	p.signal(syscall.SIGTERM)
	p.wait().exits(9)
	// A cancelled job is no failure, and wakes nobody.
	equal(t, w.reported("b"), `["build.created","phase.started","build.aborted"]`)

	tty := w.terminal("run", "--", "sh", "-c", `read line; echo "got $line"; exec sleep 600`)
	tty.press("it\n")
	tty.stdout.await("got it")
	tty.press("\x03")
	tty.wait().exits(130)
}

func TestRunPipes(t *testing.T) {
	w := newWorld(t)
	pid, err := strconv.Atoi(strings.TrimSpace(w.ok("run", "--", "sh", "-c", "sleep 600 & echo $!").out))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, syscall.Kill(pid, syscall.SIGKILL), nil) // it was left alone

	// As in `run -- yes | head -1`.
	p := w.command("run", "--", "yes")
	out, _ := p.cmd.StdoutPipe()
	p.started(p.cmd.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	out.Close()
	equal(t, line, "y\n")
	p.wait().exits(141)
}

// behindAPoorProxy reaches the daemon by a proxy that has a body limit, and loses the first reply to each keyed write.
func (w *world) behindAPoorProxy() *world {
	target, _ := url.Parse(w.clientFile().URL)
	daemon := httputil.NewSingleHostReverseProxy(target)
	var seen sync.Map
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		if r.ContentLength > 1<<20 {
			_, _ = io.Copy(io.Discard, r.Body)
			rw.WriteHeader(http.StatusRequestEntityTooLarge)
		} else if _, again := seen.LoadOrStore(key, true); again || key == "" {
			daemon.ServeHTTP(rw, r)
		} else {
			daemon.ServeHTTP(httptest.NewRecorder(), r)
			rw.WriteHeader(http.StatusBadGateway)
		}
	}))
	w.Cleanup(proxy.Close)
	return w.with("ORCHESTRATOR_URL="+proxy.URL, "ORCHESTRATOR_TOKEN="+w.clientFile().Token)
}

func TestRunThroughAPoorProxy(t *testing.T) {
	w := served(t)
	w.behindAPoorProxy().
		run("run", "--slug", "b", "--", "sh", "-c", "echo first; yes | head -c 1200000; echo last; exit 1").exits(1)
	equal(t, w.reported("b"), `["build.created","phase.started","phase.failed","build.completed"]`)
	w.build("artifact", "b", `,"grep":"first|left out|last"`).is("meta.matches", "3")
}
