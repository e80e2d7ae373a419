// Package lookup serves the tools that a model answers: a prompt, and a short loop over read-only tools.
package lookup

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/approvals"
	"orchestrator/internal/config"
	"orchestrator/internal/model"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
	"orchestrator/internal/usage"
)

// maxRunning bounds the lookups in progress.
const maxRunning = 256

// Config is what lookups work with.
type Config struct {
	Registry *registry.Registry
	Route    model.Route
	Budget   usage.Budget
	Masker   *text.Masker
	// Rules returns the approval rules.
	Rules func() approvals.Policy
	// Away reports whether a tool that the registry lacks is one of a server that is down.
	Away func(tool string) bool
}

// Service serves every lookup.
type Service struct {
	Config
	store   *aggregate.Store[*summary, summary]
	running chan struct{}
}

// New adds the log of lookups to a set that has not been loaded yet.
func New(set *aggregate.Set, c Config) *Service {
	s := &Service{Config: c, store: aggregate.New[*summary, summary](set, kind), running: make(chan struct{}, maxRunning)}
	s.store.Observe(s.charge)
	return s
}

type lookup struct {
	*Service
	config.Tool
	prompt *prompt
}

// Register adds the lookups among tools. The registry has every other tool by now.
func (s *Service) Register(tools []config.Tool) error {
	lookups := slices.DeleteFunc(slices.Clone(tools), func(t config.Tool) bool { return !t.IsLookup() })
	for _, t := range lookups {
		for _, name := range t.Tools {
			if err := s.usable(name, lookups); err != nil {
				return fmt.Errorf("lookup %.80q cannot use %.80q: %w", t.Name, name, err)
			}
		}
		op, err := s.define(t)
		if err == nil {
			err = s.Registry.AddConfigured(op)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) usable(name string, lookups []config.Tool) error {
	switch op, err := s.Registry.Lookup(name); {
	case slices.ContainsFunc(lookups, func(t config.Tool) bool { return t.Name == name }):
		return fmt.Errorf("%s is a lookup, and lookups do not nest", name)
	case err != nil && s.Away(name):
		slog.Warn("a lookup goes without a tool that its MCP server has not listed", "tool", name)
	case err != nil:
		return err
	case !op.Hints.ReadOnly:
		return fmt.Errorf("%s is not read-only", name)
	case !op.Tool:
		return fmt.Errorf("%s is not one of the agent's tools", name)
	}
	return nil
}

func (s *Service) define(t config.Tool) (*registry.Op, error) {
	p, err := compile(t.Prompt)
	if err != nil {
		return nil, fmt.Errorf("lookup %.80q: %w", t.Name, err)
	}
	schema := jsontext.Value(t.Schema)
	if t.Schema == "" {
		schema = textFields(p.fields)
	}
	op, err := registry.Dynamic(registry.Spec{Name: t.Name, Description: t.Description, Returns: "`{answer, truncated}`", Level: access.Level(t.Level),
		Hints: registry.Read, Waits: true, Held: t.Held(), Discriminator: t.Discriminator}, schema, (&lookup{s, t, p}).call)
	if err != nil {
		return nil, err
	}
	root := gjson.ParseBytes(op.Schema())
	for _, field := range slices.Sorted(maps.Keys(p.fields)) {
		if !root.Get("properties."+field).Exists() && root.Get("additionalProperties").Type == gjson.False {
			return nil, fmt.Errorf("lookup %.80q: the prompt reads .%s, which is not a field of its schema", t.Name, field)
		}
	}
	return op, nil
}

// textFields is the schema of a lookup that gives none.
func textFields(names map[string]bool) jsontext.Value {
	properties := map[string]jsontext.Value{}
	for name := range names {
		properties[name] = jsontext.Value(`{"type":"string"}`)
	}
	schema, _ := json.Marshal(map[string]map[string]jsontext.Value{"properties": properties}) // identifiers are valid text
	return schema
}
