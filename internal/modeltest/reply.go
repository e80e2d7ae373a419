package modeltest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/chat"
)

// Reply is a script's answer: text and calls, or a raw response.
type Reply struct {
	Text string
	// Calls need only Tool and Arguments. Dots in Tool become "_" on the wire.
	Calls []chat.Call
	// Reasoning is sent as reasoning_content, or as an encrypted reasoning item.
	Reasoning string
	// Usage defaults to a token for every four bytes.
	Usage chat.Usage
	// Truncated ends the reply as the output limit would.
	Truncated bool

	// Stall makes the stream go silent after StallAfter chunks, until the client
	// leaves. Text takes one chunk for each word.
	Stall      bool
	StallAfter int

	// A Status other than 0 sends Header and Body in place of all the above.
	Status int
	Header map[string]string
	Body   string
	// Cut drops the connection after Body.
	Cut bool
}

// Say answers with text.
func Say(text string) Reply { return Reply{Text: text} }

// Call answers with one call, of a tool such as "builds.list".
func Call(tool, arguments string) Reply {
	return Reply{Calls: []chat.Call{{Tool: tool, Arguments: arguments}}}
}

// Calls joins the text and calls of several replies into one.
func Calls(replies ...Reply) (all Reply) {
	for _, r := range replies {
		all.Text += r.Text
		all.Calls = append(all.Calls, r.Calls...)
	}
	return all
}

// Fail answers with a raw status and body.
func Fail(status int, body string) Reply { return Reply{Status: status, Body: body} }

// SilentAfter returns r changed to send that many chunks and then nothing.
func (r Reply) SilentAfter(chunks int) Reply {
	r.Stall, r.StallAfter = true, chunks
	return r
}

func (r Reply) writeRaw(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	for name, value := range r.Header {
		w.Header().Set(name, value)
	}
	w.WriteHeader(r.Status)
	_, _ = io.WriteString(w, r.Body) // a client may leave at any time
	if r.Cut {
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler) // net/http's way to drop a connection
	}
}

func (s *Server) answer(ctx context.Context, w http.ResponseWriter, req Request, r Reply) {
	if r.Status != 0 {
		r.writeRaw(w)
		return
	}
	r.Calls = slices.Clone(r.Calls)
	output := len(r.Text)
	for i := range r.Calls {
		c := &r.Calls[i]
		c.ID = cmp.Or(c.ID, fmt.Sprintf("call%05d", s.ids.Add(1)))
		c.Tool = strings.ReplaceAll(c.Tool, ".", "_")
		output += len(c.Arguments)
	}
	r.Usage = cmp.Or(r.Usage, chat.Usage{InputTokens: int64(len(req.Body)/4 + 1), OutputTokens: int64(output/4 + 1)})

	w.Header().Set("Content-Type", "text/event-stream")
	out := &stream{w: w, left: -1}
	if r.Stall {
		out.left = r.StallAfter
	}
	if req.API == apiResponses {
		out.responses(r, s.ids.Add(1))
	} else {
		out.chat(r, req.wantsUsage)
	}
	if r.Stall {
		_ = http.NewResponseController(w).Flush()
		<-ctx.Done()
	}
}

// A stream writes events until its allowance of chunks is spent.
type stream struct {
	w    http.ResponseWriter
	left int // negative for no limit
}

func (s *stream) write(format string, args ...any) {
	if s.left != 0 {
		fmt.Fprintf(s.w, format+"\n\n", args...)
	}
}

// endChunk sends what is written. Only text and arguments count as chunks.
func (s *stream) endChunk() {
	if s.left != 0 {
		_ = http.NewResponseController(s.w).Flush()
		s.left--
	}
}

// end drops the events that would complete a stalled reply.
func (s *stream) end() { s.left = min(s.left, 0) }

func words(text string) []string {
	return slices.DeleteFunc(strings.SplitAfter(text, " "), func(w string) bool { return w == "" })
}

// halves splits arguments between characters, as a stream of tokens would.
func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}

func quote(s string) string {
	b, _ := jsontext.AppendQuote(nil, s) // invalid UTF-8 is replaced
	return string(b)
}

func (s *stream) chat(r Reply, wantsUsage bool) {
	const head = `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"scripted","choices":[`
	delta := func(format string, args ...any) {
		s.write(head+`{"index":0,"delta":{`+format+`},"finish_reason":null}]}`, args...)
	}
	delta(`"role":"assistant","content":""`)
	if r.Reasoning != "" {
		delta(`"reasoning_content":%s`, quote(r.Reasoning))
	}
	for _, word := range words(r.Text) {
		delta(`"content":%s`, quote(word))
		s.endChunk()
	}
	finish := "stop"
	for i, c := range r.Calls {
		finish = "tool_calls"
		delta(`"tool_calls":[{"index":%d,"id":%s,"type":"function","function":{"name":%s,"arguments":""}}]`, i, quote(c.ID), quote(c.Tool))
		for _, part := range halves(c.Arguments) {
			delta(`"tool_calls":[{"index":%d,"function":{"arguments":%s}}]`, i, quote(part))
			s.endChunk()
		}
	}
	if r.Truncated {
		finish = "length"
	}
	s.end()
	s.write(head+`{"index":0,"delta":{},"finish_reason":%q}]}`, finish)
	if u := r.Usage; wantsUsage {
		s.write(head+`],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}}`,
			u.InputTokens, u.OutputTokens, u.InputTokens+u.OutputTokens, u.CachedTokens)
	}
	s.write("data: [DONE]")
}

func (s *stream) responses(r Reply, serial int64) {
	event := func(kind, format string, args ...any) {
		s.write("event: response."+kind+"\n"+`data: {"type":"response.`+kind+`",`+format+"}", args...)
	}
	var output []string
	// item streams one output item, from its empty form through deltas to its whole form.
	item := func(prefix, empty, whole, deltaKind string, deltas []string) {
		index := len(output)
		id := fmt.Sprintf("%s_%d_%d", prefix, serial, index)
		event("output_item.added", `"output_index":%d,"item":{"id":%q,%s}`, index, id, empty)
		for _, d := range deltas {
			event(deltaKind+".delta", `"output_index":%d,"item_id":%q,"delta":%s`, index, id, quote(d))
			s.endChunk()
		}
		output = append(output, fmt.Sprintf(`{"id":%q,%s}`, id, whole))
		event("output_item.done", `"output_index":%d,"item":%s`, index, output[index])
	}
	event("created", `"response":{"id":"resp_%d","status":"in_progress","output":[]}`, serial)
	if r.Reasoning != "" {
		const head = `"type":"reasoning","summary":[]`
		item("rs", head, head+`,"encrypted_content":`+quote(r.Reasoning), "", nil)
	}
	if r.Text != "" {
		const head = `"type":"message","role":"assistant","content":[`
		item("msg", head+"]", head+`{"type":"output_text","annotations":[],"text":`+quote(r.Text)+"}]", "output_text", words(r.Text))
	}
	for _, c := range r.Calls {
		head := fmt.Sprintf(`"type":"function_call","call_id":%s,"name":%s,"arguments":`, quote(c.ID), quote(c.Tool))
		item("fc", head+`""`, head+quote(c.Arguments), "function_call_arguments", halves(c.Arguments))
	}
	status, details, u := "completed", "null", r.Usage
	if r.Truncated {
		status, details = "incomplete", `{"reason":"max_output_tokens"}`
	}
	s.end()
	event(status, `"response":{"id":"resp_%d","status":%q,"error":null,"incomplete_details":%s,"output":[%s],`+
		`"usage":{"input_tokens":%d,"output_tokens":%d,"input_tokens_details":{"cached_tokens":%d}}}`,
		serial, status, details, strings.Join(output, ","), u.InputTokens, u.OutputTokens, u.CachedTokens)
}
