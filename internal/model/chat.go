package model

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A chunk is one event of a Chat Completions stream, or a whole completion.
type chunk struct {
	Choices []choice       `json:"choices"`
	Usage   *wireUsage     `json:"usage"`
	Error   jsontext.Value `json:"error"`
	Object  string         `json:"object"`
}

type choice struct {
	Delta        delta          `json:"delta"`
	Message      *delta         `json:"message"`
	FinishReason string         `json:"finish_reason"`
	Error        jsontext.Value `json:"error"`
}

type delta struct {
	Content          jsontext.Value `json:"content"`
	Refusal          jsontext.Value `json:"refusal"`
	Calls            []callDelta    `json:"tool_calls"`
	ReasoningContent jsontext.Value `json:"reasoning_content"`
	Reasoning        jsontext.Value `json:"reasoning"`
	ReasoningDetails jsontext.Value `json:"reasoning_details"`
	ExtraContent     jsontext.Value `json:"extra_content"`
}

type callDelta struct {
	Index    position       `json:"index"`
	ID       jsontext.Value `json:"id"`
	Function struct {
		Name      string         `json:"name"`
		Arguments jsontext.Value `json:"arguments"`
	} `json:"function"`
	ExtraContent jsontext.Value `json:"extra_content"`
}

// chatDecoder reads Chat Completions.
type chatDecoder struct {
	*draft
	reasoning reasoning
	// chunk and choices are reused, so that an event allocates little.
	chunk   chunk
	choices [1]choice
}

func (d *chatDecoder) echo() jsontext.Value { return d.reasoning.fields() }

func (d *chatDecoder) whole(body []byte) error {
	err := d.event(nil, body)
	if err == nil && !d.started && bytes.Contains(body, []byte(`"choices"`)) {
		return d.provider.Broken("its reply was empty")
	}
	return err
}

func (d *chatDecoder) event(_, data []byte) error {
	d.choices, d.chunk = [1]choice{}, chunk{Choices: d.choices[:0]}
	c := &d.chunk
	if err := json.Unmarshal(data, c, lenient); err != nil {
		return d.malformed(err)
	}
	if present(c.Error) {
		return d.provider.Stream(c.Error)
	}
	if c.Object == "error" {
		return d.provider.Stream(data)
	}
	c.Usage.update(&d.usage)
	for i := range c.Choices {
		if err := d.choice(&c.Choices[i]); err != nil {
			return err
		}
	}
	return nil
}

func (d *chatDecoder) choice(c *choice) error {
	if present(c.Error) {
		return d.provider.Stream(c.Error)
	}
	d.started = true
	next := &c.Delta
	if c.Message != nil && d.size == 0 && !present(next.Content) && next.Calls == nil { // else it repeats the deltas
		next = c.Message
		for i := range next.Calls {
			next.Calls[i].Index = position{i, true}
		}
	}
	d.addText(visibleText(next.Content))
	d.addText(fragmentOf(next.Refusal))
	for i := range next.Calls {
		if d.addCall(&next.Calls[i]); len(d.calls) > maxParts {
			return errTooLarge()
		}
	}
	if err := d.reasoning.add(next, &d.size); err != nil {
		return err
	}
	if c.FinishReason == "" {
		return nil
	}
	return d.finish(c.FinishReason)
}

// A contentPart is an element of either API's content list.
type contentPart struct {
	Type    string         `json:"type"`
	Text    jsontext.Value `json:"text"`
	Refusal jsontext.Value `json:"refusal"`
}

// visibleText returns content that is a string, or the text of a list of
// parts, which leaves out thinking.
func visibleText(content jsontext.Value) (text fragment) {
	if content.Kind() != '[' {
		return fragmentOf(content)
	}
	var parts []jsontext.Value
	_ = json.Unmarshal(content, &parts, lenient) // it was decoded once, and is a list
	for _, raw := range parts {
		var part contentPart
		if json.Unmarshal(raw, &part, lenient) != nil {
			text = append(text, fragmentOf(raw)...)
		} else if part.Type == "text" || part.Type == "output_text" || part.Type == "refusal" {
			text = append(append(text, fragmentOf(part.Text)...), fragmentOf(part.Refusal)...)
		}
	}
	return text
}

// argumentsOf returns arguments that came as a string or, wrongly, as an object.
func argumentsOf(v jsontext.Value) fragment {
	if kind := v.Kind(); kind == '{' || kind == '[' {
		return escape(v)
	}
	return fragmentOf(v)
}

func (d *chatDecoder) addCall(next *callDelta) {
	id, name, arguments := fragmentOf(next.ID).String(), next.Function.Name, argumentsOf(next.Function.Arguments)
	c := d.callFor(next.Index, id, name, arguments)
	if c == nil {
		c = &draftCall{index: next.Index}
		d.calls = append(d.calls, c)
	}
	if c.id == "" {
		c.id = id
		d.size += len(id)
	}
	if name != c.name && len(c.name) < 1<<10 {
		c.name += name
		d.size += len(name)
	}
	if opensObject(arguments) && (string(c.arguments) == "{}" || bytes.Equal(c.arguments, arguments) && c.complete()) {
		c.arguments = c.arguments[:0] // a placeholder, or the whole call said again
	}
	c.arguments = append(c.arguments, arguments...)
	d.size += len(arguments)
	if present(next.ExtraContent) {
		c.extra = storable(map[string]jsontext.Value{"extra_content": next.ExtraContent})
		d.size += len(c.extra)
	}
}

// callFor returns the call that a delta continues, or nil if it starts one.
// Neither index nor id can be trusted alone: each is sometimes absent, shared
// by all calls, or repeated.
func (d *chatDecoder) callFor(index position, id, name string, arguments fragment) *draftCall {
	here := func(c *draftCall) bool { return c.index == index || !index.known }
	if c := d.lastCall(func(c *draftCall) bool { return id != "" && c.id == id && here(c) }); c != nil {
		saidAgain := name == c.name && (bytes.Equal(c.arguments, arguments) || string(c.arguments) == "{}")
		if !saidAgain && c.endedBy(name, arguments) {
			return nil
		}
		return c
	}
	c := d.lastCall(here)
	var continues bool
	switch {
	case len(d.calls) == 0:
	case c == nil: // a new index, unless it changed in mid-call
		c = d.calls[len(d.calls)-1]
		continues = name == "" && (id == "" || id == c.id) && len(arguments) > 0 && !c.complete()
	case id != "" && c.id == "": // a new id, unless it comes late
		continues = name == "" || c.name == ""
	case id != "": // a new id, unless each fragment gets its own
		continues = name == "" && len(arguments) > 0 && !c.complete()
	case !index.known:
		continues = name == "" || c.name == ""
	default:
		continues = !c.endedBy(name, arguments)
	}
	if !continues {
		return nil
	}
	return c
}

// endedBy reports whether a delta with c's id or index is nonetheless another call.
func (c *draftCall) endedBy(name string, arguments fragment) bool {
	switch {
	case name == "" || c.name == "":
		return false
	case name == c.name:
		return opensObject(arguments) && c.complete()
	}
	// With no arguments on either side, it is more of the name.
	return c.id == "" || len(c.arguments) > 0 || len(arguments) > 0
}

func (d *draft) lastCall(match func(*draftCall) bool) *draftCall {
	for i := len(d.calls) - 1; i >= 0; i-- {
		if match(d.calls[i]) {
			return d.calls[i]
		}
	}
	return nil
}

func opensObject(f fragment) bool { return len(f) > 0 && f[0] == '{' }

// complete reports whether the arguments are a whole object. The cheap test
// comes first, so that long arguments are not parsed at every delta.
func (c *draftCall) complete() bool {
	return bytes.HasSuffix(c.arguments, []byte("}")) && isObject([]byte(c.arguments.String()))
}
