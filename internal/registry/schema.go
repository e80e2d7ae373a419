package registry

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	reflector "github.com/invopop/jsonschema"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"orchestrator/internal/fault"
	"orchestrator/internal/suggest"
	"orchestrator/internal/text"
)

// lenientText mends invalid UTF-8 instead of refusing it: logs are full of it.
var lenientText = jsontext.AllowInvalidUTF8(true)

type schema struct {
	full, bound jsontext.Value
	defaults    jsontext.Value
	defaultOf   map[string]string
	valuesOf    map[string][]string
	fields      []string
	validator   func() *jsonschema.Schema
	// dynamic marks a schema from outside the program, and ownRepo one that declares `repo`.
	dynamic, ownRepo bool
}

// schemaOf panics on a type that gives no valid schema, which a test of every operation catches.
func schemaOf(t reflect.Type) *schema {
	r := reflector.Reflector{Anonymous: true, DoNotReference: true, RequiredFromJSONSchemaTags: true,
		Mapper: func(t reflect.Type) *reflector.Schema {
			if t == reflect.TypeFor[jsontext.Value]() {
				return &reflector.Schema{Type: "object"}
			}
			return nil
		}}
	root := r.ReflectFromType(t)
	root.Version = ""
	s := &schema{defaultOf: map[string]string{}, valuesOf: map[string][]string{}, full: must(stdjson.Marshal(root))}
	defaults := map[string]any{}
	for p := root.Properties.Oldest(); p != nil; p = p.Next() {
		s.fields = append(s.fields, p.Key)
		for _, value := range p.Value.Enum {
			s.valuesOf[p.Key] = append(s.valuesOf[p.Key], fmt.Sprint(value))
		}
		if p.Value.Default != nil {
			defaults[p.Key] = p.Value.Default
			s.defaultOf[p.Key] = fmt.Sprint(p.Value.Default)
		}
	}
	if len(defaults) > 0 {
		s.defaults = must(stdjson.Marshal(defaults))
	}
	root.Properties.Delete("repo")
	root.Required = slices.DeleteFunc(root.Required, func(name string) bool { return name == "repo" })
	s.bound = must(stdjson.Marshal(root))
	s.validator = sync.OnceValue(func() *jsonschema.Schema {
		const url = "urn:orchestrator:input"
		c := jsonschema.NewCompiler()
		c.AssertFormat()
		must(0, c.AddResource(url, must(jsonschema.UnmarshalJSON(bytes.NewReader(s.full)))))
		return c.MustCompile(url)
	})
	return s
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// validate reports everything that is wrong with the input. A bound repository
// is put in before the check, and may not be there already.
func (s *schema) validate(input jsontext.Value, boundRepo string) (map[string]any, error) {
	var value any
	if err := json.Unmarshal(input, &value, lenientText); err != nil {
		return nil, fault.Invalid("the input is not valid JSON: %s", text.Line(strings.TrimPrefix(err.Error(), "jsontext: "), 200))
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, fault.Invalid("the input must be a JSON object")
	}
	if s.dynamic {
		var err error
		if fields, err = s.exact(input); err != nil {
			return nil, err
		}
	}
	if boundRepo != "" {
		if _, ok := fields["repo"]; ok {
			return nil, fault.Invalid("repo: leave it out; this session works on %s alone", boundRepo)
		}
		fields["repo"] = boundRepo
	}
	checked := fields
	if repo, given := fields["repo"]; given && s.dynamic {
		if name, _ := repo.(string); name == "" {
			return nil, fault.Invalid("repo: must be a repository's origin URL")
		}
		if !s.ownRepo {
			checked = maps.Clone(fields)
			delete(checked, "repo")
		}
	}
	failed, ok := errors.AsType[*jsonschema.ValidationError](s.validator().Validate(checked))
	if !ok {
		return fields, nil
	}
	problems := s.problems(failed, nil)
	slices.Sort(problems)
	const most = 20
	if len(problems) > most {
		problems = append(problems[:most], fmt.Sprintf("and %d more", len(problems)-most))
	}
	return nil, fault.Invalid("%s", strings.Join(problems, "; "))
}

func (s *schema) problems(e *jsonschema.ValidationError, out []string) []string {
	for _, cause := range e.Causes {
		out = s.problems(cause, out)
	}
	if len(e.Causes) > 0 {
		return out
	}
	where := strings.Join(e.InstanceLocation, ".")
	add := func(field, problem string) {
		out = append(out, text.Line(strings.Trim(where+"."+field, "."), 80)+": "+text.Line(problem, 300))
	}
	switch k := e.ErrorKind.(type) {
	case *kind.Required:
		for _, field := range k.Missing {
			add(field, "is required")
		}
	case *kind.AdditionalProperties:
		for _, field := range k.Properties {
			add(field, "unknown field"+suggest.Hint(field, s.fields))
		}
	case *kind.Pattern:
		add("", fmt.Sprintf("%.70q must match %s", k.Got, k.Want))
	default:
		add("", k.LocalizedString(message.NewPrinter(language.English)))
	}
	return out
}
