package model

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/chat"
	"orchestrator/internal/modelerr"
	"orchestrator/internal/modeltest"
)

// decode reads a 200 response's body as a reply of m.
func decode(m chat.Model, body io.Reader) (chat.Reply, error) {
	d, out := dialectOf(m), &draft{provider: &modelerr.Provider{}}
	dog := newWatchdog(time.Hour, time.Hour, func() {})
	defer dog.stop()
	dog.watch(body)
	_, dec := d.route(out)
	if err := readReply(dog, dec, out, time.Hour); err != nil {
		return chat.Reply{}, err
	}
	return out.reply(d.origin, dec.echo(), 400), nil
}

type streamCase struct {
	name, body string
	// want is the text, then each call as " name(arguments)", then " …" if
	// truncated; or "!kind", with "+" if it is retried.
	want string
	// echo lists what the next request to the same model must contain.
	echo []string
}

func summary(t *testing.T, r chat.Reply, err error) string {
	if e := failure(t, err); e.Retry != modelerr.Never {
		return "!" + string(e.Kind) + "+"
	} else if err != nil {
		return "!" + string(e.Kind)
	}
	s := r.Text
	for _, c := range r.Calls {
		s += " " + c.Tool + "(" + c.Arguments + ")"
	}
	if r.Truncated {
		s += " …"
	}
	return s
}

func runStreams(t *testing.T, api string, cases []streamCase) {
	m := chat.Model{Name: "m", API: api}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			for _, body := range []io.Reader{strings.NewReader(c.body), iotest.OneByteReader(strings.NewReader(c.body))} {
				reply, err := decode(m, body)
				if got := summary(t, reply, err); got != c.want {
					t.Fatalf("got %q (%v), want %q", got, err, c.want)
				}
				next := Request{Model: m, History: answered(hello, reply)}.Body()
				if _, err := modeltest.Parse(next); err != nil {
					t.Errorf("the next request is invalid: %v\n%s", err, next)
				}
				wantAll(t, string(next), c.echo...)
			}
		})
	}
}

// wantAll checks that s contains each part, or lacks it if it begins with "!".
func wantAll(t *testing.T, s string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text, absent := strings.CutPrefix(part, "!"); strings.Contains(s, text) == absent {
			t.Errorf("want %s in %s", part, s)
		}
	}
}

const (
	done       = doneMarker
	retryLater = "!provider-unavailable+"
)

var chatStreams = []streamCase{
	{name: "CRLF, BOM and no space", body: "\uFEFFdata:" + textOf("a") + "\r\n\r\n: ping\r\n\r\ndata:[DONE]\r\n\r\n", want: "a"},
	{name: "lone CR", body: "data: " + textOf("a") + "\r\rdata: [DONE]\r\r", want: "a"},
	{name: "no blank lines", body: "data: " + textOf("a") + "\ndata: " + textOf("b") + "\ndata: " + finishOf("stop"), want: "ab"},
	{name: "data on several lines", body: "data: {\"choices\":\ndata: [{\"delta\":{\"content\":\"a\"}}]}\n\n" + sse(done), want: "a"},
	{name: "keep-alives", body: "data:\n\nevent: ping\ndata: {}\n\nid: 4\nretry: 9\n\n" + sse("ping", "null", textOf("a"), done), want: "a"},
	{name: "a line longer than the buffer", body: sse(textOf(strings.Repeat("x", 20_000)), done), want: strings.Repeat("x", 20_000)},
	{name: "finish reason alone", body: sse(textOf("a"), finishOf("stop")), want: "a"},
	{name: "trailer cut", body: sse(textOf("a"), finishOf("stop")) + `data: {"usage":{"pro`, want: "a"},
	{name: "empty reply", body: sse(finishOf("stop"), done), echo: []string{"!assistant"}},
	{name: "nulls", body: sse(`{"error":null,"usage":null,"object":null,"choices":[{"error":null,"delta":{"content":"a","tool_calls":null}},{"delta":null}]}`, `{"choices":null}`, done), want: "a"},
	{name: "invalid UTF-8 and repeated names", body: sse(deltaOf("\"content\":\"x\",\"content\":\"a\xff\\ud800\""), done), want: "a\uFFFD\uFFFD"},
	{name: "characters split between chunks", body: sse(textOf(`\ud83d`), textOf(`\ude00`+"\xc3"), textOf("\xa9"), done), want: "😀é"},
	{name: "content parts", body: sse(deltaOf(`"content":[{"type":"thinking","text":"no"},{"type":"text","text":"a"}]`), done), want: "a"},
	{name: "refusal", body: sse(deltaOf(`"refusal":"I cannot."`), done), want: "I cannot."},
	{name: "message beside delta", body: sse(`{"choices":[{"delta":{"content":"a"},"message":{"content":""}}]}`, `{"choices":[{"message":{"content":"a"}}]}`, done), want: "a"},
	{name: "length, then a blank reason", body: sse(textOf("a"), finishOf("length"), finishOf(""), done), want: "a …"},

	{name: "interleaved calls", body: sse(callOf(`"index":0,"id":"1"`, "a", `{"x"`), callOf(`"index":1,"id":"2"`, "b", `{"y"`), callOf(`"index":0`, "", `:1}`), callOf(`"index":1`, "", `:2}`), done), want: ` a({"x":1}) b({"y":2})`},
	{name: "index -1", body: sse(callOf(`"index":-1,"id":"1"`, "a", `{"x"`), callOf(`"index":-1`, "", `:1}`), done), want: ` a({"x":1})`},
	{name: "index changes in mid-call", body: sse(callOf(`"index":-1,"id":"1"`, "a", ""), callOf(`"index":0`, "", `{"x"`), callOf(`"index":0`, "", `:1}`), done), want: ` a({"x":1})`},
	{name: "no index, in fragments", body: sse(callOf(`"id":"1"`, "a", `{"x"`), callOf("", "", `:1}`), callOf(`"id":"2"`, "b", ""), callOf(`"id":""`, "", `{"y":2}`), done), want: ` a({"x":1}) b({"y":2})`},
	{name: "no index and no id", body: sse(callOf("", "a", "{}"), callOf("", "a", "{}"), done), want: " a({}) a({})"},
	{name: "index 0 and no id", body: sse(callOf(`"index":0,"id":""`, "a", `{"x":1}`), callOf(`"index":0,"id":""`, "a", `{"x":2}`), callOf(`"index":0`, "b", ""), done), want: ` a({"x":1}) a({"x":2}) b({})`},
	{name: "index 0, in fragments", body: sse(callOf(`"index":0,"id":"1"`, "a", ""), callOf(`"index":0,"id":"2"`, "b", `{"y"`), callOf(`"index":0`, "", `:2}`), done), want: ` a({}) b({"y":2})`},
	{name: "id and name on each delta", body: sse(callOf(`"index":0,"id":"1"`, "a", `{"x":`), callOf(`"index":0,"id":"1"`, "a", `{}`), callOf(`"index":0,"id":"1"`, "a", `}`), done), want: ` a({"x":{}})`},
	{name: "a new id on each fragment", body: sse(callOf(`"index":0,"id":"1"`, "a", `{"x"`), callOf(`"index":0,"id":"2"`, "", `:1}`), done), want: ` a({"x":1})`},
	{name: "id comes late", body: sse(callOf(`"index":0`, "a", ""), callOf(`"index":0,"id":"late"`, "", `{}`), done), want: " a({})", echo: []string{`"late"`}},
	{name: "one id for two indexes", body: sse(callOf(`"index":0,"id":"1"`, "a", "{}"), callOf(`"index":1,"id":"1"`, "a", "{}"), done), want: " a({}) a({})"},
	{name: "one id and index for three calls", body: sse(callOf(`"index":0,"id":"1"`, "a", `{"x":1}`), callOf(`"index":0,"id":"1"`, "a", `{"x":2}`), callOf(`"index":0,"id":"1"`, "b", ""), done), want: ` a({"x":1}) a({"x":2}) b({})`},
	{name: "one id, and a first call with no arguments", body: sse(callOf(`"id":"1"`, "notes_read", ""), callOf(`"id":"1"`, "notes_write", `{"x":1}`), done), want: ` notes_read({}) notes_write({"x":1})`},
	{name: "the whole call said again", body: sse(callOf(`"index":0,"id":"1"`, "a", `{"x"`), callOf(`"index":0`, "", `:1}`), callOf(`"index":0,"id":"1"`, "a", `{"x":1}`), done), want: ` a({"x":1})`},
	{name: "placeholder arguments", body: sse(callOf(`"index":0,"id":"1"`, "a", "{}"), callOf(`"index":0`, "", `{"x":1}`), done), want: ` a({"x":1})`},
	{name: "name in fragments", body: sse(callOf(`"index":0,"id":"1"`, "notes_", ""), callOf(`"index":0`, "read", ""), done), want: " notes_read({})"},
	{name: "arguments absent, null or an object", body: sse(deltaOf(`"tool_calls":[{"id":"1","function":{"name":"a"}},{"id":"2","function":{"name":"b","arguments":null}},{"id":"3","function":{"name":"c","arguments":{"x":"\""}}}]`), done), want: ` a({}) b({}) c({"x":"\""})`},
	{name: "a blank call", body: sse(callOf(`"index":0`, "", ""), callOf(`"index":1,"id":"1"`, "a", "{}"), done), want: " a({})"},
	{name: "a finish reason after each call", body: sse(callOf(`"id":"1"`, "a", "{}"), finishOf("tool_calls"), callOf(`"id":"2"`, "b", "{}"), finishOf("stop"), done), want: " a({}) b({})"},
	{name: "arguments cut off", body: sse(callOf(`"id":"1"`, "a", `{"x`), finishOf("length")), want: ` a({"x) …`, echo: []string{`"arguments":"{}"`}},
	{name: "cut off before the arguments", body: sse(callOf(`"id":"1"`, "a", ""), finishOf("length")), want: " a({) …"},

	{name: "a signature in the id", body: sse(callOf(`"id":"c__thought__`+strings.Repeat("Q/+", 99)+`"`, "a", "{}"), done), want: " a({})", echo: []string{strings.Repeat("Q/+", 99)}},
	{name: "a signature after its call", body: sse(callOf(`"index":0,"id":"1"`, "a", "{}"), callOf(`"index":0,"extra_content":{"vertex": {"thought_signature":"s","thought_signature":"sig"}}`, "", ""), done), want: " a({})", echo: []string{`"extra_content":{"vertex":{"thought_signature":"sig"}}`}},
	{name: "empty reasoning", body: sse(deltaOf(`"reasoning_content":""`), callOf(`"id":"1"`, "a", "{}"), done), want: " a({})", echo: []string{`"reasoning_content":""`}},
	{name: "null reasoning", body: sse(deltaOf(`"reasoning_content":null`), callOf(`"id":"1"`, "a", "{}"), done), want: " a({})", echo: []string{"!reasoning"}},
	{name: "reasoning under its own name", body: sse(deltaOf(`"reasoning":"a"`), deltaOf(`"reasoning":"b"`), textOf("c"), done), want: "c", echo: []string{`"reasoning":"ab"`, "!reasoning_content"}},
	{name: "details that share an index", body: sse(
		deltaOf(`"reasoning_details":[{"type":"s","summary":"a","index":0}]`), deltaOf(`"reasoning_details":[{"type":"s","summary":"b","index":0}]`),
		deltaOf(`"reasoning_details":[{"type":"e","data":"1","index":0},{"type":"t","text":"c","signature":"sig","index":1}]`),
		deltaOf(`"reasoning_details":[{"text":"d","signature":null,"index":1}]`), textOf("x"), done),
		want: "x", echo: []string{`[{"index":0,"summary":"ab","type":"s"},{"data":"1","index":0,"type":"e"},{"index":1,"signature":"sig","text":"cd","type":"t"}]`}},

	{name: "zero bytes", want: retryLater},
	{name: "only comments", body: ": a\n\n", want: retryLater},
	{name: "only the end marker", body: sse(done), want: retryLater},
	{name: "a call and no marker", body: sse(callOf(`"id":"1"`, "a", "{}")), want: retryLater},
	{name: "a corrupt chunk", body: sse(textOf("a"), `{"choices":[{"del`, textOf("c"), done), want: retryLater},
	{name: "error with a number", body: sse(textOf("a"), `{"error":{"code":429,"message":"slow"}}`, done), want: "!exhausted+"},
	{name: "error in a choice", body: sse(`{"choices":[{"finish_reason":"error","error":{"code":402}}]}`, done), want: "!exhausted"},
	{name: "error as a string", body: sse(`{"error":"boom"}`), want: retryLater},
	{name: "flat error", body: sse(`{"object":"error","code":400,"message":"maximum context length is 8"}`, done), want: "!configuration"},
	{name: "error event", body: "event: error\ndata: boom\n\n" + sse(done), want: retryLater},
	{name: "error field", body: "error: {\"code\":400,\"type\":\"exceed_context_size_error\"}\n\n" + sse(done), want: "!configuration"},
	{name: "error with no framing", body: sse(textOf("a")) + "[{\n  \"error\": {\n    \"code\": 429\n  }\n}]\n", want: "!exhausted+"},
	{name: "finish reason error", body: sse(textOf("a"), finishOf("error"), done), want: retryLater},
	{name: "filter after the finish", body: sse(textOf("a"), finishOf("stop"), finishOf("content_filter"), done), want: "!internal"},

	{name: "whole completion", body: "{\n \"choices\": [{\"message\": {\"content\": \"a\", \"tool_calls\": [\n" + `{"id":"1","function":{"name":"b","arguments":"{}"}},{"id":"1","function":{"name":"b","arguments":"{}"}}]}}]}`, want: "a b({}) b({})"},
	{name: "whole completion, cut", body: `{"choices":[{"message":{"content":"a`, want: retryLater},
	{name: "whole completion, no choices", body: `{"choices":[]}`, want: retryLater},
	{name: "whole error", body: `{"error":{"code":"invalid_api_key"}}`, want: "!credentials"},
	{name: "some other JSON", body: `{"status":"ok"}`, want: "!configuration"},
	{name: "plain text", body: "It is running", want: "!configuration"},
}

func TestChatStreams(t *testing.T) { runStreams(t, "chat", chatStreams) }

func eventOf(kind, members string) string { return `{"type":"response.` + kind + `",` + members + `}` }
func addedOf(item string) string          { return eventOf("output_item.added", `"item":`+item) }
func endedOf(item string) string          { return eventOf("output_item.done", `"item":`+item) }
func completedOf(items ...string) string {
	return eventOf("completed", `"response":{"error":null,"incomplete_details":null,"output":[`+strings.Join(items, ",")+`]}`)
}

const (
	thought1 = `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"one"}`
	thought2 = `{"type":"reasoning","id":"rs_2","summary":[],"encrypted_content":"two"}`
	call1    = `{"type":"function_call","call_id":"c1","name":"a","arguments":"{\"x\":1}","id":"fc_1"}`
	call2    = `{"type":"function_call","call_id":"c2","name":"b","arguments":"{}","id":"fc_2"}`
	message  = `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"hé","annotations":[]}],"status":"completed","id":"msg_1","phase":"commentary"}`
)

var responsesStreams = []streamCase{
	{name: "items in order", body: sse(endedOf(thought1), endedOf(message), endedOf(call1), endedOf(thought2), endedOf(call2), completedOf()),
		want: `hé a({"x":1}) b({})`, echo: []string{strings.Join([]string{thought1, message, call1, thought2, call2}, ",")}},
	{name: "only the final response", body: sse(completedOf(thought1, call1)), want: ` a({"x":1})`, echo: []string{thought1 + "," + call1}},
	{name: "whole response", body: `{"status":"completed","output":[` + message + "," + call1 + `]}`, want: `hé a({"x":1})`, echo: []string{"commentary", "!fc_1"}},
	{name: "only deltas", body: sse(eventOf("output_text.delta", `"delta":"a"`), addedOf(`{"type":"function_call","call_id":"c","name":"b"}`),
		eventOf("function_call_arguments.delta", `"delta":"{\"x\""`), eventOf("function_call_arguments.delta", `"delta":":1}"`), completedOf()), want: `a b({"x":1})`},
	{name: "everything said three times", body: sse(addedOf(message), eventOf("output_text.delta", `"item_id":"msg_1","delta":"h\u00e9"`), endedOf(message),
		addedOf(call1), eventOf("function_call_arguments.delta", `"item_id":"fc_1","delta":"{\"x\":1}"`), endedOf(call1), completedOf(message, call1)), want: `hé a({"x":1})`},
	{name: "ids change between events", body: sse(eventOf("output_item.added", `"output_index":0,"item":`+call2), eventOf("output_item.done", `"output_index":0,"item":`+strings.Replace(call2, "fc_2", "x", 1)),
		completedOf(strings.Replace(call2, "fc_2", "y", 1))), want: " b({})"},
	{name: "items end together, with no ids", body: sse(addedOf(`{"type":"function_call","call_id":"c1","name":"a"}`), addedOf(`{"type":"function_call","call_id":"c2","name":"b"}`),
		endedOf(`{"type":"function_call","call_id":"c1","name":"a","arguments":"{\"x\":1}"}`), endedOf(`{"type":"function_call","call_id":"c2","name":"b","arguments":""}`), completedOf()), want: ` a({"x":1}) b({})`},
	{name: "arguments only on the announcement", body: sse(addedOf(call1), completedOf()), want: ` a({"x":1})`},
	{name: "reasoning with nothing after it", body: sse(completedOf(message, thought1)), want: "hé", echo: []string{"!rs_1"}},
	{name: "reasoning that never finished", body: sse(addedOf(thought1), endedOf(call1), completedOf()), want: ` a({"x":1})`, echo: []string{"!rs_1", "!fc_1"}},
	{name: "two messages", body: sse(completedOf(message, message)), want: "hé\n\nhé"},
	{name: "reasoning text is not shown", body: sse(eventOf("reasoning_summary_text.delta", `"delta":"no"`), eventOf("refusal.delta", `"delta":"I cannot."`), completedOf()), want: "I cannot."},
	{name: "output limit", body: sse(endedOf(message), eventOf("incomplete", `"response":{"incomplete_details":{"reason":"max_output_tokens"}}`)), want: "hé …"},
	{name: "content filter", body: sse(eventOf("incomplete", `"response":{"incomplete_details":{"reason":"content_filter"}}`)), want: "!internal"},
	{name: "failed", body: sse(eventOf("failed", `"response":{"error":{"code":"server_error","message":"x"}}`)), want: retryLater},
	{name: "failed with no cause", body: sse(eventOf("failed", `"response":{}`)), want: retryLater},
	{name: "failed on length", body: sse(eventOf("failed", `"response":{"error":{"code":"context_length_exceeded"}}`)), want: "!configuration"},
	{name: "flat error", body: sse(`{"type":"error","code":"rate_limit_exceeded","message":"x"}`), want: "!exhausted+"},
	{name: "nested error", body: "event: error\n" + sse(`{"type":"error","error":{"type":"insufficient_quota"}}`), want: "!exhausted"},
	{name: "no end", body: sse(endedOf(call1)), want: retryLater},
	{name: "some other JSON", body: `{"status":"ok"}`, want: "!configuration"},
}

func TestResponsesStreams(t *testing.T) { runStreams(t, "responses", responsesStreams) }

func TestUsage(t *testing.T) {
	for usage, want := range map[string]chat.Usage{
		`{"prompt_tokens":9,"completion_tokens":1}},{"usage":{"prompt_tokens":9,"completion_tokens":3}`: {InputTokens: 9, OutputTokens: 3},
		`{"prompt_tokens":9,"completion_tokens":3}},{"usage":{"prompt_tokens":0,"completion_tokens":0}`: {InputTokens: 9, OutputTokens: 3},
		`{"prompt_tokens":9.0,"completion_tokens":"3","prompt_cache_hit_tokens":4}`:                     {InputTokens: 9, OutputTokens: 3, CachedTokens: 4},
		`{"prompt_tokens":9,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":5}}`:         {InputTokens: 9, OutputTokens: 3, CachedTokens: 5},
		`{"prompt_tokens":9,"completion_tokens":3,"total_tokens":20,"prompt_tokens_details":null}`:      {InputTokens: 9, OutputTokens: 11},
		`{"prompt_tokens":-9,"completion_tokens":1e30}`:                                                 {InputTokens: 100, OutputTokens: 2},
		`null`: {InputTokens: 100, OutputTokens: 2},
	} {
		body := sse(textOf("12345678"), `{"usage":`+strings.ReplaceAll(usage, "},{", "}\n\ndata: {")+"}", done)
		if reply, err := decode(chat.Model{}, strings.NewReader(body)); err != nil || reply.Usage != want {
			t.Errorf("usage %s gave %+v, %v; want %+v", usage, reply.Usage, err, want)
		}
	}
}

func TestReplyLimits(t *testing.T) {
	piece := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct{ api, body string }{
		"text":      {"chat", strings.Repeat(sse(textOf(piece)), 9)},
		"arguments": {"chat", strings.Repeat(sse(callOf(`"index":0`, "", piece)), 9)},
		"reasoning": {"chat", strings.Repeat(sse(deltaOf(`"reasoning_content":"`+piece+`"`)), 9)},
		"one line":  {"chat", "data: " + strings.Repeat(piece, 10)},
		"calls":     {"chat", strings.Repeat(sse(callOf("", "a", "{}")), maxParts+1)},
		"items":     {"responses", strings.Repeat(sse(addedOf(call1)), maxParts+1)},
	} {
		reply, err := decode(chat.Model{API: c.api}, strings.NewReader(c.body+sse(done)))
		if got := summary(t, reply, err); got != "!internal" {
			t.Errorf("too many %s gave %.40q, want a failure that is not retried", name, got)
		}
	}
}

// Whatever a provider sends, the outcome can be stored and leads to a valid request.
func FuzzStream(f *testing.F) {
	for i, cases := range [][]streamCase{chatStreams, responsesStreams} {
		for _, c := range cases {
			f.Add(i == 1, c.body[:min(len(c.body), 2000)])
		}
	}
	f.Fuzz(func(t *testing.T, responses bool, body string) {
		m := chat.Model{Name: "m", API: map[bool]string{true: "responses", false: "chat"}[responses]}
		reply, err := decode(m, strings.NewReader(body))
		if e := failure(t, err); !utf8.ValidString(e.Message) || len(e.Message) > 1000 {
			t.Fatalf("bad message %q", e.Message)
		}
		again, errAgain := decode(m, iotest.OneByteReader(strings.NewReader(body)))
		if (err == nil) != (errAgain == nil) || again.Text != reply.Text || len(again.Calls) != len(reply.Calls) {
			t.Fatalf("read whole: %+v, %v; a byte at a time: %+v, %v", reply, err, again, errAgain)
		}
		if _, err := json.Marshal(reply); err != nil {
			t.Fatalf("the reply cannot be stored: %v", err)
		}
		for _, m.API = range apis {
			if _, err := modeltest.Parse(Request{Model: m, History: answered(hello, reply)}.Body()); err != nil {
				t.Fatalf("the next %s request is invalid: %v", m.API, err)
			}
		}
	})
}
