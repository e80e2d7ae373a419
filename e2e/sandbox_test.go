//go:build sandbox

package e2e

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"orchestrator/internal/modeltest"
)

func withSandbox(t *testing.T, s script, setup string) *world {
	t.Helper()
	t.Parallel()
	origin := t.TempDir()
	git := exec.Command("sh", "-ec", `git init -b main; echo hello >README; git add .; git -c user.name=t -c user.email=t@example.com commit -m Start`)
	git.Dir = origin
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	w := prepare(t, modeltest.New(s), "")
	// The toolchain holds the daemon's home, data directory and config.
	w.configure(fmt.Sprintf("[sandbox]\ntoolchains = [%q]\n[[repos]]\nurl = %q\npath = %q\nsetup = %q", filepath.Dir(w.Dir), repo, origin, setup))
	w.restart()
	return w
}

func (w *world) inSandbox(command string) string {
	w.t.Helper()
	return w.ok("sandbox.exec", in{"repo": repo, "command": command}).Get("stdout").Str
}

// awaitSandboxUnlocked returns when no process that inherited the lock on the sandbox's file "lock" is left.
func (w *world) awaitSandboxUnlocked() {
	w.t.Helper()
	found, _ := filepath.Glob(w.DataDir() + "/sandboxes/*/work/lock")
	if len(found) != 1 {
		w.t.Fatalf("lock files: %q", found)
	}
	f, err := os.Open(found[0])
	if err != nil {
		w.t.Fatal(err)
	}
	defer f.Close()
	want(w.t, "the lock", syscall.Flock(int(f.Fd()), syscall.LOCK_EX), nil)
}

func TestSandboxSeesNothingOfTheDaemon(t *testing.T) {
	w := withSandbox(t, once(call("sandbox.exec", `{"command":"cat README"}`)), "")
	w.post("look")
	want(t, "the agent's command", w.events("s", "tool.completed")[0].Get("payload.result.stdout").Str, "hello\n")

	want(t, "files", w.inSandbox(fmt.Sprintf("find %s -type f -size +0; find %s ~ -mindepth 1", w.Dir, w.DataDir())), "")
	want(t, "variables", w.inSandbox(`cat /proc/[0-9]*/environ | tr '\0' '\n' | cut -d= -f1 | sort -u | xargs`), "HOME LANG OLDPWD PATH PWD\n")
	for _, address := range []string{w.URL, w.NATSURL} {
		u, _ := url.Parse(address)
		dial := fmt.Sprintf("bash -c 'exec 3<>/dev/tcp/%s/%s' 2>&1", u.Hostname(), u.Port())
		want(t, "from the host", exec.Command("sh", "-c", dial).Run(), nil)
		contains(t, w.inSandbox(dial), "refused")
	}
	out, _ := w.Command("doctor").Output()
	contains(t, string(out), "bubblewrap isolates")
}

func TestSandboxTreesDieAtTheDeadlineAndWithTheDaemon(t *testing.T) {
	const tree = "exec 9>lock; flock 9; setsid sleep 600 & "
	w := withSandbox(t, once(say("Hello.")), "echo ran >>setups; mkfifo ready")
	failure := w.fails(422, "sandbox-exec-timeout", "sandbox.exec", in{"repo": repo, "command": tree + "echo so far; wait", "timeoutSeconds": 1})
	contains(t, failure.Get("error").Str, "so far")
	w.awaitSandboxUnlocked()

	id := w.ok("sandbox.start", in{"repo": repo, "command": tree + "echo >ready; wait"}).Get("commandId").Str
	w.inSandbox("cat ready")
	w.Kill()
	w.awaitSandboxUnlocked()
	w.restart()
	w.fails(404, "sandbox-command-lost", "sandbox.wait", in{"repo": repo, "commandId": id})
	want(t, "setups", w.inSandbox("cat setups"), "ran\n")
}

func TestSandboxSetupCutShortStartsAgain(t *testing.T) {
	signal := filepath.Join(t.TempDir(), "signal")
	want(t, "mkfifo", syscall.Mkfifo(signal, 0o600), nil)
	hang := "touch half; echo >" + signal + "; sleep 600"
	w := withSandbox(t, once(say("Hello.")), hang)
	cut := make(chan error)
	go func() {
		_, err := w.Call(t.Context(), "sandbox.exec", in{"repo": repo, "command": "true"})
		cut <- err
	}()
	_, err := os.ReadFile(signal)
	want(t, "the signal", err, nil)
	w.Kill()
	want(t, "the call failed", <-cut != nil, true)
	w.Config = strings.Replace(w.Config, hang, "touch whole", 1)
	w.restart()
	want(t, "files", w.inSandbox("ls"), "README\nwhole\n")
}

func TestSandboxToolsNeedIsolation(t *testing.T) {
	w := start(t, once(say("Hello.")), "[sandbox]\nwrapper = [\"false\", \"{dir}\"]")
	w.fails(404, "sandbox.exec", "sandbox.exec", in{"repo": repo, "command": "true"})
	out, _ := w.Command("doctor").Output()
	contains(t, string(out), "no isolation", "correct wrapper under [sandbox]")
}
