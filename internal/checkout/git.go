package checkout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"orchestrator/internal/proc"
	"orchestrator/internal/text"
)

const (
	gitTimeout  = 10 * time.Minute
	authorName  = "orchestrator"
	authorEmail = "orchestrator@localhost"
)

// A command is one run of git.
type command struct {
	dir   string
	args  []string
	stdin io.Reader
	// stdout, if set, gets the output, which is then not returned.
	stdout io.Writer
	// settings are pairs of key and value. They travel in the environment, and so reach no disk.
	settings []string
	env      []string
	// asUser keeps the user's git configuration, which says how to reach and check out their repositories.
	asUser bool
	// finish lets git outlive the daemon, so that a user's repository is not left locked or half updated.
	finish bool
}

var always = []string{
	"core.hooksPath", os.DevNull, "core.fsmonitor", "false", "core.quotePath", "false", "gc.autoDetach", "false",
	"submodule.recurse", "false", "http.lowSpeedLimit", "1", "http.lowSpeedTime", "60",
}

// inherited are the prefixes of git's variables that say how to reach a repository. The rest could point it at another.
var inherited = []string{"GIT_SSH", "GIT_SSL", "GIT_PROXY", "GIT_EXEC_PATH=", "GIT_CONFIG_GLOBAL=", "GIT_CONFIG_SYSTEM=", "GIT_CONFIG_NOSYSTEM="}

func (c command) environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !slices.ContainsFunc(inherited, func(p string) bool { return strings.HasPrefix(entry, p) })
	})
	env = append(env, "LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never")
	settings := slices.Concat(always, c.settings)
	if !c.asUser {
		env = append(env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
		settings = append(settings, "user.name", authorName, "user.email", authorEmail, "core.attributesFile", os.DevNull)
	}
	for i := range len(settings) / 2 {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, settings[2*i]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, settings[2*i+1]))
	}
	return append(append(env, c.env...), fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(settings)/2))
}

// gitError is git's own account of a failure.
type gitError struct {
	verb, stderr string
	code         int
}

func (e *gitError) Error() string {
	return fmt.Sprintf("git %s exited with %d: %s", e.verb, e.code, text.Line(e.stderr, 1000))
}

// saidNo reports whether git exited with 1, which is how its queries answer in the negative.
func saidNo(err error) bool {
	e, ok := errors.AsType[*gitError](err)
	return ok && e.code == 1
}

// run returns the output without its last newline, also when git fails.
func (c command) run(ctx context.Context) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if c.finish {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", c.dir}, c.args...)...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.environ(), c.stdin, &stdout, &stderr
	if c.stdout != nil {
		cmd.Stdout = c.stdout
	}
	// Git removes its locks on SIGTERM.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 2 * time.Second
	if err := c.wait(cmd); cmd.ProcessState == nil {
		return "", fmt.Errorf("cannot run git: %w", err)
	}
	out := strings.TrimSuffix(stdout.String(), "\n")
	switch {
	case cmd.ProcessState.Success():
		return out, nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("git %s: %w", c.args[0], ctx.Err())
	}
	return out, &gitError{verb: c.args[0], stderr: stderr.String(), code: cmd.ProcessState.ExitCode()}
}

// wait runs cmd in a session of its own, where ssh finds no terminal to prompt on.
func (c command) wait(cmd *exec.Cmd) error {
	if c.finish {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		return cmd.Run()
	}
	group, err := proc.Start(cmd)
	if err == nil {
		<-group.Exited
	}
	return err
}
