package main

import (
	"context"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"orchestrator/internal/harness"
	"orchestrator/internal/modeltest"
)

// demo plays the demo, and checks that it leaves nothing behind.
func (w *world) demo(play func(*world) result) result {
	w.Helper()
	temp := w.TempDir()
	r := play(w.with("TMPDIR=" + temp))
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		w.Errorf("the demo left %v", left)
	}
	for _, match := range regexp.MustCompile(`pid (\d+)`).FindAllStringSubmatch(r.out+r.err, -1) {
		if pid, _ := strconv.Atoi(match[1]); syscall.Kill(pid, 0) == nil {
			w.Errorf("the demo left process %d", pid)
		}
	}
	if _, err := os.Stat(w.data); err == nil {
		w.Error("the demo used the real data directory")
	}
	return r
}

func TestDemoApproves(t *testing.T) {
	newWorld(t).demo(func(w *world) result { return w.run("demo", "--yes", "--json") }).exits(0).
		is("tickets", "1", "abortRequests", "1", "buildStatus", "aborted").says("stand-in", "FAIL ten_percent_off", "kill -KILL", "orchestrator approve ")
}

func TestDemoNight(t *testing.T) {
	newWorld(t).demo(func(w *world) result { return w.run("demo", "--night", "--json") }).exits(0).
		is("failures", "41", "tickets", "4", "messages.#", "1", "modelCalls", "14").
		says("stand-in", "41 failures", "40 from 3 flakes", "1 real break", "TestDiscount", "/login?code=")
}

func TestDemoDenies(t *testing.T) {
	newWorld(t).demo(func(w *world) result { return w.pipe("no\n", "demo", "--json") }).exits(0).
		is("tickets", "1", "abortRequests", "0", "buildStatus", "done").says("Denied")
}

func TestDemoIsAnsweredInTheConsole(t *testing.T) {
	newWorld(t).demo(func(w *world) result {
		p := w.start("demo")
		p.stdout.await("Approve?")
		browser := harness.NewVisitor()
		inbox, err := browser.Visit(t.Context(), regexp.MustCompile(`http://\S+`).FindString(p.stdout.String()), nil)
		if err != nil {
			t.Fatal(err)
		}
		find := func(pattern string) string { return regexp.MustCompile(pattern).FindStringSubmatch(inbox.HTML)[1] }
		form := url.Values{"csrf": {find(`name="csrf" value="(\w+)"`)}, "decision": {"approve"}}
		// The demo may be over before the next page has loaded.
		_, _ = browser.Visit(t.Context(), "http://"+inbox.URL.Host+find(`action="(/approvals/[^"]+)"`), form)
		return p.wait()
	}).exits(0).prints("settled in the console", "Nothing was lost")
}

func TestDemoWithNobodyToAsk(t *testing.T) {
	newWorld(t).demo(func(w *world) result { return w.run("demo") }).exits(1).says("--yes")
}

func TestDemoIsInterrupted(t *testing.T) {
	newWorld(t).demo(func(w *world) result {
		p := w.start("demo")
		p.stdout.await("Approve?")
		p.signal(syscall.SIGINT)
		return p.wait()
	}).exits(130)
}

func TestDemoWithAModelOfItsOwnMind(t *testing.T) {
	w := newWorld(t)
	w.useModel(func(_ context.Context, r modeltest.Request) modeltest.Reply {
		if !strings.Contains(r.System, "CI runner") {
			return modeltest.Fail(400, "the notes are missing")
		}
		return modeltest.Say("I would leave it.")
	})
	w.demo(func(w *world) result { return w.run("demo", "--json") }).exits(0).
		is("tickets", "0", "abortRequests", "0", "buildStatus", "done").says("The model is yours", "I would leave it.")
}

func TestDemoWithAModelThatFails(t *testing.T) {
	w := newWorld(t)
	w.useModel(modeltest.Sequence(modeltest.Fail(401, "no")))
	w.demo(func(w *world) result { return w.run("demo", "--yes") }).exits(1).says("credentials", "--stand-in")
}
