package turn

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

const (
	// maxResult leaves room, within the model's 64 KiB, for the words around a result.
	maxResult = 63 << 10
	// parallelReads bounds the adjacent reads of one step that run together.
	parallelReads = 8
)

// assess takes open calls in order as far as it can without a commit: it runs
// quick reads and refuses what cannot run, up to a call that must be recorded
// as started or held for a person.
func (w *worker) assess(calls []session.Call) (events []event.Payload, _ error) {
	if len(calls) > 0 {
		if err := w.confirm(); err != nil {
			return nil, err
		}
	}
	for len(calls) > 0 && calls[0].Approval == nil {
		if n := w.quickReads(calls); n > 0 {
			results, err := w.executeAll(calls[:n])
			if err != nil {
				return nil, err
			}
			events, calls = append(events, results...), calls[n:]
			continue
		}
		c := calls[0]
		held, failure := w.hold(c)
		switch {
		case failure != nil && w.transient(failure):
			return nil, failure
		case failure != nil:
			events, calls = append(events, session.Failed(w.turn, c.Call, failure)), calls[1:]
			continue
		case held == nil:
			return append(events, &session.ToolStarted{Turn: w.turn, Call: c.Key, Tool: c.Tool}), nil
		}
		events = append(events, held)
		// Ask about the later calls now too, so that a person sees the whole plan.
		// One that fails here may depend on an earlier call, and gets its turn later.
		for _, later := range calls[1:] {
			if later.Approval == nil {
				if held, _ := w.hold(later); held != nil {
					events = append(events, held)
				}
			}
		}
		break
	}
	return events, nil
}

// quickReads counts the leading calls that change nothing and answer at once.
// Calls that are bound to be refused count too.
func (w *worker) quickReads(calls []session.Call) (n int) {
	for _, c := range calls {
		op, err := w.e.Registry.Lookup(c.Tool)
		refused := err != nil || !op.Tool || c.Dropped > 0
		if c.Approval != nil || !refused && (!op.Hints.ReadOnly || op.Waits || w.mayHold(op)) {
			break
		}
		n++
	}
	return n
}

// mayHold is false in shadow mode, where there is nothing to consent to.
func (w *worker) mayHold(op *registry.Op) bool {
	return w.e.rules.For(w.repo).MayHold(op.Name, op.Effects) && !w.e.Registry.Shadows(op, w.repo, w.agent)
}

// hold returns the request for approval that a call needs, if any. A call that
// would be refused anyway fails here, and never reaches a person.
func (w *worker) hold(c session.Call) (*session.ApprovalRequested, *fault.Error) {
	if op, _ := w.e.Registry.Lookup(c.Tool); op == nil || c.Dropped > 0 || !w.mayHold(op) {
		return nil, nil
	}
	p, failure := w.e.Registry.Propose(w.ctx, w.requestFor(c))
	rule := w.e.rules.For(w.repo).Holding(p.Effects)
	if failure != nil || rule == "" {
		return nil, failure
	}
	return &session.ApprovalRequested{Turn: w.turn, ID: newID(w.id), Call: c.Key, Tool: c.Tool, Input: p.Input, Preview: p.Preview,
		ExpiresAt: time.Now().Add(w.e.ApprovalTimeout).UTC().Truncate(time.Millisecond), Rule: rule, Basis: p.Basis}, nil
}

func (w *worker) requestFor(c session.Call) registry.Request {
	return registry.Request{Op: c.Tool, Input: jsontext.Value(c.Arguments), Key: c.Key,
		Repo: w.repo, Actor: w.agent, Caller: w.e.caller(w.agent.ID, w.ceiling)}
}

func (w *worker) executeAll(calls []session.Call) ([]event.Payload, error) {
	results := make([]event.Payload, len(calls))
	run := func(i int) (err error) {
		results[i], err = w.execute(calls[i])
		return err
	}
	var others errgroup.Group
	others.SetLimit(parallelReads - 1)
	for i := 1; i < len(calls); i++ {
		others.Go(func() error { return run(i) })
	}
	return results, cmp.Or(run(0), others.Wait())
}

// execute runs one call. An error means that it has no result yet, and is tried again.
func (w *worker) execute(c session.Call) (*session.ToolCompleted, error) {
	if c.Dropped > 0 {
		return session.Failed(w.turn, c.Call, fault.TooLarge("the call's input", c.Dropped, maxModelText)), nil
	}
	req := w.requestFor(c)
	// No rule held the call when it was assessed, but the state may have moved since.
	req.InDoubt, req.Guard = w.inDoubt, w.e.rules.Unheld("make it again to ask for approval")
	// unchecked is set until an approved call has passed its guard. A failure after that is the call's own.
	unchecked := c.Approval != nil
	if c.Approval != nil {
		basis := c.Approval.Basis
		if req.Input = c.Approval.Input; c.Answer.Input != nil {
			req.Input, basis = c.Answer.Input, c.Answer.Basis
		}
		req.Guard = func(p event.Proposal) error {
			if p.Basis != basis {
				return stale("what the operator was shown has changed")
			}
			unchecked = false
			return nil
		}
	}
	ctx := w.traced()
	if op, err := w.e.Registry.Lookup(c.Tool); err == nil && !op.Hints.ReadOnly && !op.Outside {
		// A write to the log is brief, and finishing it leaves nothing in doubt.
		ctx = context.WithoutCancel(ctx)
	}
	var verdicts []event.Verdict
	req.Verified = func(v []event.Verdict) { verdicts = v }
	start := time.Now()
	result, failure := w.e.Registry.Call(ctx, req)
	var done *session.ToolCompleted
	switch {
	case failure == nil:
		done = &session.ToolCompleted{Turn: w.turn, Call: c.Key, Tool: c.Tool, OK: true, Result: fit(w.e.Masker.ScrubJSON(result))}
	case failure.Code == fault.CodeUnavailable || ctx.Err() != nil:
		return nil, failure
	case unchecked && outOfDate(failure):
		done = session.Failed(w.turn, c.Call, stale(failure.Message))
	default:
		done = session.Failed(w.turn, c.Call, failure)
	}
	done.DurationMs, done.Verdicts = time.Since(start).Milliseconds(), verdicts
	return done, nil
}

func (w *worker) transient(failure *fault.Error) bool {
	return failure.Code == fault.CodeUnavailable || w.interrupted()
}

// outOfDate reports a failure of state in a call whose preview had passed.
func outOfDate(f *fault.Error) bool {
	return f.Kind == fault.Conflict || f.Kind == fault.NotFound || f.Kind == fault.Refusal && f.Code == ""
}

func stale(why string) *fault.Error {
	return fault.Refused("the approval is out of date, so the call did not run: %s", why).WithCode(fault.CodeStale)
}

// fit replaces a result that is too large with its start, and says how to read on.
func fit(result jsontext.Value) jsontext.Value {
	type cut struct {
		Truncated bool   `json:"truncated"`
		Note      string `json:"note"`
		Start     string `json:"start"`
	}
	whole := result
	for keep := maxResult - 1024; len(result) > maxResult; keep -= max(keep/8, 1) {
		result, _ = json.Marshal(cut{true, // valid JSON is valid text, so this cannot fail
			fmt.Sprintf("The call succeeded, but its result of %d bytes was cut. To read on, ask for less at a time, with limit, offset, cursor or grep.", len(whole)),
			text.Cut(string(whole[:maxResult]), keep)})
	}
	return result
}
