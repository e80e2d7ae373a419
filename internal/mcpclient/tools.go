package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/renameio/v2"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"orchestrator/internal/access"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

const (
	maxListed      = 1000
	maxDescription = 1000
	// ownRepo stands for a server's own `repo` field, since that name means the caller's repository here.
	ownRepo = "server_repo"
)

var oddInName = regexp.MustCompile(`[^A-Za-z0-9_.-]`)

// Tool is what is kept of a server's tool. Its hints are not.
type Tool struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Schema      jsontext.Value `json:"schema"`
}

// Tools asks the server for its tools, and keeps the list in dir for a start while it is down.
func (s *Server) Tools(ctx context.Context, dir string) []Tool {
	path, log := filepath.Join(dir, s.cfg.Name+".json"), slog.With("server", s.cfg.Name)
	tools, err := s.list(ctx)
	if err != nil {
		log.Warn("an MCP server is unavailable; its calls fail until it is back", "error", s.line(err))
		if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &tools) != nil {
			return s.Named()
		}
		return slices.DeleteFunc(tools, func(t Tool) bool { return !s.cfg.Takes(t.Name) })
	}
	for _, named := range s.Named() {
		if !slices.ContainsFunc(tools, func(t Tool) bool { return t.Name == named.Name }) {
			log.Warn("the config names a tool that the MCP server does not have", "tool", named.Name)
		}
	}
	data, err := json.Marshal(tools)
	if err = cmp.Or(err, os.MkdirAll(dir, 0o700)); err == nil {
		err = renameio.WriteFile(path, data, 0o600)
	}
	if err != nil {
		log.Warn("cannot keep an MCP server's list of tools", "error", err)
	}
	return tools
}

// Named returns the tools that the config names, for when the server has never been heard from.
func (s *Server) Named() (tools []Tool) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.cfg.Tools, s.cfg.ReadOnly)))) {
		tools = append(tools, Tool{name, "A tool of the MCP server " + s.cfg.Name + ", which has not yet described it.", jsontext.Value(`{"additionalProperties":true}`)})
	}
	return tools
}

func (s *Server) list(ctx context.Context) (tools []Tool, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.ConnectTimeout.Duration)
	defer cancel()
	l, err := s.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { s.release(l, err != nil) }()
	listed := 0
	for t, err := range l.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		if listed++; listed > maxListed {
			return nil, fmt.Errorf("it lists more than %d tools", maxListed)
		}
		if !s.cfg.Takes(t.Name) {
			continue
		}
		schema, err := json.Marshal(t.InputSchema, json.Deterministic(true))
		if err != nil {
			return nil, err
		}
		description := text.Line(s.host.Masker.Scrub(cmp.Or(t.Description, t.Title, t.Name)), maxDescription)
		tools = append(tools, Tool{t.Name, description, s.host.Masker.ScrubJSON(schema)})
	}
	return tools, nil
}

// Op makes the operation that calls one of the server's tools.
func (s *Server) Op(t Tool) (*registry.Op, error) {
	name, reads := s.cfg.Name+"."+oddInName.ReplaceAllString(t.Name, "_"), slices.Contains(s.cfg.ReadOnly, t.Name)
	schema, renamed := t.Schema, gjson.GetBytes(t.Schema, "properties.repo").Exists()
	if renamed {
		if gjson.GetBytes(schema, "properties."+ownRepo).Exists() {
			return nil, errors.New("its schema has both repo and " + ownRepo)
		}
		schema = move(schema, "properties.repo", "properties."+ownRepo)
		for i, field := range gjson.GetBytes(schema, "required").Array() {
			if field.Str == "repo" {
				schema, _ = sjson.SetBytes(schema, fmt.Sprint("required.", i), ownRepo) // the path was just read
			}
		}
	}
	return registry.Dynamic(registry.Spec{
		Name: name, Description: t.Description, Returns: "What the server answers.", Level: access.Level(s.cfg.Level),
		Hints: registry.Hints{ReadOnly: reads, Idempotent: reads, Destructive: !reads}, Outside: !reads, Held: !reads,
	}, schema, func(ctx context.Context, c *registry.Call, _ string, input jsontext.Value) (jsontext.Value, error) {
		plan := registry.ShowInput("Call "+name+" on the MCP server "+s.cfg.Name+".", input)
		if renamed {
			input = move(input, ownRepo, "repo")
		}
		result, err := s.call(ctx, c, plan, t.Name, input, !reads)
		if err != nil {
			return nil, err
		}
		return s.resultOf(c, name, result, !reads)
	})
}

// move renames a member, if it is there. Sjson fails only on a malformed path.
func move(doc []byte, from, to string) []byte {
	if value := gjson.GetBytes(doc, from); value.Exists() {
		doc, _ = sjson.DeleteBytes(doc, from)
		doc, _ = sjson.SetRawBytes(doc, to, []byte(value.Raw))
	}
	return doc
}

func (s *Server) resultOf(c *registry.Call, name string, r *mcp.CallToolResult, wrote bool) (_ jsontext.Value, err error) {
	var parts []string
	for _, content := range r.Content {
		parts = append(parts, textOf(content))
	}
	out := jsontext.Value(strings.Join(parts, "\n"))
	switch {
	case r.IsError:
		return nil, registry.ToolFailed("%s failed: %s", name, text.Cut(s.host.Masker.Scrub(string(out)), 2000))
	case r.StructuredContent == nil, out.Kind() == '{' && out.IsValid(): // as text, its numbers are exact
	case len(out) == 0:
		out, err = json.Marshal(r.StructuredContent, json.Deterministic(true))
	default:
		out, err = json.Marshal(map[string]any{"text": string(out), "structured": r.StructuredContent}, json.Deterministic(true))
	}
	if len(out) > s.cfg.MaxOutput {
		failure := registry.ToolFailed("the result of %s has %d bytes, and the limit is %d (max_output)", name, len(out), s.cfg.MaxOutput)
		if wrote {
			failure.Message += ". The call did take effect; do not repeat it"
		}
		return nil, failure
	}
	return c.ResultOf(out, s.host.Masker), err
}

func textOf(content mcp.Content) string {
	switch c := content.(type) {
	case *mcp.TextContent:
		return c.Text
	case *mcp.ResourceLink:
		return "[resource " + c.Name + ": " + c.URI + "]"
	case *mcp.EmbeddedResource:
		if c.Resource != nil && c.Resource.Text != "" {
			return c.Resource.Text
		}
	}
	return "[content that is not text was left out]"
}
