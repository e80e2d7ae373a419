package registry

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestADynamicSchemaFillsAndJudgesInput(t *testing.T) {
	const nested = `{"properties":{"o":{"default":{},"properties":{"n":{"default":9007199254740993}}},"l":{"items":{"properties":{"b":{"default":true}}}}}}`
	const cycle = `{"properties":{"t":{"$ref":"#/$defs/t"}},"$defs":{"t":{"default":{},"properties":{"t":{"$ref":"#/$defs/t"}}}}}`
	for _, c := range []struct{ schema, input, want string }{
		{nested, `{"l":[{},{"b":false}]}`, `{"l":[{"b":true},{"b":false}],"o":{"n":9007199254740993}}`},
		{nested, `{"o":{"m":1}}`, "o.m: unknown field"},
		{cycle, `{}`, `{"t":{`},
		{``, `{"a":1}`, "a: unknown field"},
		{``, `{"repo":1}`, "repo: must be"},
		{`{"additionalProperties":true}`, `{"a":"<"}`, `{"a":"<"}`},
		{`{"properties":{"n":{"maximum":9007199254740992}}}`, `{"n":9007199254740993}`, "n: maximum"},
		{`{"properties":{"n":{"type":"string","default":null}}}`, `{}`, `{}`},
		{`{"type":"array"}`, `{}`, "at its root"},
	} {
		var got string
		s, err := compile(jsontext.Value(c.schema), "")
		if err == nil {
			var fields map[string]any
			fields, err = s.validate(jsontext.Value(c.input), "")
			got = string(must(marshalExact(fields)))
		}
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %s: got %s, want %s", c.schema, c.input, got, c.want)
		}
	}
}
