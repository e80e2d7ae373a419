// Package conversation folds a session's events into what its model is sent.
// Between compactions the messages only grow at their end, so that providers' prompt caches
// hit, and every prefix of a log gives a request that they accept.
package conversation

import (
	"slices"

	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/session"
)

// Conversation is the fold. Its zero value is empty. The fields are exported for its JSON, which is part of a checkpoint.
type Conversation struct {
	History []chat.Message
	// Open has a place for each result of the last step, until all are in.
	Open   []result
	Unread []input
	// Between is set from a turn's end to the next step.
	Between bool

	Repo, Cause string
	Globs       []string
	Notes       *session.Notes
	System      string
	Bytes       int

	// Cuts are the places where the history can be compacted.
	Cuts []cut
	// Summarised says that the history starts with a summary.
	Summarised bool
	// Measured is what the provider counted in the latest request, when the history had MeasuredBytes.
	Measured, MeasuredBytes int
	// Ask is the latest message of the turn, and AskEnd the length of the history once it was in.
	Ask    string
	AskEnd int
}

type result struct {
	Key, ID  string
	Approval string
	Edited   string
	Text     string
	Done     bool
}

// input is a message or a wake that no step has read yet.
type input struct {
	Seq  int64
	Text string
	Wake *session.WakeQueued
}

// Apply folds in the next event.
func (c *Conversation) Apply(e event.Event) {
	switch p := e.Payload.(type) {
	case *session.Created:
		c.Repo, c.Cause = p.Repo, p.Cause
	case *session.Forked:
		c.add(p.Messages...)
		c.Between = true
	case *session.Compacted:
		c.compact(p)
	case *session.WakeSet:
		c.Globs = p.Globs
	case *session.MessagePosted:
		c.Unread = append(c.Unread, input{Seq: e.Seq, Text: messageText(p)})
	case *session.WakeQueued:
		c.Unread = append(c.Unread, input{Seq: e.Seq, Wake: p})
	case *session.TurnStarted:
		if p.Notes != nil {
			c.Notes = p.Notes
		}
		c.System = systemContext(c.Repo, c.Cause, c.Globs, c.Notes)
	case *session.StepCompleted:
		c.step(p)
	case *session.ApprovalRequested:
		if r := c.result(func(r result) bool { return r.Key == p.Call }); r != nil {
			r.Approval = p.ID
		}
	case *session.ApprovalAnswered:
		if r := c.result(func(r result) bool { return r.Approval == p.ID }); r != nil {
			r.Edited = string(p.Input)
		}
	case *session.ToolCompleted:
		c.complete(p)
	case *session.TurnCompleted:
		c.Between, c.Ask = true, ""
	case *session.TurnCancelled:
		c.read(p.Through)
		c.Between, c.Ask = true, ""
	case *session.TurnFailed:
		c.read(p.Through)
		c.Between = true
	}
}

func (c *Conversation) step(p *session.StepCompleted) {
	c.read(p.Through)
	c.Between, c.Measured, c.MeasuredBytes = false, int(p.Usage.InputTokens), c.Bytes
	c.Cuts = append(c.Cuts, cut{p.Through, len(c.History), c.Bytes})
	if p.Text != "" || len(p.Calls) > 0 {
		c.add(chat.Message{Role: chat.Assistant, Text: p.Text, Calls: p.Calls, Echo: p.Echo})
	}
	for _, call := range p.Calls {
		c.Open = append(c.Open, result{Key: call.Key, ID: call.ID})
	}
}

func (c *Conversation) result(match func(result) bool) *result {
	if i := slices.IndexFunc(c.Open, match); i >= 0 {
		return &c.Open[i]
	}
	return nil
}

func (c *Conversation) complete(p *session.ToolCompleted) {
	if r := c.result(func(r result) bool { return r.Key == p.Call }); r != nil && !r.Done {
		r.Text, r.Done = resultText(p, r.Edited), true
	}
	for len(c.Open) > 0 && c.Open[0].Done {
		c.add(c.Open[0].message())
		c.Open = c.Open[1:]
	}
}

func (r result) message() chat.Message {
	if !r.Done {
		r.Text = notRun
	}
	return chat.Message{Role: chat.Tool, CallID: r.ID, Text: r.Text}
}

// read moves what a request took in from the tail to the history, unchanged.
func (c *Conversation) read(through int64) {
	n := 0
	for n < len(c.Unread) && c.Unread[n].Seq <= through {
		n++
	}
	c.add(c.tail(c.Unread[:n])...)
	for _, in := range c.Unread[:n] {
		if in.Wake == nil {
			c.Ask, c.AskEnd = in.Text, len(c.History)
		}
	}
	c.Open, c.Unread = nil, slices.Delete(c.Unread, 0, n)
}

func (c *Conversation) tail(inputs []input) (messages []chat.Message) {
	for _, r := range c.Open {
		messages = append(messages, r.message())
	}
	afterResult := len(messages) > 0 || len(c.History) > 0 && c.History[len(c.History)-1].Role == chat.Tool
	if len(inputs) > 0 && afterResult && c.Between {
		// Some providers refuse a new turn straight after a result.
		messages = append(messages, chat.Message{Role: chat.Assistant, Text: noAnswer})
	}
	return appendInputs(messages, inputs)
}

func (c *Conversation) add(messages ...chat.Message) {
	c.History, c.Bytes = append(c.History, messages...), c.Bytes+bytesOf(messages)
}

// bytesOf is about the size of messages in a request.
func bytesOf(messages []chat.Message) (n int) {
	for _, m := range messages {
		n += 48 + len(m.Text)
		for _, call := range m.Calls {
			n += 96 + len(call.Arguments) + len(call.Extra)
		}
		if m.Echo != nil {
			n += len(m.Echo.Fields)
		}
	}
	return n
}

// Messages returns the next request's messages: the history, which only
// a compaction changes, and the tail that follows it. Both are safe to keep.
func (c *Conversation) Messages() (history, tail []chat.Message) {
	return slices.Clip(c.History), c.tail(c.Unread)
}

// Context is the part of the system prompt that follows the skill, as the latest turn pinned it.
func (c *Conversation) Context() string { return c.System }

// Size is roughly the bytes that the conversation holds.
func (c *Conversation) Size() int {
	return c.Bytes + 160*len(c.History) + 2*len(c.System) + 2048*len(c.Unread)
}
