// Package registrytest calls operations the way a face or a turn does.
package registrytest

import (
	"context"
	"strings"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

// Secret is a value that Masker hides.
const Secret = "correct-horse-battery-staple"

// Masker is the masker of every Client.
var Masker = text.NewMasker(Secret)

// T is a test, or one run of a property.
type T interface {
	Helper()
	Context() context.Context
	Fatalf(format string, args ...any)
}

// In is an operation's input, without its repo.
type In = map[string]any

// Client makes calls on one repository. Change a copy to call on other terms.
type Client struct {
	T        T
	Registry *registry.Registry
	Repo     string
	// Request is what every call starts from.
	Request registry.Request
}

// Start serves operations from what the log has. Starting again is a restart.
func Start(t T, log *eventlog.Log, ops func(*aggregate.Set) []*registry.Op) Client {
	t.Helper()
	set := aggregate.NewSet(log)
	r := registry.New(set, Masker)
	r.Add(ops(set)...)
	if err := set.Load(t.Context()); err != nil {
		t.Fatalf("load: %v", err)
	}
	return Client{t, r, "https://github.com/acme/widgets", registry.Request{Caller: access.Principal{Name: "oncall", Level: access.Operator}}}
}

// Agent calls as a session's model.
func (c Client) Agent() Client {
	c.Request.Actor = event.Actor{Kind: event.Agent, ID: c.Request.Caller.Name, Via: "triage"}
	return c
}

// At calls at another level.
func (c Client) At(level access.Level) Client {
	c.Request.Caller.Level = level
	return c
}

// Keyed calls with an idempotency key.
func (c Client) Keyed(key string) Client {
	c.Request.IdempotencyKey = key
	return c
}

// Dry makes dry runs.
func (c Client) Dry() Client {
	c.Request.DryRun = true
	return c
}

func (c Client) request(op string, in In) registry.Request {
	c.T.Helper()
	fields := In{"repo": c.Repo}
	for name, value := range in {
		fields[name] = value
	}
	input, err := json.Marshal(fields)
	if err != nil {
		c.T.Fatalf("%s: %v", op, err)
	}
	c.Request.Op, c.Request.Input = op, input
	return c.Request
}

// Try makes a call that may fail.
func (c Client) Try(op string, in In) (string, *fault.Error) {
	c.T.Helper()
	result, failure := c.Registry.Call(c.T.Context(), c.request(op, in))
	return string(result), failure
}

// Do makes a call that must succeed, and returns its JSON.
func (c Client) Do(op string, in In) string {
	c.T.Helper()
	result, failure := c.Try(op, in)
	if failure != nil {
		c.T.Fatalf("%s %.200v: %v", op, in, failure)
	}
	return result
}

// Get is Do with the result decoded.
func Get[R any](c Client, op string, in In) (result R) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Do(op, in)), &result); err != nil {
		c.T.Fatalf("%s: %v", op, err)
	}
	return result
}

// Fails makes a call that must fail with the HTTP status, and the words in its message.
func (c Client) Fails(op string, in In, status int, words string) {
	c.T.Helper()
	result, failure := c.Try(op, in)
	if failure == nil {
		c.T.Fatalf("%s %.200v gave %.200s, want a failure", op, in, result)
	} else if failure.Status() != status || !strings.Contains(failure.Message, words) {
		c.T.Fatalf("%s %.200v failed with %d %q, want %d and %q", op, in, failure.Status(), failure, status, words)
	}
}

// Propose returns what a person would be asked to approve.
func (c Client) Propose(op string, in In) event.Proposal {
	c.T.Helper()
	p, failure := c.Registry.Propose(c.T.Context(), c.request(op, in))
	if failure != nil {
		c.T.Fatalf("propose %s %.200v: %v", op, in, failure)
	}
	return p.Proposal
}

// Equal stops the test unless the two have the same JSON.
func Equal[V any](t T, got, want V) {
	t.Helper()
	a, errA := json.Marshal(got, json.Deterministic(true))
	b, errB := json.Marshal(want, json.Deterministic(true))
	if errA != nil || errB != nil || string(a) != string(b) {
		t.Fatalf("got  %.2000s (%v)\nwant %.2000s (%v)", a, errA, b, errB)
	}
}
