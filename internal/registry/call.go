package registry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/access"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// Request is one call, from any face or from a turn.
type Request struct {
	Op     string
	Input  jsontext.Value // empty means {}
	Caller access.Principal
	// Face is what the call came by. A turn's call has none, since its session's log is its audit row.
	Face string
	// Actor is who the call is attributed to; by default the caller, as a human.
	Actor event.Actor
	// Repo binds the call to a repository, and to the operations that are tools.
	Repo string
	// Key is the key that a turn minted for the call.
	Key string
	// IdempotencyKey is the key that a client chose.
	IdempotencyKey string
	DryRun         bool
	// Guard, if set, may stop the call once its effects are known. They start with the call's own.
	Guard func(event.Proposal) error
	// InDoubt says that the call may have run already. Its key is then looked
	// up even if the caller has since lost access.
	InDoubt bool
	// Committed, if set, is called when an operation that goes on to wait has its
	// write on disk. It may be called more than once, or never.
	Committed func()
	// Verified, if set, gets the verifiers' verdicts on the result.
	Verified func([]event.Verdict)
	// Plumbing marks a call that a part of the daemon makes for its own ends. Neither shadow mode nor verifiers apply,
	// and it is audited only if it writes.
	Plumbing bool
}

// The headers of a call, alike on every face that has them.
const (
	HeaderIdempotencyKey = "Idempotency-Key"
	HeaderDryRun         = "Orch-Dry-Run"
	HeaderAccess         = "Orch-Access"
)

// NewRequest reads a face's headers into a request.
func NewRequest(op string, input []byte, caller access.Principal, header func(name string) string) (Request, error) {
	req := Request{Op: op, Input: input, Caller: caller, IdempotencyKey: header(HeaderIdempotencyKey)}
	switch dry := header(HeaderDryRun); strings.ToLower(dry) {
	case "true":
		req.DryRun = true
	case "", "false":
	default: // a misspelt dry run must not become a real one
		return req, fault.Invalid("%s must be true or false, not %.20q", HeaderDryRun, dry)
	}
	if name := header(HeaderAccess); name != "" {
		level, err := access.ParseLevel(name)
		if err != nil {
			return req, err
		}
		req.Caller.Level = access.Lower(caller.Level, level)
	}
	return req, nil
}

// Proposed is the outcome of a dry run.
type Proposed struct {
	event.Proposal
	// Input is validated and canonical, with defaults applied. It has no `repo` if the call is bound.
	Input jsontext.Value
}

// Call runs a request and returns its result as JSON.
func (r *Registry) Call(ctx context.Context, req Request) (result jsontext.Value, failure *fault.Error) {
	if r.Monitor != nil {
		var ended func(*fault.Error)
		ctx, ended = r.Monitor(ctx, r.ops[req.Op], req)
		defer func() { ended(failure) }()
	}
	row, end := r.open(req), Ending{}
	defer func() {
		if failure = r.settle(ctx, req.Op, failure, recover()); row != nil {
			end.Result, end.Failure = result, failure
			row.Close(ctx, end)
		}
	}()
	b, err := r.bind(req)
	var out any
	if err == nil {
		if b.row = row; row != nil {
			row.Bind(b.repo)
		}
		out, err = r.call(ctx, b)
	}
	if err == nil {
		result, err = marshalResult(out)
	}
	if _, end.DryRun = out.(DryRunResult); err == nil && !end.DryRun {
		result, err = r.verify(ctx, b, result)
		end.Verdicts = b.verdicts
	}
	if err != nil {
		return nil, fault.From(err)
	}
	return result, nil
}

// Propose says what a request would do, and does nothing.
func (r *Registry) Propose(ctx context.Context, req Request) (p Proposed, failure *fault.Error) {
	defer func() { failure = r.settle(ctx, req.Op, failure, recover()) }()
	b, err := r.bind(req)
	if err == nil {
		p.Proposal, err = b.propose(ctx)
	}
	if err == nil {
		p.Input, err = b.canonical()
	}
	if err != nil {
		return p, fault.From(err)
	}
	return p, nil
}

// settle turns a panic into a failure, logs hidden causes, and masks what an error echoes.
func (r *Registry) settle(ctx context.Context, op string, failure *fault.Error, panicked any) *fault.Error {
	if panicked != nil {
		failure = fault.From(fmt.Errorf("panic: %v\n%s", panicked, debug.Stack()))
	}
	if failure == nil {
		return nil
	}
	if failure.Kind == fault.Internal && ctx.Err() == nil {
		slog.Error("an operation failed", "operation", op, "error", r.masker.Mask(failure.Error()))
	}
	return r.shown(failure)
}

func marshalResult(out any) (jsontext.Value, error) {
	return json.Marshal(out, json.Deterministic(true), lenientText)
}

func (r *Registry) shown(failure *fault.Error) *fault.Error {
	shown := *failure
	shown.Message = r.masker.Scrub(shown.Message)
	return &shown
}

// DryRunResult takes the place of the result in a dry run.
type DryRunResult struct {
	DryRun  bool          `json:"dryRun"`
	Preview event.Preview `json:"preview"`
	// Shadow explains a dry run that the caller did not ask for.
	Shadow string `json:"shadow,omitzero"`
}

// Shadows reports whether shadow mode turns the actor's call into a dry run.
func (r *Registry) Shadows(op *Op, repo string, actor event.Actor) bool {
	return actor.Kind == event.Agent && !op.Hints.ReadOnly && !op.Scratch && r.Shadowed[repo]
}

func (r *Registry) call(ctx context.Context, b *bound) (any, error) {
	req := b.req
	if shadowed := !req.Plumbing && r.Shadows(b.op, b.repo, req.Actor); shadowed || req.DryRun {
		p, err := b.propose(ctx)
		out := DryRunResult{DryRun: true, Preview: p.Preview}
		if shadowed {
			out.Shadow = "This repository is in shadow mode: the call was recorded for a person to review, and changed nothing. Do not repeat it."
		}
		return out, err
	}
	c := b.newCall()
	switch {
	case b.op.Hints.ReadOnly && req.Guard != nil:
		if err := req.Guard(b.withOwnEffect(event.Proposal{})); err != nil {
			return nil, err
		}
	case b.op.Hints.ReadOnly:
	case b.denied != nil:
		c.Intent.Check = func(event.Proposal) error { return b.denied }
	case req.Guard != nil:
		c.Intent.Check = func(p event.Proposal) error { return req.Guard(b.withOwnEffect(p)) }
	}
	if b.row != nil && !b.op.Hints.ReadOnly {
		b.witness(ctx, c)
	}
	if req.IdempotencyKey != "" && !b.op.Hints.ReadOnly {
		if err := r.claim(ctx, b, c); err != nil {
			return nil, err
		}
	}
	if b.op.Outside {
		return r.callOutside(ctx, b, c)
	}
	out, err := b.op.run(ctx, c, b.input)
	if b.unmasked = c.unmasked; err != nil {
		return nil, cmp.Or(b.denied, r.release(ctx, b, fault.From(err)), err)
	}
	return out, nil
}
