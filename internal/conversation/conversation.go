// Package conversation folds a session's events into what its model is sent.
// The messages only ever grow at their end, so that providers' prompt caches
// hit, and every prefix of a log gives a request that they accept.
package conversation

import (
	"slices"

	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/session"
)

// Conversation is the fold. Its zero value is empty.
type Conversation struct {
	history []chat.Message
	// open has a place for each result of the last step, until all are in.
	open   []result
	unread []input
	// between is set from a turn's end to the next step.
	between bool

	repo    string
	globs   []string
	notes   *session.Notes
	context string
	size    int
}

type result struct {
	key, id  string
	approval string
	edited   string
	text     string
	done     bool
}

// input is a message or a wake that no step has read yet.
type input struct {
	seq  int64
	text string
	wake *session.WakeQueued
}

// Apply folds in the next event.
func (c *Conversation) Apply(e event.Event) {
	switch p := e.Payload.(type) {
	case *session.Created:
		c.repo = p.Repo
	case *session.WakeSet:
		c.globs = p.Globs
	case *session.MessagePosted:
		c.unread = append(c.unread, input{seq: e.Seq, text: p.Text})
	case *session.WakeQueued:
		c.unread = append(c.unread, input{seq: e.Seq, wake: p})
	case *session.TurnStarted:
		if p.Notes != nil {
			c.notes = p.Notes
		}
		c.context = systemContext(c.repo, c.globs, c.notes)
	case *session.StepCompleted:
		c.step(p)
	case *session.ApprovalRequested:
		if r := c.result(func(r result) bool { return r.key == p.Call }); r != nil {
			r.approval = p.ID
		}
	case *session.ApprovalAnswered:
		if r := c.result(func(r result) bool { return r.approval == p.ID }); r != nil {
			r.edited = string(p.Input)
		}
	case *session.ToolCompleted:
		c.complete(p)
	case *session.TurnCompleted:
		c.between = true
	case *session.TurnCancelled:
		c.read(p.Through)
		c.between = true
	case *session.TurnFailed:
		c.read(p.Through)
		c.between = true
	}
}

func (c *Conversation) step(p *session.StepCompleted) {
	c.read(p.Through)
	c.between = false
	if p.Text != "" || len(p.Calls) > 0 {
		c.add(chat.Message{Role: chat.Assistant, Text: p.Text, Calls: p.Calls, Echo: p.Echo})
	}
	for _, call := range p.Calls {
		c.open = append(c.open, result{key: call.Key, id: call.ID})
	}
}

func (c *Conversation) result(match func(result) bool) *result {
	if i := slices.IndexFunc(c.open, match); i >= 0 {
		return &c.open[i]
	}
	return nil
}

func (c *Conversation) complete(p *session.ToolCompleted) {
	if r := c.result(func(r result) bool { return r.key == p.Call }); r != nil && !r.done {
		r.text, r.done = resultText(p, r.edited), true
	}
	for len(c.open) > 0 && c.open[0].done {
		c.add(c.open[0].message())
		c.open = c.open[1:]
	}
}

func (r result) message() chat.Message {
	if !r.done {
		r.text = notRun
	}
	return chat.Message{Role: chat.Tool, CallID: r.id, Text: r.text}
}

// read moves what a request took in from the tail to the history, unchanged.
func (c *Conversation) read(through int64) {
	n := 0
	for n < len(c.unread) && c.unread[n].seq <= through {
		n++
	}
	c.add(c.tail(c.unread[:n])...)
	c.open, c.unread = nil, slices.Delete(c.unread, 0, n)
}

func (c *Conversation) tail(inputs []input) (messages []chat.Message) {
	for _, r := range c.open {
		messages = append(messages, r.message())
	}
	afterResult := len(messages) > 0 || len(c.history) > 0 && c.history[len(c.history)-1].Role == chat.Tool
	if len(inputs) > 0 && afterResult && c.between {
		// Some providers refuse a new turn straight after a result.
		messages = append(messages, chat.Message{Role: chat.Assistant, Text: noAnswer})
	}
	return appendInputs(messages, inputs)
}

func (c *Conversation) add(messages ...chat.Message) {
	for _, m := range messages {
		c.size += 128 + len(m.Text)
		for _, call := range m.Calls {
			c.size += 192 + len(call.Arguments) + len(call.Extra)
		}
		if m.Echo != nil {
			c.size += len(m.Echo.Fields)
		}
	}
	c.history = append(c.history, messages...)
}

// Messages returns the next request's messages: the history, which later events
// only add to, and the tail that follows it. Both are safe to keep.
func (c *Conversation) Messages() (history, tail []chat.Message) {
	return slices.Clip(c.history), c.tail(c.unread)
}

// Context is the part of the system prompt that follows the skill, as the latest turn pinned it.
func (c *Conversation) Context() string { return c.context }

// Size is roughly the bytes that the conversation holds.
func (c *Conversation) Size() int { return c.size + 2*len(c.context) + 2048*len(c.unread) }
