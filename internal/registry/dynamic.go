package registry

import (
	"bytes"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"orchestrator/internal/model"
	"orchestrator/internal/text"
)

const maxSchema = 64 << 10

// These are what model providers accept. One tool that they refuse would fail every turn.
var (
	toolName  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*$`)
	fieldName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
	notAtRoot = []string{"anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"}
)

// Dynamic makes a tool from a JSON Schema, which it compiles at once; an empty one takes no input.
// The handler gets the input with defaults applied, and with `repo` only if the schema declares it.
// The repository is empty if the caller named none.
func Dynamic(spec Spec, schema jsontext.Value, handler func(ctx context.Context, c *Call, repo string, input jsontext.Value) (jsontext.Value, error)) (*Op, error) {
	s, err := compile(schema, spec.Discriminator)
	if err != nil {
		return nil, fmt.Errorf("tool %.80q: %w", spec.Name, err)
	}
	spec.Tool = true
	return s.op(spec, handler), nil
}

func (s *schema) op(spec Spec, handler func(context.Context, *Call, string, jsontext.Value) (jsontext.Value, error)) *Op {
	return &Op{
		Spec:   spec,
		schema: func() *schema { return s },
		decode: func(_, input jsontext.Value) (any, error) {
			fields, err := s.exact(input)
			in := &dynamicInput{fields: fields}
			in.Repo, _ = fields["repo"].(string)
			delete(fields, "repo")
			return in, err
		},
		run: func(ctx context.Context, c *Call, decoded any) (any, error) {
			in := decoded.(*dynamicInput)
			input, err := in.marshal(s.ownRepo)
			if err != nil {
				return nil, err
			}
			return handler(ctx, c, in.Repo, input)
		},
	}
}

// AddConfigured registers a tool whose name comes from outside the program.
func (r *Registry) AddConfigured(op *Op) error {
	if len(op.Name) > 64 || !toolName.MatchString(op.Name) {
		return fmt.Errorf("tool %.80q: the name must start with a letter, and have at most 64 letters, digits, hyphens, underscores and single dots, as in pager.send", op.Name)
	}
	if r.ops[op.Name] != nil {
		return fmt.Errorf("tool %q: duplicate name; there is already an operation of that name", op.Name)
	}
	wire := model.WireName(op.Name)
	for name := range r.ops {
		if model.WireName(name) == wire {
			return fmt.Errorf("tool %q: duplicate name; a model would know both it and %s as %s", op.Name, name, wire)
		}
	}
	r.Add(op)
	return nil
}

type dynamicInput struct {
	OptionalRepo
	fields map[string]any
}

func (in *dynamicInput) MarshalJSON() ([]byte, error) { return in.marshal(true) }

func (in *dynamicInput) marshal(withRepo bool) (jsontext.Value, error) {
	fields := maps.Clone(in.fields)
	if withRepo && in.Repo != "" {
		fields["repo"] = in.Repo
	}
	return marshalExact(fields)
}

// marshalExact writes what jsonschema.UnmarshalJSON read, whose numbers are kept as text.
func marshalExact(v any) (data jsontext.Value, err error) {
	if data, err = stdjson.Marshal(v); err == nil {
		err = data.Format() // undoes the escapes for HTML
	}
	return data, err
}

// exact reads a JSON object without rounding its numbers, and applies the defaults.
func (s *schema) exact(input jsontext.Value) (map[string]any, error) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(input))
	applyDefaults(s.validator(), value, nil)
	fields, _ := value.(map[string]any)
	return fields, err
}

// applyDefaults fills in value. Open has the schemas entered since the caller's own data ended, so that a cycle stops.
func applyDefaults(s *jsonschema.Schema, value any, open []*jsonschema.Schema) {
	if s == nil || slices.Contains(open, s) {
		return
	}
	open = append(open, s)
	switch v := value.(type) {
	case map[string]any:
		for name, property := range s.Properties {
			if field, given := v[name]; given {
				applyDefaults(property, field, nil)
			} else if d := defaultOf(property); d != nil && !slices.Contains(open, property) {
				v[name] = must(jsonschema.UnmarshalJSON(bytes.NewReader(must(marshalExact(d))))) // a copy
				applyDefaults(property, v[name], open)
			}
		}
	case []any:
		items := s.Items2020
		if old, ok := s.Items.(*jsonschema.Schema); ok {
			items = old
		}
		for _, item := range v[min(len(s.PrefixItems), len(v)):] {
			applyDefaults(items, item, nil)
		}
	}
	for _, also := range append([]*jsonschema.Schema{s.Ref}, s.AllOf...) {
		applyDefaults(also, value, open)
	}
}

// defaultOf leaves out a null, which generated schemas give to fields that cannot hold it.
func defaultOf(s *jsonschema.Schema) any {
	if s.Default == nil && s.Ref != nil {
		s = s.Ref
	}
	if s.Default == nil {
		return nil
	}
	return *s.Default
}

func compile(source jsontext.Value, discriminator string) (*schema, error) {
	root, err := parseSchema(source)
	if err != nil {
		return nil, err
	}
	const url = "tool:///input" // not a URN, against which any relative $ref means the root
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // no file, and no network
	if err := c.AddResource(url, root); err != nil {
		return nil, err
	}
	validator, err := c.Compile(url)
	if err != nil {
		return nil, fmt.Errorf("the schema does not compile: %s", text.Line(err.Error(), 400))
	}
	s := &schema{dynamic: true, valuesOf: map[string][]string{}, fields: slices.Sorted(maps.Keys(validator.Properties)),
		validator: func() *jsonschema.Schema { return validator }}
	for _, name := range s.fields {
		if !fieldName.MatchString(name) {
			return nil, fmt.Errorf("the schema's field %.80q must be 1 to 64 letters, digits, hyphens, underscores and dots", name)
		}
	}
	if discriminator != "" {
		p := validator.Properties[discriminator]
		if p == nil || p.Types != nil && !slices.Contains(p.Types.ToStrings(), "string") {
			return nil, fmt.Errorf("the discriminator %.80q must be a string field of the schema", discriminator)
		}
		if p.Enum != nil {
			for _, value := range p.Enum.Values {
				s.valuesOf[discriminator] = append(s.valuesOf[discriminator], fmt.Sprint(value))
			}
		}
	}

	properties := root["properties"].(map[string]any)
	if _, s.ownRepo = properties["repo"]; !s.ownRepo {
		properties["repo"] = map[string]any{"type": "string", "minLength": 1, "description": "The repository's origin URL."}
	}
	s.full = must(marshalExact(root))
	delete(properties, "repo")
	if required, ok := root["required"].([]any); ok {
		root["required"] = slices.DeleteFunc(slices.Clone(required), func(name any) bool { return name == "repo" })
	}
	s.bound = must(marshalExact(root))
	return s, nil
}

func parseSchema(source jsontext.Value) (map[string]any, error) {
	if len(source) == 0 {
		source = jsontext.Value("{}")
	}
	if len(source) > maxSchema {
		return nil, fmt.Errorf("the schema has %d bytes, and the limit is %d", len(source), maxSchema)
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(source))
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid JSON: %w", err)
	}
	root, ok := doc.(map[string]any)
	if !ok || root["type"] != nil && root["type"] != "object" {
		return nil, errors.New(`the schema must have "type": "object" at its root`)
	}
	for _, keyword := range notAtRoot {
		if _, ok := root[keyword]; ok {
			return nil, fmt.Errorf("the schema has %s at its root, which model providers reject", keyword)
		}
	}
	if root["type"] = "object"; root["properties"] == nil {
		root["properties"] = map[string]any{}
	}
	if _, ok := root["properties"].(map[string]any); !ok {
		return nil, errors.New("the schema's properties must be an object")
	}
	tighten(root)
	return root, nil
}

// tighten closes each object that lists its fields and says nothing of others,
// and gives each array the `items` that providers insist on.
func tighten(node any) {
	s, ok := node.(map[string]any)
	if !ok {
		return
	}
	has := func(keyword string) bool { return s[keyword] != nil }
	if s["type"] == "array" && !has("items") {
		s["items"] = map[string]any{}
	}
	tighten(s["items"])
	properties, lists := s["properties"].(map[string]any)
	for _, property := range properties {
		tighten(property)
	}
	if lists && !slices.ContainsFunc(notAtRoot, has) && !slices.ContainsFunc([]string{"additionalProperties", "unevaluatedProperties", "if", "dependentSchemas"}, has) {
		s["additionalProperties"] = false
	}
}
