package model

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The types of output item that matter here.
const (
	itemMessage   = "message"
	itemCall      = "function_call"
	itemReasoning = "reasoning"
)

// responsesEcho is the stored form of chat.Echo.Fields for the Responses API.
type responsesEcho struct {
	Items []itemSlot `json:"items"`
}

// An itemSlot is a reasoning item, or the place of the text or of the next
// call. Those two are stored in the message, where secrets are masked.
type itemSlot struct {
	Type      string         `json:"type"`
	ID        string         `json:"id,omitzero"`
	Phase     string         `json:"phase,omitzero"`
	Reasoning jsontext.Value `json:"reasoning,omitzero"`
}

type responsesEvent struct {
	Type     string         `json:"type"`
	Index    position       `json:"output_index"`
	ItemID   string         `json:"item_id"`
	Delta    jsontext.Value `json:"delta"`
	Whole    jsontext.Value `json:"arguments"`
	Item     *wireItem      `json:"item"`
	Response *wireResponse  `json:"response"`
	Error    jsontext.Value `json:"error"`
}

type wireResponse struct {
	Status     string         `json:"status"`
	Output     []wireItem     `json:"output"`
	Usage      *wireUsage     `json:"usage"`
	Error      jsontext.Value `json:"error"`
	Incomplete struct {
		Reason string `json:"reason"`
	} `json:"incomplete_details"`
}

type wireItem struct {
	Type      string         `json:"type"`
	ID        string         `json:"id"`
	Phase     string         `json:"phase"`
	CallID    string         `json:"call_id"`
	Name      string         `json:"name"`
	Arguments jsontext.Value `json:"arguments"`
	Content   jsontext.Value `json:"content"`
	Summary   jsontext.Value `json:"summary"`
	Encrypted string         `json:"encrypted_content"`
}

// An item is an output item as it arrives.
type item struct {
	itemSlot
	index position
	call  *draftCall
	text  fragment // of a message, or the deltas of a call
	ended bool
}

// responsesDecoder reads the Responses API. Servers differ in which of the
// deltas, the finished items and the final response they fill, so any will do.
type responsesDecoder struct {
	*draft
	items []*item
}

func (d *responsesDecoder) event(name, data []byte) error {
	var e responsesEvent
	if err := json.Unmarshal(data, &e, lenient); err != nil {
		return d.malformed(err)
	}
	kind := cmp.Or(e.Type, string(name))
	if kind == "error" || kind == "response.error" || present(e.Error) {
		return d.provider.Stream(data)
	}
	switch kind {
	case "response.output_text.delta", "response.refusal.delta":
		d.addItemText(d.find(itemMessage, e.ItemID, e.Index), fragmentOf(e.Delta))
	case "response.function_call_arguments.delta":
		it, more := d.find(itemCall, e.ItemID, e.Index), fragmentOf(e.Delta)
		if it.text = append(it.text, more...); len(it.text) > 0 {
			it.call.arguments = it.text // in place of what the item was announced with
		}
		d.size += len(more)
	case "response.function_call_arguments.done":
		d.setArguments(d.find(itemCall, e.ItemID, e.Index).call, e.Whole)
	case "response.output_item.added", "response.output_item.done":
		if e.Item != nil {
			d.addItem(e.Item, e.Index, kind == "response.output_item.done")
		}
	case "response.completed", "response.done", "response.incomplete", "response.failed":
		r := cmp.Or(e.Response, &wireResponse{})
		r.Status = cmp.Or(r.Status, kind[len("response."):])
		return d.end(r)
	}
	if len(d.items) > 2*maxParts {
		return errTooLarge()
	}
	return nil
}

func (d *responsesDecoder) whole(body []byte) error {
	var r wireResponse
	if err := json.Unmarshal(body, &r, lenient); err != nil {
		return d.malformed(err)
	}
	if r.Output == nil && !present(r.Error) {
		return nil
	}
	return d.end(&r)
}

func (d *responsesDecoder) end(r *wireResponse) error {
	d.started, d.done = true, true
	switch {
	case present(r.Error):
		return d.provider.Stream(r.Error)
	case slices.Contains([]string{"failed", "cancelled", "queued", "in_progress"}, r.Status):
		return d.provider.Broken("the response's status is " + r.Status)
	case len(r.Output) > 2*maxParts:
		return errTooLarge()
	}
	// The final list is matched by type and order. Some gateways give its items
	// new ids, and a call that is taken for a new one would run twice.
	streamed := slices.Clone(d.items)
	for i := range r.Output {
		w := &r.Output[i]
		if at := slices.IndexFunc(streamed, func(it *item) bool { return it.Type == w.Type }); at >= 0 {
			d.fill(streamed[at], w)
			streamed = slices.Delete(streamed, at, at+1)
		} else {
			d.fill(d.open(w.Type, "", position{}), w)
		}
	}
	r.Usage.update(&d.usage)
	if r.Status == "incomplete" {
		d.truncated = true
		return d.finish(r.Incomplete.Reason)
	}
	return d.finish("stop")
}

func (d *responsesDecoder) addItem(w *wireItem, index position, ended bool) {
	var it *item
	if ended {
		it = d.find(w.Type, w.ID, index)
		if w.CallID != "" && it.call != nil && it.call.id != w.CallID { // some servers send no item ids
			if at := slices.IndexFunc(d.items, func(o *item) bool { return o.call != nil && o.call.id == w.CallID && !o.ended }); at >= 0 {
				it = d.items[at]
			} else if it.ended {
				it = d.open(w.Type, w.ID, index)
			}
		}
	} else {
		it = d.open(w.Type, w.ID, index)
		w.Content, w.Encrypted = nil, "" // they may be partial; deltas or the finished item bring them
	}
	d.fill(it, w)
	it.ended = ended
}

// find returns the item that an event is about: by id, else by index, else the
// last one that is still open. It opens one that was never announced.
func (d *responsesDecoder) find(kind, id string, index position) *item {
	for _, match := range []func(*item) bool{
		func(it *item) bool { return id != "" && it.ID == id && (it.index == index || !index.known) },
		func(it *item) bool { return index.known && it.index == index && (!it.ended || id == "") },
		func(it *item) bool { return (!index.known || !it.index.known) && !it.ended },
	} {
		for _, it := range slices.Backward(d.items) {
			if it.Type == kind && match(it) {
				return it
			}
		}
	}
	return d.open(kind, id, index)
}

func (d *responsesDecoder) open(kind, id string, index position) *item {
	d.started = true
	d.size += len(id)
	it := &item{itemSlot: itemSlot{Type: kind, ID: id}, index: index}
	if kind == itemCall {
		it.call = &draftCall{}
		d.calls = append(d.calls, it.call)
	}
	d.items = append(d.items, it)
	return it
}

// fill updates an item with the provider's latest view of it.
func (d *responsesDecoder) fill(it *item, w *wireItem) {
	d.replace(&it.ID, w.ID)
	d.replace(&it.Phase, w.Phase)
	switch it.Type {
	case itemMessage:
		text := visibleText(w.Content)
		if len(it.text) > 0 { // decoded, since the two may be escaped differently
			rest, ok := bytes.CutPrefix([]byte(text.String()), []byte(it.text.String()))
			if text = escape(rest); !ok {
				return
			}
		}
		d.addItemText(it, text)
	case itemCall:
		d.replace(&it.call.id, w.CallID)
		d.replace(&it.call.name, w.Name)
		d.setArguments(it.call, w.Arguments)
	case itemReasoning:
		if w.Encrypted != "" || present(w.Content) && it.Reasoning == nil {
			d.size -= len(it.Reasoning)
			it.Reasoning = reasoningOf(it.ID, w)
			d.size += len(it.Reasoning)
		}
	}
}

func (d *responsesDecoder) replace(field *string, value string) {
	if value != "" {
		d.size += len(value) - len(*field)
		*field = value
	}
}

// reasoningOf keeps only the fields that are also valid as input.
func reasoningOf(id string, w *wireItem) jsontext.Value {
	if !present(w.Summary) {
		w.Summary = jsontext.Value("[]")
	}
	return storable(struct {
		ID        string         `json:"id,omitempty"`
		Summary   jsontext.Value `json:"summary"`
		Content   jsontext.Value `json:"content,omitempty"`
		Encrypted string         `json:"encrypted_content,omitempty"`
	}{id, w.Summary, w.Content, w.Encrypted})
}

func (d *responsesDecoder) addItemText(it *item, text fragment) {
	if len(it.text) == 0 && len(text) > 0 && len(d.text) > 0 {
		d.addText(fragment(`\n\n`))
	}
	it.text = append(it.text, text...)
	d.addText(text)
}

func (d *responsesDecoder) setArguments(c *draftCall, v jsontext.Value) {
	if arguments := argumentsOf(v); len(arguments) > 0 {
		d.size += len(arguments) - len(c.arguments)
		c.arguments = arguments
	}
}

// echo records the order of the output. Nothing is stored at the provider, so
// reasoning with no content cannot go back, nor can the item ids that refer to it.
func (d *responsesDecoder) echo() jsontext.Value {
	var slots []itemSlot
	var reasoned, lost, phased bool
	for _, it := range d.items {
		switch {
		case it.Type == itemReasoning && it.Reasoning == nil:
			lost = true
		case it.Type == itemReasoning:
			reasoned = true
			slots = append(slots, itemSlot{Type: itemReasoning, Reasoning: it.Reasoning})
		case it.Type == itemMessage, it.Type == itemCall:
			phased = phased || it.Phase != ""
			slots = append(slots, it.itemSlot)
		}
	}
	if !reasoned && !phased {
		return nil
	}
	if lost || !reasoned {
		for i := range slots {
			slots[i].ID = ""
		}
	}
	return storable(responsesEcho{slots})
}
