//go:build sandbox

package jail_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"orchestrator/internal/jail"
)

// standIn plays a container's client.
var standIn = []string{"bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/usr", "/usr", "--ro-bind", "/bin", "/bin",
	"--ro-bind", "/lib", "/lib", "--ro-bind-try", "/lib64", "/lib64", "--dev", "/dev",
	"--bind", "{dir}", jail.WorkDir, "--ro-bind", "{in}", jail.InDir, "--bind", "{out}", jail.OutDir}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, cfg jail.Config) *jail.Jail {
	t.Helper()
	j, err := jail.New(t.Context(), cfg)
	must(t, err)
	return j
}

func eachKind(t *testing.T, test func(*testing.T, *jail.Jail)) {
	t.Run("bubblewrap", func(t *testing.T) { test(t, open(t, jail.Config{})) })
	t.Run("wrapper", func(t *testing.T) { test(t, open(t, jail.Config{Wrapper: standIn})) })
}

func run(t *testing.T, j *jail.Jail, c jail.Command) (int, string) {
	t.Helper()
	var out strings.Builder
	c.Stdout, c.Stderr, c.Timeout = &out, &out, 30*time.Second
	code, err := j.Run(t.Context(), c)
	must(t, err)
	return code, out.String()
}

func write(t *testing.T, name, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o700))
	must(t, os.WriteFile(name, []byte(content), 0o700))
}

func TestACommandGetsWhatItWasGiven(t *testing.T) {
	t.Setenv("OF_THE_HOST", "leak")
	eachKind(t, func(t *testing.T, j *jail.Jail) {
		dir, in, out := t.TempDir(), t.TempDir(), t.TempDir()
		write(t, dir+"/sub/a", "a")
		write(t, in+"/b", "b")
		code, said := run(t, j, jail.Command{Dir: dir, Cwd: "sub", In: in, Out: out, Env: []string{"D=d"}, Stdin: strings.NewReader("c"),
			Script: "cat a " + jail.InDir + "/b -; echo $D$OF_THE_HOST; echo e >" + jail.OutDir + "/e; rm " + jail.InDir + "/b 2>/dev/null || exit 7"})
		if e, _ := os.ReadFile(out + "/e"); code != 7 || said != "abcd\n" || string(e) != "e\n" {
			t.Errorf("exit %d, output %q, file %q", code, said, e)
		}
	})
}

func TestTheEnvironmentIsOnNoCommandLine(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/bwrap", "#!/bin/sh\necho \"$@\" >>"+dir+"/seen\nPATH='"+os.Getenv("PATH")+"'\nbwrap=$(command -v bwrap)\nunset PATH\nexec $bwrap \"$@\"")
	t.Setenv("PATH", dir)
	j := open(t, jail.Config{})
	long := strings.Repeat("x", 100_000) // more than a pipe holds
	_, said := run(t, j, jail.Command{Env: []string{"KEY=a=b hush", "EMPTY=", "LONG=" + long}, Script: `echo "$KEY${EMPTY-unset}" ${#LONG}`})
	seen, err := os.ReadFile(dir + "/seen")
	must(t, err)
	if said != "a=b hush 100000\n" || strings.Contains(string(seen), "hush") {
		t.Errorf("output %q, arguments %.2000q", said, seen)
	}
	if _, err := j.Run(t.Context(), jail.Command{Env: []string{"KEY=a\x00b"}, Script: ":"}); err == nil {
		t.Error("a NUL was let through")
	}
}

func TestHiddenPathsStayHiddenInAToolchain(t *testing.T) {
	top := t.TempDir()
	for _, name := range []string{"data/token", "config.toml", "home/key", "home/sdk/state/token"} {
		write(t, filepath.Join(top, name), "private")
	}
	write(t, top+"/home/sdk/bin/tool", "#!/bin/sh\necho public")
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(top, link))
	j := open(t, jail.Config{Toolchains: []string{top, link, top + "/home/sdk"},
		Hide: []string{link + "/data", top + "/config.toml", top + "/home", top + "/home/sdk/state"}})
	_, said := run(t, j, jail.Command{Script: "tool; grep -rs private " + top + " " + link + "/; " +
		"for d in / /usr /etc /dev " + top + " " + top + "/data /proc/sys/kernel/hostname; do test -w $d && echo $d; done; ls /etc/shadow 2>/dev/null"})
	if said != "public\n" {
		t.Errorf("output %q", said)
	}
}

type cancelOnWrite context.CancelFunc

func (c cancelOnWrite) Write(p []byte) (int, error) { c(); return len(p), nil }

func TestNothingOutlivesACommand(t *testing.T) {
	// The lock is held for as long as any descendant lives.
	const orphan = "exec 9>lock; flock 9; setsid sleep 600 >/dev/null 2>&1 & "
	eachKind(t, func(t *testing.T, j *jail.Jail) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for _, end := range []struct {
			jail.Command
			want error
		}{
			{jail.Command{Script: orphan + "true"}, nil},
			{jail.Command{Script: orphan + "sleep 600", Timeout: 300 * time.Millisecond}, jail.ErrTimeout},
			{jail.Command{Script: orphan + "echo; sleep 600", Stdout: cancelOnWrite(cancel)}, context.Canceled},
		} {
			end.Dir = t.TempDir()
			if _, err := j.Run(ctx, end.Command); !errors.Is(err, end.want) {
				t.Errorf("got %v, want %v", err, end.want)
			}
			lock, err := os.Create(end.Dir + "/lock")
			must(t, err)
			must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
			lock.Close()
		}
	})
}

func TestLimits(t *testing.T) {
	j := open(t, jail.Config{MaxProcesses: 16, TmpMiB: 1})
	if code, said := run(t, j, jail.Command{Script: "for i in $(seq 40); do sleep 600 & done; wait"}); code == 0 ||
		!strings.Contains(said, "fork") && !strings.Contains(said, "more than 16 processes") {
		t.Errorf("40 processes: exit %d, %q", code, said)
	}
	for _, dir := range []string{"/tmp", "/dev/shm", jail.HomeDir} {
		if _, said := run(t, j, jail.Command{Script: "head -c 2000000 /dev/zero >" + dir + "/big"}); !strings.Contains(said, "No space") {
			t.Errorf("2 MB in %s: %q", dir, said)
		}
	}
}

func TestNoIsolationSaysWhy(t *testing.T) {
	for want, cfg := range map[string]jail.Config{
		"correct wrapper":    {Wrapper: []string{"false", "{dir}"}},
		"correct toolchains": {Toolchains: []string{t.TempDir() + "/absent"}},
	} {
		if _, err := jail.New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
