package registry

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/sjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// The faces that a call can come by.
const (
	FaceHTTP = "http"
	FaceNATS = "nats"
	FaceMCP  = "mcp"
	// FaceDaemon is that of Plumbing.
	FaceDaemon = "daemon"
)

// An Auditor keeps a row for each call.
type Auditor interface {
	Open(Arrival) Row
}

// Arrival is a call as it came. Nothing in it has been checked or masked.
type Arrival struct {
	Face, Tool string
	Actor      event.Actor
	Input      jsontext.Value
	// Repo is the one that the caller is bound to, if any.
	Repo string
}

// Row is the record of one call in progress.
type Row interface {
	// Witness puts the row into the call's own commit.
	aggregate.Witness
	// Bind gives the call's repository, if it has one, and says that its input is valid.
	Bind(repo string)
	// Begin stores the row of an Outside write that is about to run.
	Begin(context.Context) error
	Close(context.Context, Ending)
}

// Ending is how a call ended.
type Ending struct {
	Result   jsontext.Value
	Failure  *fault.Error
	DryRun   bool
	Verdicts []event.Verdict
}

// Refused records a call that a face turned away before Call.
func (r *Registry) Refused(req Request, why error) {
	if row := r.open(req); row != nil {
		row.Close(context.Background(), Ending{Failure: r.shown(fault.From(why))})
	}
}

// open returns nil for a call that gets no row here.
func (r *Registry) open(req Request) Row {
	op := r.ops[req.Op]
	if req.Plumbing {
		if op == nil || op.Hints.ReadOnly || req.DryRun {
			return nil
		}
		req.Face = FaceDaemon
	}
	if r.Auditor == nil || req.Face == "" {
		return nil
	}
	input := req.Input
	if op != nil && op.Outside {
		input = withoutVerbatim(op, input)
	}
	return r.Auditor.Open(Arrival{Face: req.Face, Tool: req.Op, Actor: req.actor(), Input: input, Repo: req.Repo})
}

func withoutVerbatim(op *Op, input jsontext.Value) jsontext.Value {
	empty, _ := op.decode(nil, jsontext.Value("{}")) // only its type matters
	in, ok := empty.(Verbatim)
	if !ok {
		return input
	}
	name, _ := in.Verbatim()
	if !input.IsValid(lenientText) {
		return nil
	}
	input, _ = sjson.DeleteBytes(input, name) // the path is a plain name
	return input
}

func (req Request) actor() event.Actor {
	if req.Actor.Kind == "" {
		return event.Actor{Kind: event.Human, ID: req.Caller.Name}
	}
	return req.Actor
}

// witness makes a write's row as durable as the write.
func (b *bound) witness(ctx context.Context, c *Call) {
	if !b.op.Outside && !b.op.Remote {
		c.Intent.Witness = b.row
		return
	}
	check := c.Intent.Check
	c.Intent.Check = func(p event.Proposal) error {
		if check != nil {
			if err := check(p); err != nil {
				return err
			}
		}
		return b.row.Begin(ctx)
	}
}
