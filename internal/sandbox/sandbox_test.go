//go:build sandbox

package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/checkout"
	"orchestrator/internal/config"
	"orchestrator/internal/jail"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
	rt "orchestrator/internal/registry/registrytest"
)

// serve has a repository of two commits, in which the file "version" says 1 and then 2.
func serve(t *testing.T, setup string) (*Service, rt.Client) {
	t.Helper()
	t.Parallel()
	origin := t.TempDir()
	git := exec.Command("sh", "-ec", `git init -b main; for v in 1 2; do echo $v >version; git add .; git -c user.name=t -c user.email=t@example.com commit -m $v; done`)
	git.Dir = origin
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	j, err := jail.New(t.Context(), jail.Config{})
	if err != nil {
		t.Fatal(err)
	}
	s := New(t.TempDir(), j, nil, rt.Masker)
	c := rt.Start(t, logtest.Open(t), func(*aggregate.Set) []*registry.Op { return s.Ops() })
	s.sources = checkout.New(t.TempDir(), []config.Repo{{URL: c.Repo, Path: origin, Setup: setup}})
	t.Cleanup(func() { s.Run(t.Context()) }) // that context has ended, so this only stops
	return s, c
}

func sh(c rt.Client, command string) string {
	r := rt.Get[ExecResult](c, "sandbox.exec", rt.In{"command": command})
	return r.Stdout + r.Stderr
}

func TestASandboxLastsUntilItIsReset(t *testing.T) {
	s, c := serve(t, "echo once >>~/setups")
	c.Dry().Do("sandbox.exec", rt.In{"command": "true"})
	made, _ := os.ReadDir(s.dir)
	rt.Equal(t, len(made), 0)

	c.Do("sandbox.write_file", rt.In{"path": "new/dir/f", "content": "/wAK", "encoding": "base64"})
	rt.Equal(t, rt.Get[ReadResult](c, "sandbox.read_file", rt.In{"path": "new/dir/f"}), ReadResult{"base64", 3, "/wAK"})
	rt.Equal(t, rt.Get[ExecResult](c, "sandbox.exec", rt.In{"cwd": "new/dir", "command": "ls; echo " + rt.Secret + " >&2; exit 3"}), ExecResult{3, "f\n", "[REDACTED]\n"})
	for range 2 {
		c.Keyed("k").Do("sandbox.exec", rt.In{"command": "echo keyed >>version"})
	}
	rt.Equal(t, sh(c.Agent(), "cat version ~/setups; git remote"), "2\nkeyed\nonce\n")
	c.Do("sandbox.reset", rt.In{"commit": "main~1"})
	rt.Equal(t, sh(c, "ls; cat version ~/setups"), "version\n1\nonce\n")

	c.Request.Caller.Name = "another"
	rt.Equal(t, sh(c, "cat version"), "2\n")
	c.Repo = "https://example.com/not/configured"
	c.Fails("sandbox.exec", rt.In{"command": "true"}, refused, "[[repos]]")
}

func TestTextIsReadAsItWasWritten(t *testing.T) {
	_, c := serve(t, "")
	const exact = "\ufeffone\r\ntwo\r\f\x1b[1m\n"
	for written, read := range map[string]string{exact: exact, "key " + rt.Secret: "key [REDACTED]"} {
		c.Do("sandbox.write_file", rt.In{"path": "f", "content": written})
		rt.Equal(t, rt.Get[ReadResult](c, "sandbox.read_file", rt.In{"path": "f"}).Content, read)
		rt.Equal(t, sh(c, "wc -c <f"), fmt.Sprintln(len(written)))
	}
}

const refused = 422

func TestAFailedSetupLosesNothing(t *testing.T) {
	_, c := serve(t, "grep -q 2 version || { echo too old; exit 4; }")
	sh(c, "echo mine >work")
	c.Fails("sandbox.reset", rt.In{"commit": "main~1"}, refused, "too old")
	rt.Equal(t, sh(c, "cat work"), "mine\n")
}

func TestASessionsOwnSandbox(t *testing.T) {
	s, c := serve(t, "")
	s.Own = func(string) (string, bool) { return "main~1", true }
	agent := c.Agent()
	rt.Equal(t, sh(agent, "cat version; touch mark"), "1\n")
	rt.Equal(t, sh(c, "ls; cat version"), "version\n2\n")
	for range 2 {
		rt.Equal(t, s.Remove(agent.Request.Actor.Via), nil)
	}
	rt.Equal(t, sh(agent, "ls"), "version\n")
}

func TestPathsStayInTheCheckout(t *testing.T) {
	_, c := serve(t, "")
	outside := t.TempDir()
	sh(c, "ln -s "+outside+" out; ln -s .. up; ln -s version in; mkfifo pipe; head -c 1048577 /dev/zero >big")
	for _, name := range []string{outside + "/f", "../f", "a/../../f", "out/f", "out/new/f", "up/f"} {
		c.Fails("sandbox.read_file", rt.In{"path": name}, 400, "escapes")
		c.Fails("sandbox.write_file", rt.In{"path": name, "content": ""}, 400, "escapes")
		c.Fails("sandbox.exec", rt.In{"cwd": name, "command": "true"}, 400, "escapes")
	}
	written, _ := os.ReadDir(outside)
	rt.Equal(t, len(written), 0)
	rt.Equal(t, rt.Get[ReadResult](c, "sandbox.read_file", rt.In{"path": "in"}).Content, "2\n")
	c.Fails("sandbox.read_file", rt.In{"path": "pipe"}, refused, "not a regular file")
	c.Fails("sandbox.write_file", rt.In{"path": "pipe", "content": "x"}, refused, "not a regular file")
	c.Fails("sandbox.read_file", rt.In{"path": "absent"}, 404, "absent")
	c.Fails("sandbox.read_file", rt.In{"path": "big"}, tooLarge, "1 MiB")
	c.Fails("sandbox.write_file", rt.In{"path": "f", "content": strings.Repeat("x", maxFile+1)}, tooLarge, "1 MiB")
}

const tooLarge = 413

func TestDetachedCommands(t *testing.T) {
	_, c := serve(t, "")
	start := func(command string) string {
		return rt.Get[StartResult](c, "sandbox.start", rt.In{"command": command}).CommandID
	}
	wait := func(id string, seconds int) WaitResult {
		return rt.Get[WaitResult](c, "sandbox.wait", rt.In{"commandId": id, "waitSeconds": seconds})
	}
	sh(c, "mkfifo go")
	id := start("cat go; exit 5")
	rt.Equal(t, wait(id, 0), WaitResult{State: "running"})
	sh(c, "echo hello >go")
	rt.Equal(t, wait(id, 60), WaitResult{State: "exited", ExitCode: new(5), Stdout: "hello\n"})

	for range maxRunningInOne {
		id = start("sleep 600")
	}
	c.Fails("sandbox.start", rt.In{"command": "true"}, refused, "already runs 8")
	c.Do("sandbox.reset", rt.In{})
	rt.Equal(t, wait(id, 0), WaitResult{State: "exited", ExitCode: new(137), Note: "killed, because its sandbox was reset"})
	c.Request.Caller.Name = "another"
	c.Fails("sandbox.wait", rt.In{"commandId": id}, 404, "no command")
}
