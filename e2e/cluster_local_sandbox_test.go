//go:build sandbox

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func sandboxFleet(t *testing.T, s script) *fleet {
	t.Helper()
	origin := t.TempDir()
	git := exec.Command("sh", "-ec", `git init -b main; echo hello >README; git add .; git -c user.name=t -c user.email=t@example.com commit -m Start`)
	git.Dir = origin
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return startFleet(t, 2, s, fmt.Sprintf("[[repos]]\nurl = %q\npath = %q", repo, origin))
}

func (w *world) hasInSandbox(file string) bool {
	found, _ := filepath.Glob(w.DataDir() + "/sandboxes/*/work/" + file)
	return len(found) > 0
}

func TestSandboxCallsReachTheDaemonThatHasIt(t *testing.T) {
	f := sandboxFleet(t, once(call("sandbox.exec", `{"command":"cat mark"}`)))
	other, rest := f.owner("s")
	holder := rest[0]
	holder.inSandbox("echo here >mark")
	other.post("look")
	want(t, "a turn's call", other.events("s", "tool.completed")[0].Get("payload.result.stdout").Str, "here\n")

	big := strings.Repeat("a\"\n\\", 1<<18)
	other.ok("sandbox.write_file", in{"repo": repo, "path": "big", "content": big})
	want(t, "1 MiB there and back", other.ok("sandbox.read_file", in{"repo": repo, "path": "big"}).Get("content").Str == big, true)
	other.fails(404, "does not exist", "sandbox.read_file", in{"repo": repo, "path": "none"})
	other.ok("sandbox.exec", in{"repo": repo, "command": "touch dry"}, "Orch-Dry-Run", "true")
	want(t, "a dry run ran", holder.hasInSandbox("dry"), false)
	id := other.ok("sandbox.start", in{"repo": repo, "command": "sleep 2.2; echo slow"}).Get("commandId").Str
	want(t, "a long call", other.ok("sandbox.wait", in{"repo": repo, "commandId": id}).Get("stdout").Str, "slow\n")

	const rounds = 10
	for round := range rounds {
		f.onEach(func(_ int, w *world) {
			r, err := w.Do(t.Context(), "sandbox.exec", in{"repo": repo, "command": "echo >>runs"}, "Idempotency-Key", strconv.Itoa(round))
			if err != nil || r.Status != 200 && r.Get("code").Str != "outcome-unknown" {
				t.Errorf("one key at two daemons: %v %v", r, err)
			}
		})
	}
	want(t, "runs", len(other.inSandbox("cat runs")), rounds)

	ctx, hangUp := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = other.Do(ctx, "sandbox.exec", in{"repo": repo, "command": "exec 9>lock; flock 9; touch held; sleep 600", "timeoutSeconds": 300})
	}()
	comesTrue(t, "the command began", func() bool { return holder.hasInSandbox("held") })
	hangUp()
	<-ended
	holder.awaitSandboxUnlocked()

	holder.restart()
	want(t, "after a restart", other.inSandbox("cat mark"), "here\n")
	want(t, "a second copy", other.hasInSandbox("README"), false)
}

func TestSandboxOfAGoneDaemonIsLostAndReplaced(t *testing.T) {
	f := sandboxFleet(t, once(say("Hi.")))
	holder, other := f.daemons[0], f.daemons[1]
	holder.inSandbox("touch old")
	holder.Signal(syscall.SIGKILL)
	other.fails(422, "sandbox-lost", "sandbox.exec", in{"repo": repo, "command": "touch never"})
	want(t, "the fresh one", other.inSandbox("touch new; ls"), "README\nnew\n")
	holder.restart()
	want(t, "through the one that returned", holder.inSandbox("ls"), "README\nnew\n")
	comesTrue(t, "the old copy went", func() bool { return !holder.hasInSandbox("old") })
}

func TestSandboxOfAnArchivedChildGoesWhereverItIs(t *testing.T) {
	f := sandboxFleet(t, once(call("sandbox.exec", `{"command":"touch mine"}`)))
	lead, others := f.lead()
	lead.ok("sessions.create", in{"repo": repo, "id": "oncall", "wake": []string{"phase.failed"}, "split": true})
	for i := 0; i == 0 || !others[0].hasInSandbox("mine"); i++ { // until one falls to the daemon that does not lead
		key := string(rune('G' + i))
		lead.await(lead.failOn("main", "b"+key, key).Get("id").Str, "tool.completed")
	}
	for _, child := range lead.ok("sessions.list", in{}).Get(`sessions.#(parent=="oncall")#.id`).Array() {
		lead.ok("sessions.archive", in{"session": child.Str})
	}
	comesTrue(t, "the sandboxes went", func() bool { return !lead.hasInSandbox("mine") && !others[0].hasInSandbox("mine") })
}
