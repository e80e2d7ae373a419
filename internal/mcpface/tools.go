package mcpface

import (
	"context"
	stdjson "encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"orchestrator/internal/approvals"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/model"
	"orchestrator/internal/registry"
	"orchestrator/internal/suggest"
	"orchestrator/internal/text"
)

// The members of a call's _meta that stand for the other faces' headers.
const (
	metaPrefix = "orchestrator/"
	metaDryRun = metaPrefix + "dry-run"
	metaKey    = metaPrefix + "idempotency-key"
)

// Config is what /mcp serves.
type Config struct {
	Registry *registry.Registry
	Rules    approvals.Policy
	Masker   *text.Masker
	Version  string
}

// tools is the registry as a backend.
type tools struct {
	Config
	byName map[string]*registry.Op
	names  []string
}

func newTools(cfg Config) *tools {
	t := &tools{Config: cfg, byName: map[string]*registry.Op{}}
	for _, op := range cfg.Registry.Ops() {
		if op.Tool {
			t.byName[model.WireName(op.Name)] = op
		}
	}
	t.names = slices.Sorted(maps.Keys(t.byName))
	return t
}

func (t *tools) list(ctx context.Context) ([]*mcp.Tool, error) {
	v, listed := visitOf(ctx), []*mcp.Tool{}
	for _, name := range t.names {
		op := t.byName[name]
		if !op.Allows(v.request.Caller.Level) {
			continue
		}
		schema := op.Schema()
		if v.Repo != "" {
			schema = op.BoundSchema()
		}
		listed = append(listed, &mcp.Tool{Name: name, Description: op.Description, InputSchema: stdjson.RawMessage(schema),
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: op.Hints.ReadOnly, DestructiveHint: new(op.Hints.Destructive), IdempotentHint: op.Hints.Idempotent}})
	}
	return listed, nil
}

func (t *tools) call(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	v, op := visitOf(ctx), t.byName[call.Params.Name]
	req, client := v.request, v.client
	if info := call.ClientInfo(); info != nil {
		client = info.Name
	}
	req.Face, req.Repo = registry.FaceMCP, v.Repo
	req.Actor = event.Actor{Kind: event.Agent, ID: req.Caller.Name, Via: "mcp:" + cleanName(t.Masker, client)}
	if string(call.Params.Arguments) != "null" {
		req.Input = jsontext.Value(call.Params.Arguments)
	}
	if op == nil {
		req.Op = t.Masker.Scrub(text.Cut(call.Params.Name, 4<<10))
		failure := fault.Missing("there is no tool %.80q%s", req.Op, suggest.Hint(req.Op, t.names))
		t.Registry.Refused(req, failure)
		return nil, protocolError(jsonrpc.CodeInvalidParams, failure)
	}
	req.Op = op.Name
	if !v.ClientApproves {
		req.Guard = t.Rules.Unheld("it needs a person's approval, so ask your operator to make the call")
	}
	if err := readMeta(call.Params.Meta, &req); err != nil {
		t.Registry.Refused(req, err)
		return toolError(err), nil
	}
	result, failure := t.Registry.Call(v.ctx, req)
	if failure != nil {
		return toolError(v.credential.Explain(failure)), nil
	}
	return answer(t.Masker.ScrubJSON(result), false), nil
}

// readMeta refuses what it does not know, since a misspelt dry run must not become a real one.
func readMeta(meta mcp.Meta, req *registry.Request) error {
	for name, value := range meta {
		dry, isBool := value.(bool)
		key, isString := value.(string)
		switch {
		case name == metaDryRun && (isBool || key == "true" || key == "false"):
			req.DryRun = req.DryRun || dry || key == "true"
		case name == metaKey && isString:
			req.IdempotencyKey = key
		case strings.HasPrefix(strings.ToLower(name), metaPrefix):
			return fault.Invalid("_meta: %.60q is unknown or has the wrong type; %s takes true or false, and %s a string", name, metaDryRun, metaKey)
		}
	}
	return nil
}
