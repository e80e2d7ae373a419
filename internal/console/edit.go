package console

import (
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/fault"
	"orchestrator/internal/session"
)

// editField is one argument of a held call, as a form control.
type editField struct {
	Name, Hint string
	// Value is the text itself if Text is set, and otherwise JSON.
	Value   string
	Text    bool
	Choices []string
	// Given says that the agent passed it.
	Given bool
}

// Key is the control's name.
func (f editField) Key() string { return "arg." + f.Name }

// Rows is the height of its textarea, or 0 if a line will do.
func (f editField) Rows() int {
	if len(f.Value) <= 60 && !strings.ContainsAny(f.Value, "\r\n") && !slices.Contains([]string{"body", "text", "document", "content"}, f.Name) {
		return 0
	}
	return min(max(strings.Count(f.Value, "\n")+len(f.Value)/80+2, 3), 20)
}

func (v *visit) editFields(a session.PendingApproval) []editField {
	var schema jsontext.Value
	if op, err := v.c.Registry.Lookup(a.Tool); err == nil {
		schema = op.BoundSchema()
	}
	return fieldsOf(a.Input, schema)
}

// fieldsOf lists the arguments that were given, and then the others that the schema has.
func fieldsOf(input, schema jsontext.Value) (fields []editField) {
	given, properties := gjson.ParseBytes(input), gjson.GetBytes(schema, "properties")
	described, seen := properties.Map(), map[string]bool{}
	add := func(f editField) {
		if seen[f.Name] {
			return
		}
		seen[f.Name], f.Hint = true, described[f.Name].Get("description").Str
		for _, choice := range described[f.Name].Get("enum").Array() {
			if f.Text {
				f.Choices = append(f.Choices, choice.Str)
			}
		}
		if described[f.Name].Get("type").Str == "boolean" {
			f.Choices = []string{"true", "false"}
		}
		if f.Choices != nil && !slices.Contains(f.Choices, f.Value) {
			f.Choices = slices.Insert(f.Choices, 0, f.Value)
		}
		fields = append(fields, f)
	}
	for name, value := range given.ForEach {
		f := editField{Name: name.Str, Value: value.Raw, Text: value.Type == gjson.String, Given: true}
		if f.Text {
			f.Value = value.Str
		}
		add(f)
	}
	for name, property := range properties.ForEach {
		add(editField{Name: name.Str, Text: property.Get("type").Str == "string"})
	}
	return fields
}

// asShown is what is left of a text after a trip through a form control.
var asShown = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "\uFFFD")

// editedInput applies a form to the arguments. One that was not touched keeps its exact value; if none was, the result is nil.
func editedInput(input jsontext.Value, fields []editField, form url.Values) (jsontext.Value, error) {
	var arguments map[string]jsontext.Value
	if err := json.Unmarshal(input, &arguments); err != nil {
		return nil, err
	}
	changed := false
	for _, f := range fields {
		typed := asShown.Replace(form.Get(f.Key()))
		if !form.Has(f.Key()) || typed == asShown.Replace(f.Value) {
			continue
		}
		changed = true
		switch {
		case f.Text:
			if ends := strings.Count(f.Value, "\n"); ends > 0 && ends == strings.Count(f.Value, "\r\n") {
				typed = strings.ReplaceAll(typed, "\n", "\r\n")
			}
			quoted, err := jsontext.AppendQuote(nil, typed)
			if err != nil {
				return nil, fault.Invalid("%s: the text is not valid UTF-8", f.Name)
			}
			arguments[f.Name] = quoted
		case strings.TrimSpace(typed) == "":
			delete(arguments, f.Name)
		case jsontext.Value(typed).IsValid():
			arguments[f.Name] = jsontext.Value(typed)
		default:
			return nil, fault.Invalid(`%s: write it as JSON, such as 3 or ["a", "b"]`, f.Name)
		}
	}
	if !changed {
		return nil, nil
	}
	return json.Marshal(arguments, json.Deterministic(true))
}
