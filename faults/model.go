package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"orchestrator/internal/modeltest"
)

const (
	ticketTool = "tickets.create"
	freeTool   = "mark.free"
	heldTool   = "mark.held"
)

// keyOf is the API key by which the model knows a daemon.
func keyOf(daemon int) string { return fmt.Sprint("key-of-daemon-", daemon) }

// script is what the stand-in model does. It calls the tools that a message names, and files a ticket for a wake.
// No two of its calls have the same title, so each effect can be traced to one.
type script struct {
	titles atomic.Int64
	// watched maps a message's text to the *watch that hears of each request for it.
	watched sync.Map
}

type sighting struct {
	daemon int
	at     time.Time
}

type watch struct {
	seen      atomic.Bool
	sightings chan sighting
}

func (s *script) answer(ctx context.Context, r modeltest.Request) modeltest.Reply {
	text := r.LastUser()
	if w, ok := s.watched.Load(text); ok {
		w.(*watch).see(ctx, r)
	}
	sleep(ctx, 30*time.Millisecond)
	if strings.Contains(text, "ttention event") {
		text = ticketTool
	}
	var calls []modeltest.Reply
	for _, tool := range []string{ticketTool, freeTool, heldTool} {
		if body := ""; strings.Contains(text, tool) && len(r.Results()) == 0 {
			if tool == ticketTool {
				body = `,"body":"Filed under faults."`
			}
			calls = append(calls, modeltest.Call(tool, fmt.Sprintf(`{"title":"call-%d"%s}`, s.titles.Add(1), body)))
		}
	}
	if len(calls) == 0 {
		return modeltest.Say("Done.")
	}
	return modeltest.Calls(calls...)
}

// see holds the first request until its daemon leaves.
func (w *watch) see(ctx context.Context, r modeltest.Request) {
	for i := range size {
		if strings.HasSuffix(r.Header.Get("Authorization"), keyOf(i)) {
			select {
			case w.sightings <- sighting{i, time.Now()}:
			default: // only the first two count
			}
		}
	}
	if !w.seen.Swap(true) {
		<-ctx.Done()
	}
}
