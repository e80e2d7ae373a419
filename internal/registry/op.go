// Package registry is the table of operations and the one path that calls them.
package registry

import (
	"context"
	"reflect"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
)

// Spec is what an operation declares about itself.
type Spec struct {
	Name        string
	Description string
	// Returns describes the result, for the reference.
	Returns string
	Level   access.Level
	// Reporters also lets a reporter call it, whatever Level says.
	Reporters bool
	Hints     Hints
	// Tool offers it to the model. Its input must embed Repo.
	Tool bool
	// Waits marks a read that may hold its reply for long.
	Waits bool
	// Outside marks a write whose effect is not in the log, and so cannot be looked up
	// after a crash. Its handler calls Call.Proceed, and stops when its context ends.
	Outside bool
	// Remote marks a write that commits its intent and then asks another service, where it can be
	// looked up after a crash. That commit does not say how the call ended, so it carries no audit row.
	Remote bool
	// Scratch marks a write that changes only the caller's own sandbox, and so runs in shadow mode too.
	Scratch bool
	// Held makes an agent's every call wait for a person, whatever the approval rules are.
	Held bool
	// Discriminator is the input field that `tool:qualifier` rules match.
	Discriminator string
	// Effects are the other tools whose rules can hold this one; see event.Proposal.
	Effects []string
	// MaxInput raises the limit on the input's size.
	MaxInput int
}

// Hints are the MCP annotations. ReadOnly is also relied on: such a call is
// neither recorded before it runs nor keyed.
type Hints struct {
	ReadOnly    bool `json:"readOnly"`
	Destructive bool `json:"destructive"`
	Idempotent  bool `json:"idempotent"`
}

// Read is the hints of every pure read.
var Read = Hints{ReadOnly: true, Idempotent: true}

// Call is what a handler knows of its caller. Handlers that write pass Intent
// to aggregate.Write, and their plan to Tx.Do.
type Call struct {
	Caller access.Principal
	Intent aggregate.Intent
	// DryRun is for work that comes before the plan, such as storing a blob.
	DryRun bool

	id        string
	proceeded bool
	// unmasked is the result before masking, if that changed it.
	unmasked  jsontext.Value
	committed func()
}

// Committed says that the call's write is on disk. An operation that then waits
// calls it first, so that a face which keeps calls in order can start the next.
func (c *Call) Committed() {
	if c.committed != nil {
		c.committed()
	}
}

// Proceed is Tx.Do for an Outside write. The handler goes on only if it returns nil.
func (c *Call) Proceed(p event.Proposal) error {
	if c.Intent.Check != nil {
		if err := c.Intent.Check(p); err != nil {
			return err
		}
	}
	c.proceeded = true
	c.Committed()
	return nil
}

// Repo is embedded in the input of an operation on one repository. The handler
// gets it normalised, and only if the caller may reach it.
type Repo struct {
	Repo string `json:"repo" jsonschema:"required,minLength=1" jsonschema_description:"The repository's origin URL."`
}

// OptionalRepo is Repo for a filter. Without it, the handler must leave out what
// the caller does not see.
type OptionalRepo struct {
	Repo string `json:"repo,omitzero" jsonschema:"minLength=1" jsonschema_description:"The repository's origin URL."`
}

func (r *Repo) repo() *string         { return &r.Repo }
func (r *OptionalRepo) repo() *string { return &r.Repo }

// Page is embedded in the input of a list.
type Page struct {
	Cursor string `json:"cursor,omitzero" jsonschema:"maxLength=256" jsonschema_description:"Where to go on: the cursor of the page before."`
	Limit  int    `json:"limit,omitzero" jsonschema:"minimum=1,maximum=1000,default=100" jsonschema_description:"The most items to return."`
}

// Canonicaliser is an input that checks what a schema cannot, and settles its own spelling.
type Canonicaliser interface{ Canonicalise() error }

// Op is one operation.
type Op struct {
	Spec
	// Result is the type that the handler returns. It is nil for a configured tool, which may return any JSON.
	Result reflect.Type
	schema func() *schema
	// decode returns a pointer to the typed input.
	decode func(defaults, input jsontext.Value) (any, error)
	run    func(context.Context, *Call, any) (any, error)
}

// Define makes an operation. The input struct yields its schema, by the tags of
// invopop/jsonschema: every field has a description, and is optional unless tagged required.
func Define[In, Out any](spec Spec, handler func(context.Context, *Call, *In) (Out, error)) *Op {
	return &Op{
		Spec:   spec,
		Result: reflect.TypeFor[Out](),
		// Compiled on first use, which keeps it out of start-up.
		schema: sync.OnceValue(func() *schema { return schemaOf(reflect.TypeFor[In]()) }),
		decode: func(defaults, input jsontext.Value) (any, error) {
			in := new(In)
			if defaults != nil {
				if err := json.Unmarshal(defaults, in); err != nil {
					return nil, err
				}
			}
			return in, json.Unmarshal(input, in, lenientText)
		},
		run: func(ctx context.Context, c *Call, in any) (any, error) { return handler(ctx, c, in.(*In)) },
	}
}

// Module is the part of the name before the dot.
func (o *Op) Module() string {
	module, _, _ := strings.Cut(o.Name, ".")
	return module
}

// Schema is the JSON Schema of the input.
func (o *Op) Schema() jsontext.Value { return o.schema().full }

// BoundSchema is Schema without `repo`, for a caller that is bound to one repository.
func (o *Op) BoundSchema() jsontext.Value { return o.schema().bound }

// Qualifiers are the values that the discriminator can take, or nil if it is free text.
func (o *Op) Qualifiers() []string { return o.schema().valuesOf[o.Discriminator] }

// InputLimit is the largest input, in bytes.
func (o *Op) InputLimit() int { return max(o.MaxInput, MaxInput) }

// Allows reports whether the level may call the operation.
func (o *Op) Allows(l access.Level) bool {
	return l.Covers(o.Level) || o.Reporters && l == access.Reporter
}
