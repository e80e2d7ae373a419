package registry

import (
	"context"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/suggest"
	"orchestrator/internal/text"
)

// MaxInput is the limit on a request's size, unless its operation raises it.
const MaxInput = 8 << 20

// A Monitor sees a call begin, and gives it its context. Op is nil if there is none of that name.
type Monitor func(ctx context.Context, op *Op, req Request) (_ context.Context, end func(*fault.Error))

// Registry holds the operations. All are added before the first call.
type Registry struct {
	// Verifiers, if set, check every result.
	Verifiers Verifiers
	// Auditor, if set, records every call that names its face.
	Auditor Auditor
	// Monitor, if set, times every call.
	Monitor Monitor
	// Shadowed has the repositories in which an agent's writes are only previewed.
	Shadowed map[string]bool

	ops    map[string]*Op
	masker *text.Masker
	log    *eventlog.Log
	claims *aggregate.Store[*claim, aggregate.None]
}

// New returns a registry that has only tools.list.
func New(set *aggregate.Set, masker *text.Masker) *Registry {
	r := &Registry{log: set.Log, ops: map[string]*Op{}, masker: masker, claims: aggregate.New[*claim, aggregate.None](set, claimKind)}
	r.Add(Define(Spec{
		Name: "tools.list", Description: "Lists the operations, each with its input's schema.",
		Returns: "`{tools}`", Level: access.Viewer, Hints: Read,
	}, r.list))
	return r
}

// Add registers operations.
func (r *Registry) Add(ops ...*Op) {
	for _, op := range ops {
		if r.ops[op.Name] != nil {
			panic("operation " + op.Name + " is defined twice")
		}
		r.ops[op.Name] = op
	}
}

// Ops returns every operation, by name.
func (r *Registry) Ops() []*Op {
	ops := make([]*Op, 0, len(r.ops))
	for _, name := range slices.Sorted(maps.Keys(r.ops)) {
		ops = append(ops, r.ops[name])
	}
	return ops
}

// Lookup finds an operation.
func (r *Registry) Lookup(name string) (*Op, error) {
	if op := r.ops[name]; op != nil {
		return op, nil
	}
	return nil, fault.Missing("there is no operation %.80q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(r.ops))))
}

// Permit finds a request's operation and checks the caller's level, so that a
// face can refuse before it reads or queues the input. Call checks again.
func (r *Registry) Permit(req Request) (*Op, error) {
	op, err := r.Lookup(req.Op)
	if err == nil && !op.Allows(req.Caller.Level) {
		return nil, req.Caller.Require(op.Level, op.Name)
	}
	return op, err
}

type listInput struct {
	Module string `json:"module,omitzero" jsonschema_description:"Only this module, such as builds."`
	Level  string `json:"level,omitzero" jsonschema:"enum=viewer,enum=operator,enum=admin,enum=reporter" jsonschema_description:"Only what this level may call."`
}

// Description is an operation as tools.list gives it.
type Description struct {
	Name          string         `json:"name"`
	Description   string         `json:"description"`
	Schema        jsontext.Value `json:"schema"`
	Hints         Hints          `json:"hints"`
	Level         access.Level   `json:"level"`
	Agent         bool           `json:"agent"`
	Discriminator string         `json:"discriminator,omitzero"`
	Verifiers     []string       `json:"verifiers"`
}

// Listing is the result of tools.list.
type Listing struct {
	Tools []Description `json:"tools"`
}

func (r *Registry) list(_ context.Context, _ *Call, in *listInput) (out Listing, _ error) {
	for _, op := range r.Ops() {
		if (in.Module == "" || in.Module == op.Module()) && (in.Level == "" || op.Allows(access.Level(in.Level))) {
			out.Tools = append(out.Tools, Description{op.Name, op.Description, op.Schema(), op.Hints, op.Level, op.Tool, op.Discriminator, r.verifiersOf(op)})
		}
	}
	return out, nil
}
