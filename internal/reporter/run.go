// Package reporter runs a command as a reported build. Nothing that happens to
// the daemon changes the command's output or exit code, short of an abort.
package reporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"

	"orchestrator/internal/builds"
	"orchestrator/internal/client"
	"orchestrator/internal/proc"
	"orchestrator/internal/render"
	"orchestrator/internal/text"
)

// abortGrace is the time between an abort's SIGTERM and its SIGKILL.
const abortGrace = 5 * time.Second

// The exit codes that a shell gives.
const (
	cannotRun = 126
	notFound  = 127
)

var (
	// cancelling signals mean that someone wants the run over, which is no failure of the build.
	cancelling = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	passing    = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT}
)

// Options describe a run.
type Options struct {
	Command []string
	Source
	Slug, Phase string
	// Hold is how long a failed build stays open.
	Hold   time.Duration
	Client *client.Client
	// Unavailable, if set, is why nothing can be reported.
	Unavailable error
	Log         *render.Writer
}

type run struct {
	*link
	mask    *text.Masker
	capture *capture
	signals chan os.Signal
	group   *proc.Group // nil unless the command is running
	paused  bool
	// stopped says who ended the run, if the command did not end by itself.
	stopped string
}

// Run runs the command on this process's stdin, stdout and stderr, and returns the code to exit with.
func Run(ctx context.Context, o Options) int {
	r := &run{link: openLink(ctx, o), mask: text.NewMasker(text.SecretsFromEnv(os.Environ())...), capture: newCapture(), signals: make(chan os.Signal, 16)}
	defer r.close()
	for _, sig := range slices.Concat(cancelling, passing) {
		if !signal.Ignored(sig) { // as under nohup, which the command then inherits
			signal.Notify(r.signals, sig)
		}
	}
	// With this, a closed stdout is an error to the copier and not our death.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	command := text.Line(shellescape.QuoteCommand(r.masked(o.Command)), 1000)
	r.send(builds.TypeCreated, payload{Command: command}, nil)
	r.send(builds.TypePhaseStarted, payload{Phase: o.Phase}, nil)
	code, how := r.execute()
	if o.Unavailable != nil {
		return code
	}
	log := &buildLog{r.capture.text(r.mask), r.capture.total}
	switch {
	case code == 0:
		r.send(builds.TypePhaseCompleted, payload{Phase: o.Phase}, log)
		r.await(r.send(builds.TypeCompleted, payload{Outcome: "succeeded"}, nil), log)
	case r.stopped != "":
		r.await(r.send(builds.TypeAborted, payload{Reason: r.stopped, ExitCode: code}, log), log)
	default:
		r.fail(payload{Phase: o.Phase, Error: text.Line(command, 200) + " " + how + lastLine(log.text), ExitCode: code}, log)
	}
	return code
}

func (r *run) masked(words []string) []string {
	out := make([]string, len(words))
	for i, word := range words {
		out[i] = r.mask.Scrub(word)
	}
	return out
}

func lastLine(log string) string {
	log = strings.TrimSpace(text.Tail(log, 4096))
	if log == "" {
		return ""
	}
	return "; its last line: " + text.Line(log[strings.LastIndexByte(log, '\n')+1:], 300)
}

// execute runs the command to its end, and says how it ended.
func (r *run) execute() (code int, how string) {
	cmd := exec.Command(r.Command[0], r.Command[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the caller's PATH decides, as in their shell
	}
	out, err := newOutput(os.Stdout, os.Stderr, r.capture)
	if err == nil {
		defer r.flush(out)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, out.stdout, out.stderr
		r.group, err = proc.Start(cmd)
	}
	if err != nil {
		why := fmt.Sprintf("orchestrator: cannot run %s: %v\n", r.Command[0], cmp.Or(errors.Unwrap(err), err))
		r.Log.Text(render.Red, why)
		r.capture.add([]byte(why))
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return notFound, "was not found"
		}
		return cannotRun, "could not be run"
	}

	aborted := r.supervise()
	code, killedBy := r.group.Status()
	r.group = nil
	switch {
	case aborted:
		return cmp.Or(code, 128+int(syscall.SIGTERM)), ""
	case killedBy != 0:
		return code, fmt.Sprintf("was ended by a signal (%v)", killedBy)
	}
	return code, fmt.Sprintf("exited with status %d", code)
}

// flush waits for the last output to be taken, unless a signal says not to.
func (r *run) flush(out *output) {
	flushed := make(chan struct{})
	go func() { out.close(); close(flushed) }()
	for {
		select {
		case <-flushed:
			return
		case sig := <-r.signals:
			if r.forward(sig) {
				select {
				case <-flushed:
				case <-time.After(2 * linger):
				}
				return
			}
		}
	}
}

func (r *run) supervise() (aborted bool) {
	for {
		select {
		case <-r.group.Exited:
			return false
		case sig := <-r.signals:
			if r.forward(sig) {
				r.stopped = fmt.Sprintf("its runner got a signal (%v)", sig)
			}
		case control := <-r.controls:
			if r.obey(control) {
				r.group.Stop(abortGrace)
				return true
			}
		}
	}
}

func (r *run) signal(sig syscall.Signal) {
	if r.group != nil {
		r.group.Signal(sig)
	}
}

// forward passes a signal on, and reports whether it asks for the run to end.
func (r *run) forward(sig os.Signal) (cancels bool) {
	switch cancels = slices.Contains(cancelling, sig); {
	case cancels:
		r.signal(sig.(syscall.Signal))
		if r.paused {
			r.obey(builds.Resume.EventType())
		}
	case sig == syscall.SIGTSTP: // a group in a session of its own would ignore it
		r.signal(syscall.SIGSTOP)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	case sig != syscall.SIGCONT || !r.paused:
		r.signal(sig.(syscall.Signal))
	}
	return cancels
}

// obey carries out a pause or a resume, and reports whether the control is an abort.
func (r *run) obey(control string) (abort bool) {
	switch control {
	case builds.Abort.EventType():
		r.stopped = "an abort was requested"
		r.Log.Linef(render.Yellow, "orchestrator: build %s is aborted on request", r.Slug)
		return true
	case builds.Pause.EventType():
		r.paused = true
		r.signal(syscall.SIGSTOP)
		r.send(builds.TypePaused, payload{}, nil)
		r.Log.Linef(render.Yellow, "orchestrator: build %s is paused on request", r.Slug)
	case builds.Resume.EventType(), builds.CancelPause.EventType(): // the second can cross our report of the pause
		r.paused = false
		r.signal(syscall.SIGCONT)
		r.send(builds.TypeResumed, payload{}, nil)
		r.Log.Linef(render.Yellow, "orchestrator: build %s is resumed", r.Slug)
	}
	return false
}

func (r *run) fail(failure payload, log *buildLog) {
	sent := r.send(builds.TypePhaseFailed, failure, log)
	if r.Hold > 0 {
		// A build that the daemon has not heard of is not worth holding.
		if !r.await(sent, log) {
			return
		}
		if log = nil; r.hold() {
			r.await(r.send(builds.TypeAborted, payload{Reason: r.stopped, ExitCode: failure.ExitCode}, nil), nil)
			return
		}
	}
	if r.await(r.send(builds.TypeCompleted, payload{Outcome: "failed"}, nil), log) && render.IsTerminal(os.Stderr) {
		r.Log.Linef(render.Dim, "orchestrator: reported the failure as build %s", r.Slug)
	}
}

func (r *run) hold() (aborted bool) {
	r.Log.Linef(render.Yellow, "orchestrator: build %s failed, and stays open for %v unless it is aborted", r.Slug, r.Hold)
	for over := time.After(r.Hold); ; {
		select {
		case <-over:
			return false
		case sig := <-r.signals:
			if r.forward(sig) {
				return false
			}
		case control := <-r.controls:
			if r.obey(control) {
				return true
			}
		}
	}
}

// await reports whether a report was stored, before patience ran out or a signal came.
func (r *run) await(sent <-chan error, log *buildLog) bool {
	for start := time.Now(); ; {
		// Patience grows if the daemon answers meanwhile.
		left := r.patience(log) - time.Since(start)
		if left <= 0 {
			r.warn(errors.New("the daemon did not answer in time"))
			return false
		}
		select {
		case err := <-sent:
			return err == nil
		case <-time.After(left):
		case sig := <-r.signals:
			if r.forward(sig) {
				// A signal often comes twice, from a terminal and from a parent, so the report gets a moment more.
				start = start.Add(-max(left-time.Second, 0))
			}
		}
	}
}
