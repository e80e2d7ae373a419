package model

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"orchestrator/internal/chat"
	"orchestrator/internal/modeltest"
)

func TestBodyBytes(t *testing.T) {
	r := Request{
		Skill: NewText("Be \"brief\".\n"), Context: "Repo: a", Tools: NewTools([]chat.ToolSpec{{Name: "a.b", Description: "d"}}),
		History: answered(hello, chat.Reply{Calls: []chat.Call{{ID: "c1", Tool: "a.b", Arguments: `{"x": 1}`}}}),
		Tail:    []chat.Message{{Role: chat.Assistant, Text: " \n"}, {Role: chat.User, Text: "more"}},
	}
	const (
		function = `"name":"a_b","description":"d","parameters":{"type":"object","properties":{}}`
		opening  = `{"role":"system","content":"Be \"brief\".\nRepo: a"},{"role":"user","content":"hello"},`
		call     = `"name":"a_b","arguments":"{\"x\": 1}"`
		closing  = `,{"role":"user","content":"more"}]}`
	)
	for api, want := range map[string]string{
		"chat": `{"model":"m","stream":true,"stream_options":{"include_usage":true},"tools":[{"type":"function","function":{` + function + `}}],"messages":[` + opening +
			`{"role":"assistant","content":null,"tool_calls":[{"id":"c1","type":"function","function":{` + call + `}}]},{"role":"tool","tool_call_id":"c1","content":"ok"}` + closing,
		"responses": `{"model":"m","stream":true,"store":false,"include":["reasoning.encrypted_content"],"tools":[{"type":"function",` + function + `,"strict":false}],"input":[` + opening +
			`{"type":"function_call","call_id":"c1",` + call + `},{"type":"function_call_output","call_id":"c1","output":"ok"}` + closing,
	} {
		r.Model = chat.Model{Name: "m", API: api}
		if got := string(r.Body()); got != want {
			t.Errorf("%s body:\n got %s\nwant %s", api, got, want)
		}
	}
}

func TestDialects(t *testing.T) {
	origin := chat.Model{Name: "first", API: "chat", Endpoint: "http://first.example/v1"}
	echo := &chat.Echo{Origin: dialectOf(origin).origin, Fields: []byte(`{ "reasoning_content": "hm" }`)}
	long := strings.Repeat("L", 41)
	step := chat.Reply{Echo: echo, Calls: []chat.Call{{ID: "call_0", Tool: "a", Extra: []byte(`{"extra_content":"sig"}`)}, {ID: long, Tool: "b"}}}
	history := append(answered(answered(hello, step), step), hello...)
	tuned := func(name, api, endpoint string) chat.Model {
		return chat.Model{Name: name, API: api, Endpoint: endpoint, ReasoningEffort: "low", Temperature: new(0.5), MaxOutputTokens: 7}
	}
	foreign := []string{`!"hm"`, `!"sig"`, "!" + long}
	for _, c := range []struct {
		model chat.Model
		want  []string
		zeros int // how often "call_0" is sent
	}{
		{origin, []string{`"reasoning_content":"hm"`, `"extra_content":"sig"`, long, "!max_", "!temperature"}, 4},
		{tuned("second", "chat", origin.Endpoint), append(foreign, `"reasoning_effort":"low","temperature":0.5,"max_tokens":7`, `"ok"},{"role":"user"`), 2},
		{tuned("first", "chat", "https://api.openai.com/v1"), append(foreign, `"max_completion_tokens":7`), 2},
		{tuned("first", "responses", origin.Endpoint), append(foreign, `"reasoning":{"effort":"low"}`, `"max_output_tokens":7`), 2},
		{tuned("gpt-4.1", "responses", origin.Endpoint), []string{"!include"}, 2},
		{tuned("large", "chat", "https://api.mistral.ai/v1"), append(foreign, "!stream_options", `!"ok"},{"role":"user"`), 0},
		{tuned("Devstral-2", "chat", origin.Endpoint), []string{`!"ok"},{"role":"user"`}, 0},
		{tuned("gemini-3", "chat", origin.Endpoint), append(foreign, "skip_thought_signature_validator"), 2},
		{tuned("v4", "chat", "https://api.deepseek.com"), append(foreign, `"reasoning_content":""`), 2},
	} {
		body := Request{Model: c.model, History: history}.Body()
		wantAll(t, string(body), c.want...)
		if _, err := modeltest.Parse(body); err != nil || bytes.Count(body, []byte(`"call_0"`)) != c.zeros {
			t.Errorf("%+v: want a valid request with call_0 %d times, got %v in %s", c.model, c.zeros, err, body)
		}
	}
}

func TestWireName(t *testing.T) {
	for name, want := range map[string]string{
		"builds.list": "builds_list", "a-b_c": "a-b_c", "": "unnamed", "9 é": "_9___", strings.Repeat("a", 70): strings.Repeat("a", 64),
	} {
		if got := WireName(name); got != want {
			t.Errorf("WireName(%q) = %q, want %q", name, got, want)
		}
	}
}

var someModels = []chat.Model{
	{Name: "a", API: "chat"}, {Name: "a", API: "responses"}, {Name: "mistral-large", API: "chat"}, {Name: "gemini-3", API: "chat"},
}

// genStep draws a user message, or an assistant message with its results.
func genStep(t *rapid.T) []chat.Message {
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", " ", "\xff\x00", `{"x":1}`, `{"x":1,"x":2}`, `{"x`, "[]"}))
	if rapid.Bool().Draw(t, "user") {
		return []chat.Message{{Role: chat.User, Text: "u" + text.Draw(t, "text")}}
	}
	reply := chat.Reply{Text: text.Draw(t, "text")}
	ids := []string{"call_0", "abcdefghi", "functions.a:0", strings.Repeat("x", 99)}
	if m := rapid.SampledFrom(append(someModels, chat.Model{})).Draw(t, "origin"); m.Name != "" {
		reply.Echo = &chat.Echo{Origin: dialectOf(m).origin, Fields: []byte(`{"reasoning_content":"hm"}`)}
		if m.API == "responses" {
			reply.Echo.Fields = []byte(`{"items":[{"type":"reasoning","reasoning":{"summary":[],"encrypted_content":"e"}},{"type":"function_call"},{"type":"message"}]}`)
		} else if dialectOf(m).mistral {
			ids = []string{"abcdefghi", "123456789"}
		}
	}
	for _, id := range rapid.SliceOfDistinct(rapid.SampledFrom(ids), rapid.ID).Draw(t, "ids") {
		reply.Calls = append(reply.Calls, chat.Call{ID: id, Tool: text.Draw(t, "tool"), Arguments: text.Draw(t, "arguments")})
	}
	return answered(nil, reply)
}

func TestCacheNeverChangesTheBody(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := append(slices.Clone(hello), slices.Concat(rapid.SliceOf(rapid.Custom(genStep)).Draw(t, "steps")...)...)
		r := Request{Model: someModels[0], Context: rapid.String().Draw(t, "context"), Tools: notes}
		var cache Cache
		for range 8 {
			if rapid.IntRange(0, 3).Draw(t, "switch") == 0 {
				r.Model = rapid.SampledFrom(someModels).Draw(t, "model")
			}
			r.History, r.Tail, r.Cache = all, nil, nil
			cold := r.Body()
			if _, err := modeltest.Parse(cold); err != nil {
				t.Fatalf("invalid request: %v\n%s", err, cold)
			}
			cut := rapid.IntRange(0, len(all)).Draw(t, "cut")
			r.History, r.Tail, r.Cache = all[:cut], all[cut:], &cache
			if warm := r.Body(); !bytes.Equal(warm, cold) {
				t.Fatalf("warm %s\ncold %s", warm, cold)
			}
		}
	})
}

func TestCacheSharedByGoroutinesWithRewrittenHistories(t *testing.T) {
	var cache Cache
	var wg sync.WaitGroup
	for g := range 4 {
		wg.Go(func() {
			var history []chat.Message
			for i := range 50 {
				history = append(history, chat.Message{Role: chat.User, Text: fmt.Sprint(g%2, i)})
				if warm, cold := (Request{History: history, Cache: &cache}).Body(), (Request{History: history}).Body(); !bytes.Equal(warm, cold) {
					t.Errorf("warm %s\ncold %s", warm, cold)
				}
			}
		})
	}
	wg.Wait()
	if size := cache.Size(); size < 1000 || size > 10_000 {
		t.Errorf("Size is %d for 50 short messages", size)
	}
}
