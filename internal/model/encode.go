package model

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/chat"
)

// An encoder turns messages into list items, each with a comma before it. A
// message's bytes depend only on the messages before it.
type encoder struct {
	dialect
	buf   []byte
	count int // messages seen, including those left out
	// afterResult is set when the last item was a tool result.
	afterResult bool
	// renamed maps the latest calls' ids to the ones sent, where they differ.
	renamed map[string]string
	// foreignIDs holds the ids of other models' calls, which may repeat.
	foreignIDs map[string]bool
}

// reserve makes room for messages, so that a cold start copies nothing twice.
func (e *encoder) reserve(messages []chat.Message) {
	size := 0
	for _, m := range messages {
		size += 64 + len(m.Text)
		for _, c := range m.Calls {
			size += 96 + len(c.Arguments)
		}
	}
	e.buf = slices.Grow(e.buf, size)
}

func (e *encoder) raw(s string)           { e.buf = append(e.buf, s...) }
func (e *encoder) field(before, s string) { e.buf = appendString(append(e.buf, before...), s) }

func (e *encoder) add(m chat.Message) {
	e.count++
	switch m.Role {
	case chat.Assistant:
		e.assistant(m)
	case chat.Tool:
		e.result(m)
	default:
		if e.afterResult && e.mistral {
			e.assistant(chat.Message{Text: "I have the results."})
		}
		e.field(`,{"role":"user","content":`, m.Text)
		e.raw("}")
		e.afterResult = false
	}
}

func (e *encoder) result(m chat.Message) {
	if e.responses {
		e.field(`,{"type":"function_call_output","call_id":`, e.wireID(m.CallID))
		e.field(`,"output":`, m.Text)
	} else {
		e.field(`,{"role":"tool","tool_call_id":`, e.wireID(m.CallID))
		e.field(`,"content":`, m.Text)
	}
	e.raw("}")
	e.afterResult = true
}

func (e *encoder) assistant(m chat.Message) {
	if strings.TrimSpace(m.Text) == "" {
		m.Text = ""
	}
	if m.Text == "" && len(m.Calls) == 0 {
		return
	}
	native := m.Echo != nil && m.Echo.Origin == e.origin
	e.afterResult, e.renamed = false, nil
	if !native {
		e.renameCalls(m)
	}
	if e.responses {
		e.outputItems(m, native)
	} else {
		e.chatMessage(m, native)
	}
}

// renameCalls replaces the ids that this provider could refuse.
func (e *encoder) renameCalls(m chat.Message) {
	for _, c := range m.Calls {
		if !e.accepts(c.ID) || e.foreignIDs[c.ID] {
			sum := sha256.Sum256(fmt.Append(nil, e.count, " ", c.ID))
			set(&e.renamed, c.ID, idFrom(sum[:]))
		} else if m.Echo != nil {
			set(&e.foreignIDs, c.ID, true)
		}
	}
}

func set[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func (e *encoder) wireID(id string) string {
	if renamed, ok := e.renamed[id]; ok {
		return renamed
	}
	return id
}

func (e *encoder) chatMessage(m chat.Message, native bool) {
	if m.Text == "" {
		e.raw(`,{"role":"assistant","content":null`)
	} else {
		e.field(`,{"role":"assistant","content":`, m.Text)
	}
	if native {
		e.buf = appendMembers(e.buf, m.Echo.Fields)
	} else if e.deepseek && len(m.Calls) > 0 {
		e.raw(`,"reasoning_content":""`)
	}
	before := `,"tool_calls":[`
	for i, c := range m.Calls {
		e.raw(before)
		e.field(`{"id":`, e.wireID(c.ID))
		e.function(`,"type":"function","function":{"name":`, c)
		e.raw("}")
		if native {
			e.buf = appendMembers(e.buf, c.Extra)
		} else if e.gemini && i == 0 {
			e.raw(`,"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}`)
		}
		e.raw("}")
		before = ","
	}
	if len(m.Calls) > 0 {
		e.raw("]")
	}
	e.raw("}")
}

// function writes a call's name and arguments. Arguments that are not an object
// would fail every later request, and the call's result already says they were bad.
func (e *encoder) function(before string, c chat.Call) {
	e.field(before, WireName(c.Tool))
	if !isObject([]byte(c.Arguments)) {
		c.Arguments = "{}"
	}
	e.field(`,"arguments":`, c.Arguments)
}

// outputItems writes an assistant message for the Responses API, with its
// reasoning, text and calls in the order that the model produced them.
func (e *encoder) outputItems(m chat.Message, native bool) {
	var echo responsesEcho
	if native && len(m.Echo.Fields) > 0 && json.Unmarshal(m.Echo.Fields, &echo) != nil {
		echo = responsesEcho{}
	}
	text, calls := m.Text, m.Calls
	// Reasoning with nothing after it is refused, so the output ends at kept.
	kept := len(e.buf)
	for _, slot := range echo.Items {
		switch {
		case slot.Type == itemReasoning:
			e.raw(`,{"type":"reasoning"`)
			e.buf = append(appendMembers(e.buf, slot.Reasoning), '}')
			continue
		case slot.Type == itemMessage && text != "":
			e.messageItem(text, slot)
			text = ""
		case slot.Type == itemCall && len(calls) > 0:
			e.callItem(calls[0], slot)
			calls = calls[1:]
		default:
			continue
		}
		kept = len(e.buf)
	}
	e.buf = e.buf[:kept]
	if text != "" {
		e.messageItem(text, itemSlot{})
	}
	for _, c := range calls {
		e.callItem(c, itemSlot{})
	}
}

func (e *encoder) messageItem(text string, slot itemSlot) {
	e.field(`,{"type":"message","role":"assistant","content":[{"type":"output_text","text":`, text)
	e.raw(`,"annotations":[]}]`)
	if slot.ID != "" {
		e.field(`,"status":"completed","id":`, slot.ID)
	}
	if slot.Phase != "" {
		e.field(`,"phase":`, slot.Phase)
	}
	e.raw("}")
}

func (e *encoder) callItem(c chat.Call, slot itemSlot) {
	e.field(`,{"type":"function_call","call_id":`, e.wireID(c.ID))
	e.function(`,"name":`, c)
	if slot.ID != "" {
		e.field(`,"id":`, slot.ID)
	}
	e.raw("}")
}
