// Package scripts makes tools of the programs that a config names.
package scripts

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/oklog/ulid/v2"
	"golang.org/x/sync/semaphore"

	"orchestrator/internal/access"
	"orchestrator/internal/config"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/proc"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

// atOnce is for each tool, so that one which hangs does not hold up the others.
const atOnce = 8

type script struct {
	config.Tool
	host  Host
	slots *semaphore.Weighted
}

// Op checks a script's program and schema, and starts nothing.
func Op(tool config.Tool, host Host) (*registry.Op, error) {
	if err := CheckProgram(tool.Command); err != nil {
		return nil, fmt.Errorf("tool %.80q: %w", tool.Name, err)
	}
	s := &script{tool, host, semaphore.NewWeighted(atOnce)}
	return registry.Dynamic(registry.Spec{
		Name: tool.Name, Description: tool.Description, Returns: "What the script prints.", Level: access.Level(tool.Level),
		Hints:   registry.Hints{ReadOnly: tool.ReadOnly, Destructive: !tool.ReadOnly, Idempotent: tool.Idempotent || tool.ReadOnly},
		Outside: !tool.ReadOnly, Held: tool.Held(), Discriminator: tool.Discriminator,
	}, jsontext.Value(tool.Schema), s.call)
}

func (s *script) call(ctx context.Context, c *registry.Call, repo string, input jsontext.Value) (jsontext.Value, error) {
	plan := registry.ShowInput("Run the script "+s.Name+".", input)
	if c.DryRun && !s.DryRun {
		return nil, c.Proceed(plan)
	}
	queued, cancel := context.WithTimeout(ctx, s.Timeout.Duration)
	defer cancel()
	if s.slots.Acquire(queued, 1) != nil {
		return nil, cmp.Or[error](ctx.Err(), fault.Overloaded("%s is already running %d times, and was not started; try again later", s.Name, atOnce))
	}
	defer s.slots.Release(1)

	env := []string{"ORCH_TOOL=" + s.Name, "ORCH_REPO=" + repo, "ORCH_CALL_KEY=" + cmp.Or(c.Intent.Key, ulid.Make().String())}
	if c.DryRun {
		out, err := s.run(ctx, input, append(env, "ORCH_DRY_RUN=1"), false)
		if err != nil {
			return nil, err
		}
		said := text.Cut(strings.TrimSpace(s.host.Masker.Scrub(string(out))), 16<<10)
		plan.Preview.Details = append(plan.Preview.Details, event.Detail{Name: "The script's preview", Value: said})
	}
	if err := c.Proceed(plan); err != nil {
		return nil, err
	}
	out, err := s.run(ctx, input, env, !s.ReadOnly)
	if err != nil {
		return nil, err
	}
	return c.ResultOf(out, s.host.Masker), nil
}

func (s *script) run(ctx context.Context, input jsontext.Value, env []string, writes bool) ([]byte, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout.Duration, fmt.Errorf("timed out after %s and was killed", s.Timeout))
	defer cancel()

	cmd, stderr := s.host.Command(s.Command, s.Env)
	stdout := &capped{limit: s.MaxOutput, stop: stop}
	cmd.Env, cmd.Stdin, cmd.Stdout = append(cmd.Env, env...), bytes.NewReader(slices.Concat(input, []byte("\n"))), stdout
	group, kill, err := proc.StartTethered(cmd)
	if err != nil {
		return nil, registry.ToolFailed("%s could not be started: %v", s.Name, err)
	}
	select {
	case <-group.Exited:
	case <-ctx.Done():
	}
	kill()
	switch code, signal := group.Status(); {
	case stdout.err != nil:
		err = stdout.err
	case signal != 0:
		err = cmp.Or(context.Cause(ctx), errors.New("was ended by a signal: "+signal.String()))
	case code != 0:
		return nil, registry.ToolFailed("%s failed with exit status %d%s", s.Name, code, stderr.Suffix())
	default:
		return stdout.data, nil
	}
	failure := registry.CutOff(writes, fmt.Sprintf("to %s %v", s.Name, err))
	failure.Message += stderr.Suffix()
	return nil, failure
}

// capped collects output, and stops the run at the first byte too many.
type capped struct {
	data  []byte
	limit int
	stop  context.CancelCauseFunc
	err   error
}

func (c *capped) Write(p []byte) (int, error) {
	if len(c.data)+len(p) > c.limit {
		c.err = fmt.Errorf("gave output past its limit of %d bytes (max_output) and was killed", c.limit)
		c.stop(c.err)
		return 0, c.err
	}
	c.data = append(c.data, p...)
	return len(p), nil
}
