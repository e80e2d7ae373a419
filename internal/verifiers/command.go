package verifiers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/config"
	"orchestrator/internal/event"
	"orchestrator/internal/proc"
	"orchestrator/internal/scripts"
	"orchestrator/internal/text"
)

const (
	timeout   = 2 * time.Second
	maxAnswer = 64 << 10
)

type command struct {
	config.Verifier
	host scripts.Host
}

func commandCheck(c config.Verifier, host scripts.Host, p pool) (func(context.Context, *subject) finding, error) {
	if err := scripts.CheckProgram(c.Command); err != nil {
		return nil, err
	}
	cmd := &command{c, host}
	return func(ctx context.Context, call *subject) (f finding) {
		err := p.do(ctx, func() error {
			out, err := cmd.run(ctx, call)
			if err == nil {
				f, err = cmd.interpret(out)
			}
			return err
		})
		if err == nil {
			return f
		}
		// A call that was ended blocks too, or a shutdown would let an unchecked result into the log.
		outcome := event.Block
		if call.op.Hints.ReadOnly && ctx.Err() == nil {
			outcome = event.Warn
		}
		return finding{outcome: outcome, reason: "the result could not be checked: " + err.Error()}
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
	cmd, _ := c.host.Command(c.Command, c.Env) // its stderr may quote the result
	cmd.Stdin, cmd.Stdout, cmd.WaitDelay = bytes.NewReader(append(stdin, '\n')), &out, timeout/10
	group, kill, err := proc.StartTethered(cmd)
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
	kill()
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
	f.remark = text.Line(c.host.Masker.Scrub(strings.TrimSpace(remark)), 500)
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
