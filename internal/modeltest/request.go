package modeltest

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/chat"
)

const (
	apiChat      = "chat"
	apiResponses = "responses"
)

// Request is a valid request of either API. Tool names are as on the wire,
// such as "builds_list".
type Request struct {
	Body   []byte
	Header http.Header // nil from Parse
	API    string      // "chat" or "responses"
	Model  string
	System string
	Tools  []chat.ToolSpec
	// Messages follow the system message. A Responses turn's items make one message.
	Messages []chat.Message

	wantsUsage bool
}

func (r Request) lastUser() int {
	for i, m := range slices.Backward(r.Messages) {
		if m.Role == chat.User {
			return i
		}
	}
	return -1
}

// LastUser returns the text of the last user message.
func (r Request) LastUser() string {
	if i := r.lastUser(); i >= 0 {
		return r.Messages[i].Text
	}
	return ""
}

// Results returns the text of the tool results since the last user message.
// Its length tells a script how far the turn has come.
func (r Request) Results() (texts []string) {
	for _, m := range r.Messages[r.lastUser()+1:] {
		if m.Role == chat.Tool {
			texts = append(texts, m.Text)
		}
	}
	return texts
}

type wireRequest struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	Store    *bool         `json:"store"`
	Tools    []wireTool    `json:"tools"`
	Messages []wireMessage `json:"messages"`
	Input    []wireMessage `json:"input"`
}

type wireTool struct {
	Type     string        `json:"type"`
	Function *wireFunction `json:"function"`
	wireFunction
}

type wireFunction struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Parameters  jsontext.Value `json:"parameters"`
	Arguments   string         `json:"arguments"`
}

// A wireMessage is a Chat Completions message or a Responses item.
type wireMessage struct {
	Role       string         `json:"role"`
	Content    jsontext.Value `json:"content"`
	ToolCallID string         `json:"tool_call_id"`
	ToolCalls  []struct {
		ID       string       `json:"id"`
		Type     string       `json:"type"`
		Function wireFunction `json:"function"`
	} `json:"tool_calls"`

	Type      string         `json:"type"`
	CallID    string         `json:"call_id"`
	Name      string         `json:"name"`
	Arguments string         `json:"arguments"`
	Output    *string        `json:"output"`
	Summary   jsontext.Value `json:"summary"`
	Encrypted string         `json:"encrypted_content"`
}

// Parse decodes a request body, and returns an error if some real provider
// would refuse it.
func Parse(body []byte) (Request, error) {
	var w wireRequest
	if err := json.Unmarshal(body, &w); err != nil {
		return Request{}, fmt.Errorf("the body is not a valid request: %w", err)
	}
	r := Request{Body: body, API: apiChat, Model: w.Model, wantsUsage: w.StreamOptions.IncludeUsage}
	list, read := w.Messages, r.readMessage
	if w.Input != nil {
		r.API, list, read = apiResponses, w.Input, r.readItem
	}
	switch {
	case w.Model == "":
		return r, errors.New("model is missing")
	case !w.Stream:
		return r, errors.New("stream is not true, and this server only streams")
	case w.Tools != nil && len(w.Tools) == 0:
		return r, errors.New("tools is an empty list")
	case r.API == apiResponses && (w.Store == nil || *w.Store):
		return r, errors.New("store is not false, and this server keeps nothing")
	}
	for i, t := range w.Tools {
		if err := r.readTool(t); err != nil {
			return r, fmt.Errorf("tools[%d]: %w", i, err)
		}
	}
	for i := range list {
		if err := read(list[i:], i == 0); err != nil {
			return r, fmt.Errorf("message %d: %w", i, err)
		}
	}
	return r, checkConversation(r.Messages, r.Model)
}

func (r *Request) readTool(t wireTool) error {
	if t.Type != "function" || (t.Function != nil) != (r.API == apiChat) {
		return fmt.Errorf("not a function tool of the %s API", r.API)
	}
	f := t.wireFunction
	if t.Function != nil {
		f = *t.Function
	}
	if slices.ContainsFunc(r.Tools, func(s chat.ToolSpec) bool { return s.Name == f.Name }) {
		return fmt.Errorf("%q is offered twice", f.Name)
	}
	r.Tools = append(r.Tools, chat.ToolSpec{Name: f.Name, Description: f.Description, Schema: f.Parameters})
	return errors.Join(checkName(f.Name), checkSchema(f.Parameters))
}

// readMessage takes the first of rest.
func (r *Request) readMessage(rest []wireMessage, first bool) error {
	w := rest[0]
	text, err := textOf(w.Content)
	if err != nil {
		return err
	}
	m := chat.Message{Role: chat.Role(w.Role), Text: text, CallID: w.ToolCallID}
	for _, c := range w.ToolCalls {
		if c.Type != "function" {
			return fmt.Errorf("call %q has type %q", c.ID, c.Type)
		}
		m.Calls = append(m.Calls, chat.Call{ID: c.ID, Tool: c.Function.Name, Arguments: c.Function.Arguments})
	}
	switch {
	case w.ToolCalls != nil && (len(m.Calls) == 0 || m.Role != chat.Assistant):
		return errors.New("tool_calls is empty, or not the assistant's")
	case w.Content.Kind() == 'n' && len(m.Calls) == 0, string(w.Content) == `""` && len(m.Calls) > 0:
		return errors.New("content must be null beside calls with no text, and only there")
	case w.Role == "system" && first:
		r.System = text
	case m.Role == chat.User, m.Role == chat.Assistant, m.Role == chat.Tool && r.API == apiChat:
		r.Messages = append(r.Messages, m)
	default:
		return fmt.Errorf("role %q is not allowed here", w.Role)
	}
	return nil
}

// readItem takes the first of rest.
func (r *Request) readItem(rest []wireMessage, first bool) error {
	switch w := rest[0]; w.Type {
	case "", "message":
		if err := r.readMessage(rest, first); err != nil {
			return err
		}
		if n := len(r.Messages); w.Role == "assistant" && n > 1 && len(r.Messages[n-2].Calls) > 0 {
			r.Messages[n-2].Text += r.Messages[n-1].Text // text that came after its calls
			r.Messages = r.Messages[:n-1]
		}
	case "function_call":
		if n := len(r.Messages); n == 0 || r.Messages[n-1].Role != chat.Assistant {
			r.Messages = append(r.Messages, chat.Message{Role: chat.Assistant})
		}
		m := &r.Messages[len(r.Messages)-1]
		m.Calls = append(m.Calls, chat.Call{ID: w.CallID, Tool: w.Name, Arguments: w.Arguments})
	case "function_call_output":
		if w.Output == nil {
			return errors.New("output is missing")
		}
		r.Messages = append(r.Messages, chat.Message{Role: chat.Tool, CallID: w.CallID, Text: *w.Output})
	case "reasoning":
		if w.Summary.Kind() != '[' || w.Encrypted == "" && w.Content == nil {
			return errors.New("a reasoning item needs its summary and content")
		}
		if len(rest) == 1 || rest[1].Role != "assistant" && rest[1].Type != "function_call" && rest[1].Type != "reasoning" {
			return errors.New("a reasoning item lacks the item that followed it")
		}
	default:
		return fmt.Errorf("unknown item type %q", w.Type)
	}
	return nil
}

func textOf(content jsontext.Value) (text string, err error) {
	if content.Kind() != '[' {
		if err := json.Unmarshal(content, &text); err != nil {
			return "", fmt.Errorf("content is missing or not text: %w", err)
		}
		return text, nil
	}
	var parts []struct {
		Text string `json:"text"`
	}
	err = json.Unmarshal(content, &parts)
	for _, p := range parts {
		text += p.Text
	}
	return text, err
}
