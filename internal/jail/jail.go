// Package jail runs untrusted shell commands apart from the host, under
// bubblewrap or a configured wrapper.
package jail

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"time"

	"orchestrator/internal/text"
)

// Where a command finds the directories that it was given.
const (
	WorkDir = "/workspace"
	HomeDir = "/home/sandbox"
	InDir   = "/run/orchestrator/in"
	OutDir  = "/run/orchestrator/out"
)

// The limits that apply where Config names none.
const (
	DefaultMaxProcesses = 1024
	DefaultTmpMiB       = 1024
)

// ErrTimeout says that a command was killed at its deadline.
var ErrTimeout = errors.New("the command ran out of time")

// Config says what commands see, and how much they may use.
type Config struct {
	// Wrapper replaces bubblewrap, and then answers for isolation and limits.
	Wrapper []string
	// Toolchains are host directories shown read-only, and put on PATH.
	Toolchains []string
	// Hide are host paths kept out of sight even below a system or toolchain directory.
	Hide []string
	// Path is the host's PATH. Commands get those of its directories that they can see.
	Path string
	// Network gives every command the host's network.
	Network      bool
	MaxProcesses int
	// TmpMiB bounds each of the directories that are kept in memory.
	TmpMiB int
}

// Command is one shell script to run.
type Command struct {
	// Dir is a host directory, writable at WorkDir.
	Dir string
	// Cwd is relative to Dir.
	Cwd    string
	Script string
	// Env holds NAME=value entries, beside PATH, HOME and LANG.
	Env []string
	// In, Out and Home are optional host directories: read-only at InDir, writable at
	// OutDir, and writable at HomeDir. Without Home, the home is empty and is thrown away.
	In, Out, Home string
	Network       bool
	// Timeout is none if zero.
	Timeout        time.Duration
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Jail runs commands. It is safe for concurrent use.
type Jail struct {
	run     func(context.Context, Command) (int, error)
	network bool
}

// New returns a jail that has been seen to work. The error says why there is none, and how to get one.
func New(ctx context.Context, cfg Config) (*Jail, error) {
	j := &Jail{network: cfg.Network}
	if len(cfg.Wrapper) > 0 {
		j.run = wrapper(cfg.Wrapper).run
		if err := j.probe(ctx); err != nil {
			return nil, fmt.Errorf("the wrapper does not work (%w); correct wrapper under [sandbox], which must show {dir} at %s and run the arguments that follow it", err, WorkDir)
		}
		return j, nil
	}
	program, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, errors.New("bubblewrap is not installed; install it (apt install bubblewrap, on Linux only), or set wrapper under [sandbox]")
	}
	b, err := newBubblewrap(program, cfg)
	if err != nil {
		return nil, err
	}
	j.run = b.run
	if err := j.probe(ctx); err != nil {
		return nil, fmt.Errorf("bubblewrap does not work here (%w); it takes version 0.7 or later, prlimit from util-linux, "+
			"and a host that allows user namespaces; or set wrapper under [sandbox]", err)
	}
	return j, nil
}

func (j *Jail) probe(ctx context.Context) error {
	var stderr bytes.Buffer
	code, err := j.Run(ctx, Command{Script: ":", Timeout: time.Minute, Stderr: &stderr})
	if err == nil && code == 0 {
		return nil
	}
	if said := text.Line(stderr.String(), 300); said != "" {
		return errors.New(said)
	}
	return cmp.Or(err, fmt.Errorf("exit status %d", code))
}

// Run returns the command's exit code once it and all that it started have ended. At the
// deadline the error is ErrTimeout, and when ctx ends it is ctx.Err(). The daemon's death kills them too.
func (j *Jail) Run(ctx context.Context, c Command) (exitCode int, err error) {
	if err := ctx.Err(); err != nil {
		return -1, err
	}
	limited := ctx
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	// The signal for a parent's death follows the thread that started the process, so nobody else may end this one.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c.Network = c.Network || j.network
	code, err := j.run(limited, c)
	if (code != 0 || err != nil) && limited.Err() != nil {
		return -1, cmp.Or(ctx.Err(), ErrTimeout)
	}
	return code, err
}

// shell is what runs inside. The outer shell stays, since process 1 reaps orphans and ignores signals as no script expects.
func (c Command) shell() []string {
	return []string{"/bin/sh", "-c", `cd "$1" && /bin/sh -c -- "$2"; exit $?`, "sandbox", path.Join(WorkDir, c.Cwd), c.Script}
}

func (c Command) environ() []string {
	return slices.Concat([]string{"HOME=" + HomeDir, "LANG=C.UTF-8"}, c.Env)
}

func (c Command) process(argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...) //nolint:noctx // the callers kill the whole tree, not the one process
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = "/", c.Stdin, c.Stdout, c.Stderr
	return cmd
}
