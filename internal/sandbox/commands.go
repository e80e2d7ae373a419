package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/jail"
	"orchestrator/internal/registry"
)

const (
	maxCommand = 64 << 10
	// Detached commands: how many run in one sandbox and in all, how many are remembered, and for how long one runs.
	maxRunningInOne = 8
	maxRunning      = 64
	maxRemembered   = 256
	maxLifetime     = time.Hour
	// killedCode is what a shell reports for SIGKILL.
	killedCode = 137
)

// StartInput is the input of sandbox.start.
type StartInput struct {
	registry.Repo
	Command string `json:"command" jsonschema:"required,minLength=1" jsonschema_description:"The command, which sh -c runs."`
	Cwd     string `json:"cwd,omitzero" jsonschema:"maxLength=4096" jsonschema_description:"The directory to run in, relative to the checkout. By default its root."`
}

// Canonicalise refuses what could not be run.
func (in *StartInput) Canonicalise() error {
	switch {
	case len(in.Command) > maxCommand:
		return fault.TooLarge("command", len(in.Command), maxCommand)
	case strings.ContainsRune(in.Command, 0):
		return fault.Invalid("command must not contain a NUL character")
	}
	return checkPath("cwd", cmp.Or(in.Cwd, "."))
}

func (in *StartInput) preview(summary string) *event.Preview {
	p := &event.Preview{Summary: summary}
	p.Show("command", in.Command)
	p.Show("directory", cmp.Or(in.Cwd, "."))
	return p
}

// ExecInput is the input of sandbox.exec.
type ExecInput struct {
	StartInput
	TimeoutSeconds int `json:"timeoutSeconds,omitzero" jsonschema:"minimum=1,maximum=300,default=120" jsonschema_description:"When the command, and all that it started, is killed."`
}

// ExecResult is the result of sandbox.exec.
type ExecResult struct {
	ExitCode int    `json:"exitCode"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
}

// A command is one run in a sandbox.
type command struct {
	jail.Command
	stdout, stderr *output

	// The rest is for detached ones. The code and the note may be read once done is closed.
	id, box string
	cancel  context.CancelCauseFunc
	done    chan struct{}
	code    int
	note    string
}

func (s *Service) prepare(c *registry.Call, b box, in *StartInput, timeout time.Duration) (*command, error) {
	limit := maxOutput
	if c.Intent.Actor.Kind == event.Agent {
		limit = modelOutput
	}
	cmd := &command{stdout: newOutput(s.masker, limit), stderr: newOutput(s.masker, limit), box: b.dir}
	cmd.Command = jail.Command{Dir: b.work(), Home: b.home(), Cwd: in.Cwd, Script: in.Command, Timeout: timeout, Stdout: cmd.stdout, Stderr: cmd.stderr}
	return cmd, b.checkDir(cmp.Or(in.Cwd, "."))
}

func (s *Service) exec(ctx context.Context, c *registry.Call, in *ExecInput) (ExecResult, error) {
	return use(ctx, s, c, in.Repo, in.preview("Run a command in the sandbox."), func(b box) (ExecResult, error) {
		cmd, err := s.prepare(c, b, &in.StartInput, time.Duration(in.TimeoutSeconds)*time.Second)
		if err != nil {
			return ExecResult{}, err
		}
		code, err := s.jail.Run(ctx, cmd.Command)
		result := ExecResult{code, cmd.stdout.end(), cmd.stderr.end()}
		if errors.Is(err, jail.ErrTimeout) {
			err = fault.Refused("the command was killed after %d s; raise timeoutSeconds, or use sandbox.start\nstdout:\n%s\nstderr:\n%s",
				in.TimeoutSeconds, brief(result.Stdout), brief(result.Stderr)).WithCode(CodeTimeout)
		}
		return result, err
	})
}

// StartResult is the result of sandbox.start.
type StartResult struct {
	CommandID string `json:"commandId"`
}

func (s *Service) start(ctx context.Context, c *registry.Call, in *StartInput) (StartResult, error) {
	return use(ctx, s, c, in.Repo, in.preview("Start a detached command in the sandbox."), func(b box) (StartResult, error) {
		cmd, err := s.prepare(c, b, in, maxLifetime)
		if err == nil {
			err = s.detach(context.WithoutCancel(ctx), cmd)
		}
		return StartResult{cmd.id}, err
	})
}

func (s *Service) detach(ctx context.Context, cmd *command) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var here []string
	var running int
	for _, c := range s.commands {
		if !c.exited() {
			if running++; c.box == cmd.box {
				here = append(here, c.id)
			}
		}
	}
	switch {
	case s.stopped:
		return fault.Overloaded("the daemon is stopping")
	case len(here) >= maxRunningInOne:
		return fault.Refused("this sandbox already runs %d detached commands (%s); wait for one, or end them all with sandbox.reset", len(here), strings.Join(here, ", "))
	case running >= maxRunning:
		return fault.Overloaded("the daemon already runs %d detached commands; try again when one has ended", running)
	case len(s.commands) >= maxRemembered:
		oldest := slices.IndexFunc(s.commands, (*command).exited)
		s.commands = slices.Delete(s.commands, oldest, oldest+1)
	}
	cmd.id, cmd.done = s.boot+newName(), make(chan struct{})
	ctx, cmd.cancel = context.WithCancelCause(ctx)
	s.commands = append(s.commands, cmd)
	s.detached.Go(func() {
		defer close(cmd.done)
		defer cmd.cancel(nil)
		code, err := s.jail.Run(ctx, cmd.Command)
		cmd.stdout.end()
		cmd.stderr.end()
		switch cmd.code = killedCode; {
		case err == nil:
			cmd.code = code
		case errors.Is(err, jail.ErrTimeout):
			cmd.note = fmt.Sprintf("killed after %.0f minutes", maxLifetime.Minutes())
		case ctx.Err() != nil:
			cmd.note = "killed, because " + context.Cause(ctx).Error()
		default:
			slog.Error("cannot run a detached command", "err", err)
			cmd.note = "it could not be started; the daemon's log says why"
		}
	})
	return nil
}

func (c *command) kill(why string) { c.cancel(errors.New(why)) }

func (c *command) exited() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (s *Service) commandsIn(dir string) []*command {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.commands), func(c *command) bool { return c.box != dir })
}

func (s *Service) killIn(dir, why string) {
	for _, c := range s.commandsIn(dir) {
		c.kill(why)
		<-c.done
	}
}

// WaitInput is the input of sandbox.wait.
type WaitInput struct {
	registry.Repo
	CommandID   string `json:"commandId" jsonschema:"required,minLength=1,maxLength=64" jsonschema_description:"What sandbox.start returned."`
	WaitSeconds int    `json:"waitSeconds,omitzero" jsonschema:"minimum=0,maximum=300,default=30" jsonschema_description:"How long to wait for the command to exit. 0 only looks."`
}

// WaitResult is the result of sandbox.wait.
type WaitResult struct {
	State    string `json:"state"`
	ExitCode *int   `json:"exitCode,omitzero"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	// Note says why the command did not end by itself.
	Note string `json:"note,omitzero"`
}

func (s *Service) wait(ctx context.Context, c *registry.Call, in *WaitInput) (WaitResult, error) {
	b, err := s.boxOf(c, in.Repo)
	if err != nil {
		return WaitResult{}, err
	}
	commands := s.commandsIn(b.dir)
	i := slices.IndexFunc(commands, func(c *command) bool { return c.id == in.CommandID })
	switch {
	case i < 0 && len(in.CommandID) == 2*nameLen && !strings.HasPrefix(in.CommandID, s.boot):
		return WaitResult{}, fault.Missing("command %q was lost: it is from before the daemon restarted, which kills every command; "+
			"the files that it wrote are still there, unless the sandbox was lost too", in.CommandID).WithCode(CodeLost)
	case i < 0:
		return WaitResult{}, fault.Missing("this sandbox has no command %q; the daemon remembers its last %d", in.CommandID, maxRemembered)
	}
	cmd := commands[i]
	select {
	case <-cmd.done:
	case <-time.After(time.Duration(in.WaitSeconds) * time.Second):
	case <-ctx.Done():
		return WaitResult{}, ctx.Err()
	}
	result := WaitResult{State: "running"}
	if cmd.exited() {
		result = WaitResult{State: "exited", ExitCode: &cmd.code, Note: cmd.note}
	}
	result.Stdout, result.Stderr = cmd.stdout.String(), cmd.stderr.String()
	return result, nil
}
