// Package feed passes a session's stored events and live tokens to whoever is
// watching. It stores nothing: a watcher that falls behind reads the log.
package feed

import (
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Item is a stored event, or a Live note if Seq is 0.
type Item struct {
	Repo, Session string
	Seq           int64
	Data          jsontext.Value
	// Foreign says that another daemon made it.
	Foreign bool
}

// Live is what the model is saying now. It is never stored.
type Live struct {
	Session string `json:"session"`
	Turn    string `json:"turn"`
	// Type is Delta, or Reset to drop the text since the last stored step.
	Type string `json:"type"`
	Text string `json:"text,omitzero"`
}

// JSON is the note as watchers get it.
func (l Live) JSON() jsontext.Value {
	data, _ := json.Marshal(l) // clean text cannot fail
	return data
}

// The types of a Live note.
const (
	Delta = "delta"
	Reset = "reset"
)

// Tap watches every session. Of other daemons' live notes it gets only those that someone here has asked for with Listen.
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
	// relay is nil unless the daemon is in a cluster.
	relay *relay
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

// Publish delivers an item to this daemon's watchers. It does not call data if there are none.
func (h *Hub) Publish(repo, session string, seq int64, data func() jsontext.Value) {
	h.PublishItem(Item{Repo: repo, Session: session, Seq: seq}, data)
}

// PublishItem is Publish for an item that lacks only its data.
func (h *Hub) PublishItem(item Item, data func() jsontext.Value) {
	if h.relay != nil && item.Seq != 0 {
		h.relay.before(item.Repo, item.Session, item.Seq, data)
	}
	h.deliver(item, data)
}

func (h *Hub) deliver(item Item, data func() jsontext.Value) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	send := func(deliver func(Item)) {
		if item.Data == nil {
			item.Data = data()
		}
		deliver(item)
	}
	for _, t := range h.taps {
		if t.Wants(item.Repo) {
			send(t.Deliver)
		}
	}
	for _, deliver := range h.watchers[item.Session] {
		send(*deliver)
	}
}
