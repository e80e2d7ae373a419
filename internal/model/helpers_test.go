package model

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"orchestrator/internal/chat"
	"orchestrator/internal/modelerr"
	"orchestrator/internal/modeltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testKey = "sk-test-0123456789"

var (
	apis  = []string{"chat", "responses"}
	hello = []chat.Message{{Role: chat.User, Text: "hello"}}
	notes = NewTools([]chat.ToolSpec{
		{Name: "notes.read", Description: "Read the notes."},
		{Name: "notes.write", Description: "Replace the notes.", Schema: []byte(`{"type":"object","properties":{"document":{"type":"string"}}}`)},
	})
)

// serve returns a client of h, with two quick retries unless a change says otherwise.
func serve(t testing.TB, api string, h http.Handler, changes ...func(*Config)) *Client {
	server := httptest.NewServer(h)
	cfg := Config{
		Model:  chat.Model{Name: "test-model", API: api, Endpoint: server.URL + "/v1"},
		APIKey: testKey, APIKeyEnv: "TEST_KEY", MaxRetries: 2, RetryBase: time.Millisecond,
	}
	for _, change := range changes {
		change(&cfg)
	}
	c := New(cfg)
	t.Cleanup(func() {
		c.Close()
		server.Close()
	})
	return c
}

func script(replies ...modeltest.Reply) *modeltest.Server {
	return modeltest.New(modeltest.Sequence(replies...))
}

func ask(c *Client, w Watcher) (chat.Reply, error) {
	return c.Complete(context.Background(), Request{Model: c.cfg.Model, Tools: notes, History: hello}, w)
}

// answered returns history followed by a reply and a result for each of its calls.
func answered(history []chat.Message, r chat.Reply) []chat.Message {
	history = append(history[:len(history):len(history)], chat.Message{Role: chat.Assistant, Text: r.Text, Calls: r.Calls, Echo: r.Echo})
	for _, c := range r.Calls {
		history = append(history, chat.Message{Role: chat.Tool, CallID: c.ID, Text: "ok"})
	}
	return history
}

// failure returns err as a model failure, or the zero failure for nil.
func failure(t testing.TB, err error) modelerr.Error {
	t.Helper()
	if err == nil {
		return modelerr.Error{}
	}
	e, ok := errors.AsType[*modelerr.Error](err)
	if !ok {
		t.Fatalf("error is %T (%v), want *modelerr.Error", err, err)
	}
	return *e
}

// screen shows what a watcher's user would see.
type screen struct {
	text   string
	resets int
}

func (s *screen) Text(delta string) { s.text += delta }
func (s *screen) Reset()            { s.text, s.resets = "", s.resets+1 }

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

func deltaOf(members string) string { return `{"choices":[{"delta":{` + members + `}}]}` }
func textOf(escaped string) string  { return deltaOf(`"content":"` + escaped + `"`) }
func finishOf(reason string) string { return `{"choices":[{"finish_reason":"` + reason + `"}]}` }

// callOf returns a chunk with one call delta, which begins with head's members.
func callOf(head, name, arguments string) string {
	function := `"arguments":` + string(appendString(nil, arguments))
	if name != "" {
		function += `,"name":"` + name + `"`
	}
	return deltaOf(`"tool_calls":[{` + strings.TrimPrefix(head+`,"function":{`, ",") + function + `}}]`)
}
