package model

import (
	"bytes"
	"cmp"
	"net"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/chat"
)

// Request is one call to a model.
type Request struct {
	// Model is pinned by the turn, and shapes the bytes.
	Model chat.Model
	// Skill and Context, joined as they are, make the one system message.
	Skill   Text
	Context string
	// Tools is nil when none are offered.
	Tools *Tools
	// History only grows between calls that share a Cache.
	History []chat.Message
	// Tail follows History, and is not cached.
	Tail []chat.Message
	// Cache may be nil.
	Cache *Cache
	// Task is that of the route, for a Monitor. It is not sent.
	Task string
}

// Body returns the exact bytes that are sent. The state of the Cache never
// changes them.
func (r Request) Body() []byte {
	return bytes.Join(r.pieces(dialectOf(r.Model)), nil)
}

// pieces returns the body as a list of slices. The large ones are shared with
// other requests, so nobody may write to them.
func (r Request) pieces(d dialect) net.Buffers {
	history, tail := r.Cache.encode(d, r.History)
	for _, m := range r.Tail {
		tail.add(m)
	}
	list := `,"messages":[`
	if d.responses {
		list = `,"input":[`
	}
	pieces := append(make(net.Buffers, 0, 8), appendSettings(make([]byte, 0, 160), r.Model, d), r.Tools.member(d))
	if len(r.Skill.escaped) > 0 || r.Context != "" {
		context := appendString(make([]byte, 0, len(r.Context)+len(r.Context)/8+8), r.Context)
		pieces = append(pieces, []byte(list+`{"role":"system","content":"`), r.Skill.escaped, append(context[1:], '}'))
	} else {
		// Each message begins with a comma, which the first must lose.
		pieces = append(pieces, []byte(list))
		if len(history) > 0 {
			history = history[1:]
		} else {
			tail.buf = bytes.TrimPrefix(tail.buf, []byte(","))
		}
	}
	return append(pieces, history, append(tail.buf, "]}"...))
}

// appendSettings opens the body. What is not configured is not sent, since
// every optional field is refused by some provider.
func appendSettings(b []byte, m chat.Model, d dialect) []byte {
	b = appendString(append(b, `{"model":`...), m.Name)
	b = append(b, `,"stream":true`...)
	if d.responses {
		b = append(b, `,"store":false`...)
	}
	if d.askReasoning {
		b = append(b, `,"include":["reasoning.encrypted_content"]`...)
	}
	if d.askUsage {
		b = append(b, `,"stream_options":{"include_usage":true}`...)
	}
	if m.ReasoningEffort != "" && d.responses {
		b = append(appendString(append(b, `,"reasoning":{"effort":`...), m.ReasoningEffort), '}')
	} else if m.ReasoningEffort != "" {
		b = appendString(append(b, `,"reasoning_effort":`...), m.ReasoningEffort)
	}
	if m.Temperature != nil {
		b = jsontext.AppendFloat(append(b, `,"temperature":`...), *m.Temperature, 64)
	}
	if m.MaxOutputTokens > 0 {
		b = append(appendString(append(b, ','), d.limitField), ':')
		b = strconv.AppendInt(b, int64(m.MaxOutputTokens), 10)
	}
	return b
}

// Text is a part of the system prompt that is escaped once for all requests.
type Text struct{ escaped []byte }

// NewText escapes s.
func NewText(s string) Text {
	quoted := appendString(nil, s)
	return Text{quoted[1 : len(quoted)-1]}
}

// Tools is a list of tools that is encoded once per API. Sessions may share it.
type Tools struct{ chat, responses func() []byte }

// NewTools returns the tools of specs, which must not change afterwards.
func NewTools(specs []chat.ToolSpec) *Tools {
	return &Tools{
		chat: sync.OnceValue(func() []byte { return encodeTools(specs, `{"type":"function","function":{`, `}}`) }),
		// Responses would otherwise make every optional property required.
		responses: sync.OnceValue(func() []byte { return encodeTools(specs, `{"type":"function",`, `,"strict":false}`) }),
	}
}

func (t *Tools) member(d dialect) []byte {
	switch {
	case t == nil:
		return nil
	case d.responses:
		return t.responses()
	}
	return t.chat()
}

func encodeTools(specs []chat.ToolSpec, before, after string) []byte {
	if len(specs) == 0 {
		return nil // an empty list is refused
	}
	b := []byte(`,"tools":[`)
	for _, spec := range specs {
		b = appendString(append(append(b, before...), `"name":`...), WireName(spec.Name))
		b = appendString(append(b, `,"description":`...), spec.Description)
		b = appendSchema(append(b, `,"parameters":`...), spec.Schema)
		b = append(append(b, after...), ',')
	}
	b[len(b)-1] = ']'
	return b
}

// appendSchema adds the two members that providers insist on, if they are absent.
func appendSchema(b []byte, schema jsontext.Value) []byte {
	var root struct {
		Type       jsontext.Value `json:"type"`
		Properties jsontext.Value `json:"properties"`
	}
	_ = json.Unmarshal(schema, &root) // no schema means no parameters
	var members []byte
	if root.Type == nil {
		members = append(members, `,"type":"object"`...)
	}
	members = appendMembers(members, schema)
	if root.Properties == nil {
		members = append(members, `,"properties":{}`...)
	}
	return append(append(append(b, '{'), bytes.TrimPrefix(members, []byte(","))...), '}')
}

// WireName returns a tool's name as providers accept it: at most 64 letters,
// digits, "_" and "-", beginning with a letter or "_".
func WireName(tool string) string {
	name := []byte(cmp.Or(tool, "unnamed"))
	for i, c := range name {
		if !isNameByte(c) {
			name[i] = '_'
		}
	}
	if name[0] == '-' || isDigit(name[0]) {
		name = append([]byte{'_'}, name...)
	}
	return string(name[:min(len(name), 64)])
}

func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isAlnum(c byte) bool    { return isDigit(c) || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
func isNameByte(c byte) bool { return isAlnum(c) || c == '_' || c == '-' }
