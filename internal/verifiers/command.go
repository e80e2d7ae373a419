package verifiers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/config"
	"orchestrator/internal/event"
	"orchestrator/internal/proc"
	"orchestrator/internal/text"
)

const (
	timeout   = 2 * time.Second
	maxAnswer = 64 << 10
)

type command struct {
	config.Verifier
	path, dir string
	env       []string
	mask      *text.Masker
}

func commandCheck(c config.Verifier, host Host, p pool) (func(context.Context, *subject) finding, error) {
	path, err := exec.LookPath(c.Command[0])
	if err != nil {
		return nil, fmt.Errorf("its program cannot be run: %w", err)
	}
	cmd := &command{Verifier: c, path: path, dir: host.Dir, env: []string{}, mask: host.Masker}
	for _, name := range c.Env {
		if value := host.Getenv(name); value != "" {
			cmd.env = append(cmd.env, name+"="+value)
		}
	}
	return func(ctx context.Context, call *subject) (f finding) {
		err := p.do(ctx, func() error {
			out, err := cmd.run(ctx, call)
			if err == nil {
				f, err = cmd.interpret(out)
			}
			return err
		})
		switch {
		case err == nil:
			return f
		case ctx.Err() != nil:
			// Otherwise a shutdown would let an unchecked result into the log.
			return finding{outcome: event.Block, reason: "the call ended before its result was checked"}
		case call.op.Hints.ReadOnly:
			f.outcome = event.Warn
		default:
			f.outcome = event.Block
		}
		return finding{outcome: f.outcome, reason: "the result could not be checked: " + err.Error()}
	}, nil
}

func (c *command) run(ctx context.Context, call *subject) (string, error) {
	stdin, err := json.Marshal(struct {
		Tool   string         `json:"tool"`
		Input  jsontext.Value `json:"input"`
		Result jsontext.Value `json:"result"`
	}{call.op.Name, call.input, call.result}, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err != nil {
		return "", errors.New("it is not JSON")
	}
	var out head
	group, err := proc.Start(&exec.Cmd{Path: c.path, Args: c.Command, Dir: c.dir, Env: c.env,
		Stdin: bytes.NewReader(append(stdin, '\n')), Stdout: &out, WaitDelay: 200 * time.Millisecond})
	if err != nil {
		return "", err
	}
	select {
	case <-group.Exited:
	case <-time.After(timeout):
		err = fmt.Errorf("the command timed out after %s", timeout)
	case <-ctx.Done():
		err = ctx.Err()
	}
	group.Signal(syscall.SIGKILL)
	<-group.Exited
	if code, _ := group.Status(); err == nil && code != 0 {
		err = fmt.Errorf("the command exited with status %d", code)
	}
	return string(out), err
}

// interpret reads `warn some words` or {"outcome": "warn", "message": "some words"}.
func (c *command) interpret(out string) (finding, error) {
	out = strings.TrimSpace(strings.TrimPrefix(out, "\ufeff"))
	var word, remark string
	if gjson.Valid(out) {
		answer := gjson.Parse(out)
		word, remark = cmp.Or(answer.Get("outcome").Str, answer.Str), answer.Get("message").Str
	} else if word = out; strings.ContainsAny(out, ": \t\r\n") {
		i := strings.IndexAny(out, ": \t\r\n")
		word, remark = out[:i], out[i+1:]
	}
	f := failed(c.Verifier, "the command objected to the result")
	f.remark = text.Line(c.mask.Scrub(strings.TrimSpace(remark)), 500)
	switch event.Outcome(strings.ToLower(word)) {
	case event.Pass:
		return passed, nil
	case event.Warn:
		f.outcome = event.Warn
	case event.Block:
	default:
		return f, errors.New("the command did not answer pass, warn or block")
	}
	return f, nil
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxAnswer-len(*h))]...)
	return len(p), nil
}
