package verifiers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"orchestrator/internal/config"
	"orchestrator/internal/text"
)

func schemaCheck(c config.Verifier) (func(context.Context, *subject) finding, error) {
	schema, err := compile(c.Schema)
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %s", text.Line(err.Error(), 400))
	}
	return func(_ context.Context, call *subject) finding {
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(call.unmasked))
		if err == nil {
			err = schema.Validate(value)
		}
		if err == nil {
			return passed
		}
		reason := "the result does not fit the schema"
		if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
			reason += " at " + text.Line(strings.Join(slices.Compact(slices.Sorted(slices.Values(places(invalid, nil)))), ", "), 300)
		}
		return failed(c, reason)
	}, nil
}

func compile(source string) (*jsonschema.Schema, error) {
	const url = "urn:orchestrator:result"
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	c.UseLoader(jsonschema.SchemeURLLoader{})
	if err := c.AddResource(url, doc); err != nil {
		return nil, err
	}
	return c.Compile(url)
}

// places are in the schema, because a place in the result is made of its keys, which are its content too.
func places(e *jsonschema.ValidationError, out []string) []string {
	for _, cause := range e.Causes {
		out = places(cause, out)
	}
	if len(e.Causes) > 0 {
		return out
	}
	_, place, _ := strings.Cut(e.SchemaURL, "#")
	place += "/" + strings.Join(e.ErrorKind.KeywordPath(), "/")
	if required, ok := e.ErrorKind.(*kind.Required); ok {
		place += " (" + strings.Join(required.Missing, ", ") + ")"
	}
	return append(out, place)
}
