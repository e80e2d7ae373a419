package model

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"orchestrator/internal/chat"
	"orchestrator/internal/modeltest"
)

// turnStreams returns the bodies of a typical turn: a read, a write and an answer.
func turnStreams() (bodies []string) {
	for _, reply := range []modeltest.Reply{
		modeltest.Call("notes.read", "{}"),
		modeltest.Call("notes.write", `{"document":"`+strings.Repeat("Keep the build green.", 10)+`"}`),
		modeltest.Say(strings.Repeat(strings.Repeat("x", 49)+" ", 8)),
	} {
		w := httptest.NewRecorder()
		body := Request{Model: chat.Model{Name: "m"}, History: hello}.Body()
		script(reply).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(string(body))))
		bodies = append(bodies, w.Body.String())
	}
	return bodies
}

func longRequest(turns int) Request {
	r := Request{Skill: NewText(strings.Repeat("Triage each failure.\n", 1100)), Context: "Repository: widgets", Tools: notes, Cache: new(Cache)}
	for i := range turns {
		call := chat.Call{ID: fmt.Sprint("call_", i), Tool: "notes.write", Arguments: `{"document":"` + strings.Repeat("note ", 160) + `"}`}
		r.History = answered(append(r.History, hello...), chat.Reply{Text: strings.Repeat("word ", 160), Calls: []chat.Call{call}})
	}
	return r
}

// BenchmarkTurn makes three calls over loopback. It includes the server's work.
func BenchmarkTurn(b *testing.B) {
	for _, turns := range []int{1, 200} {
		b.Run(fmt.Sprint("turn", turns), func(b *testing.B) {
			bodies, served := turnStreams(), 0
			c := serve(b, "chat", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				served++
				_, _ = io.WriteString(w, bodies[served%len(bodies)])
			}))
			r := longRequest(turns)
			b.ReportAllocs()
			for b.Loop() {
				for range bodies {
					if _, err := c.Complete(b.Context(), r, nil); err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(float64(len(r.Body())), "B/request")
		})
	}
}

func BenchmarkDecodeTurn(b *testing.B) {
	bodies := turnStreams()
	b.ReportAllocs()
	for b.Loop() {
		for _, body := range bodies {
			if _, err := decode(chat.Model{}, strings.NewReader(body)); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	r, d := longRequest(200), dialectOf(chat.Model{})
	for name, cache := range map[string]*Cache{"warm": r.Cache, "cold": nil} {
		b.Run(name, func(b *testing.B) {
			r.Cache = cache
			b.ReportAllocs()
			for b.Loop() {
				r.pieces(d)
			}
		})
	}
}
