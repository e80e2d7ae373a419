// Package feed passes a session's stored events and live tokens to whoever is
// watching. It stores nothing: a watcher that falls behind reads the log.
package feed

import (
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Item is a stored event, or a Live note if Seq is 0.
type Item struct {
	Repo, Session string
	Seq           int64
	Data          jsontext.Value
}

// Live is what the model is saying now. It is never stored.
type Live struct {
	Session string `json:"session"`
	Turn    string `json:"turn"`
	// Type is Delta, or Reset to drop the text since the last stored step.
	Type string `json:"type"`
	Text string `json:"text,omitzero"`
}

// The types of a Live note.
const (
	Delta = "delta"
	Reset = "reset"
)

// Tap watches every session.
type Tap interface {
	// Wants says, quickly, whether anyone is listening for the repository.
	Wants(repo string) bool
	Deliver(Item)
}

// Hub delivers each session's items in order. Its zero value is ready. Watchers
// are called on the publisher's goroutine, and must not block.
type Hub struct {
	mu       sync.RWMutex
	taps     []Tap
	watchers map[string][]*func(Item)
}

// Tap adds a watcher of every session.
func (h *Hub) Tap(t Tap) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.taps = append(h.taps, t)
}

// Watch calls deliver with the session's items until stop returns.
func (h *Hub) Watch(session string, deliver func(Item)) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers == nil {
		h.watchers = map[string][]*func(Item){}
	}
	h.watchers[session] = append(h.watchers[session], &deliver)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.watchers[session] = slices.DeleteFunc(h.watchers[session], func(f *func(Item)) bool { return f == &deliver })
		if len(h.watchers[session]) == 0 {
			delete(h.watchers, session)
		}
	}
}

// Publish delivers an item. It calls data at most once, and not at all if nobody is watching.
func (h *Hub) Publish(repo, session string, seq int64, data func() jsontext.Value) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	item := Item{Repo: repo, Session: session, Seq: seq}
	send := func(deliver func(Item)) {
		if item.Data == nil {
			item.Data = data()
		}
		deliver(item)
	}
	for _, t := range h.taps {
		if t.Wants(repo) {
			send(t.Deliver)
		}
	}
	for _, deliver := range h.watchers[session] {
		send(*deliver)
	}
}
