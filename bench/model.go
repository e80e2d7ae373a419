package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A message picks its script by containing one of these.
const (
	work = "[bench:work]" // reads the notes, writes them, answers
	gate = "[bench:gate]" // files a ready ticket, which needs approval, and answers
	file = "[bench:file]" // files a ticket and answers
	talk = "[bench:talk]" // answers
)

var answer = strings.Repeat("The notes list each open item with its owner. ", 8)

var scripts = map[string][]string{
	work: {callOf("notes_read", `{}`), callOf("notes_write", `{"document":"`+answer[:200]+`"}`)},
	file: {callOf("tickets_create", `{"title":"A test fails"}`)},
	gate: {callOf("tickets_create", `{"title":"Retry the upload on a 503","state":"ready"}`)},
}

func callOf(tool, arguments string) string {
	return fmt.Sprintf(`{"tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":%q,"arguments":%q}}]}`, tool, arguments)
}

// model answers by script. It shares the machine with the daemon, so it only
// searches a request, where the tests' stand-in would decode and check it.
type model struct {
	delay   atomic.Int64 // a time.Duration
	arrival atomic.Int64 // of the latest request, in Unix nanoseconds
	// calls counts all requests, and summaries those of compactions.
	calls, summaries atomic.Int64
	bodies           sync.Pool
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	buf, _ := m.bodies.Get().(*bytes.Buffer)
	if buf == nil {
		buf = new(bytes.Buffer)
	}
	buf.Reset()
	_, _ = buf.ReadFrom(r.Body) // a daemon that was killed gets no answer either way
	m.arrival.Store(time.Now().UnixNano())
	var script []string
	turn := buf.Bytes()
	m.calls.Add(1)
	if !bytes.Contains(turn, []byte(`"tools":[`)) { // a compaction, whose history names scripts too
		m.summaries.Add(1)
	} else if i := bytes.LastIndex(turn, []byte("[bench:")); i >= 0 {
		script, turn = scripts[string(turn[i:min(i+len(work), len(turn))])], turn[i:]
	}
	step := bytes.Count(turn, []byte(`"tool_call_id"`))
	m.bodies.Put(buf)
	if delay := time.Duration(m.delay.Load()); delay > 0 {
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
			return
		}
	}

	w.Header().Set("Content-Type", "text/event-stream")
	send := func(delta string) {
		fmt.Fprintf(w, "data: {\"choices\":[{\"index\":0,\"delta\":%s}]}\n\n", delta)
		_ = http.NewResponseController(w).Flush()
	}
	if step < len(script) {
		send(script[step])
	} else {
		for sentence := range strings.SplitAfterSeq(answer, ". ") {
			send(`{"content":"` + sentence + `"}`)
		}
	}
	_, _ = io.WriteString(w, "data: {\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n")
}
