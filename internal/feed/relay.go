package feed

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"
)

const (
	interestSubject = "orchestrator.listening"
	notesPrefix     = "orchestrator.live."

	// A daemon repeats what it listens to at each renewal, and is believed for a few of them.
	renewEvery   = time.Second
	interestLife = 3 * renewEvery
	// lastWord is how long a step waits for the daemons that listen to have passed its text on.
	lastWord = 250 * time.Millisecond
)

// Peers is how a hub reaches those of the other daemons.
type Peers struct {
	Conn *nats.Conn
	// Name is this daemon's.
	Name string
	// Head returns the seq and position of a session's latest event that this daemon knows.
	Head func(session string) (seq int64, pos uint64)
	// Reach returns once this daemon has published the events up to a position.
	Reach func(ctx context.Context, pos uint64) error
}

// relay carries live notes to the daemons that listen for them. Stored events come by the log.
type relay struct {
	Peers
	hub *Hub

	mu sync.Mutex
	// wanted is until when each other daemon listens to a session.
	wanted map[string]map[string]time.Time
	// listeners counts this daemon's own, by session.
	listeners map[string]int
	heard     map[string]*hearing
}

type interest struct {
	Daemon   string   `json:"daemon"`
	Sessions []string `json:"sessions"`
}

// word is the Nth note of a speech, or with no Note, its end.
type word struct {
	Repo    string `json:"repo"`
	Session string `json:"session"`
	Speech  uint32 `json:"speech"`
	N       int    `json:"n"`
	// Seq and Pos are of the event that it follows.
	Seq  int64          `json:"seq"`
	Pos  uint64         `json:"pos"`
	Note jsontext.Value `json:"note,omitzero"`
}

// hearing is how far a session's watchers here have got.
type hearing struct {
	// closed is the seq of the last event that ended live text, or may have.
	closed int64
	speech uint32
	next   int
	// shown is the last note of text that is neither whole nor withdrawn.
	shown jsontext.Value
}

// Share joins the hub, before its first use, to those of other daemons. It relays while run runs.
func (h *Hub) Share(p Peers) (run func(context.Context) error) {
	h.relay = &relay{Peers: p, hub: h, wanted: map[string]map[string]time.Time{}, listeners: map[string]int{}, heard: map[string]*hearing{}}
	return h.relay.run
}

// Listen asks for a session's live notes, wherever its turns run, until stop is called.
func (h *Hub) Listen(session string) (stop func()) {
	r := h.relay
	if r == nil {
		return func() {}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listeners[session]++; r.listeners[session] == 1 {
		r.announce(session)
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.listeners[session]--; r.listeners[session] == 0 {
			delete(r.listeners, session)
			delete(r.heard, session)
		}
	}
}

func (r *relay) announce(sessions ...string) {
	for some := range slices.Chunk(sessions, 1000) {
		data, _ := json.Marshal(interest{r.Name, some}, jsontext.AllowInvalidUTF8(true))
		_ = r.Conn.Publish(interestSubject, data) // the next renewal says it again
	}
}

func (r *relay) run(ctx context.Context) error {
	for subject, hear := range map[string]nats.MsgHandler{
		interestSubject: r.hearInterest, notesPrefix + r.Name: func(m *nats.Msg) { r.hearWord(ctx, m) },
	} {
		sub, err := r.Conn.Subscribe(subject, hear)
		if err != nil {
			return err
		}
		defer sub.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	}
	renewals := time.Tick(renewEvery)
	for {
		select {
		case now := <-renewals:
			r.renew(now)
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *relay) renew(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.announce(slices.Collect(maps.Keys(r.listeners))...)
	maps.DeleteFunc(r.wanted, func(_ string, by map[string]time.Time) bool {
		maps.DeleteFunc(by, func(_ string, until time.Time) bool { return now.After(until) })
		return len(by) == 0
	})
}

func (r *relay) hearInterest(m *nats.Msg) {
	var in interest
	if json.Unmarshal(m.Data, &in) != nil || in.Daemon == r.Name {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, session := range in.Sessions {
		if r.wanted[session] == nil {
			r.wanted[session] = map[string]time.Time{}
		}
		r.wanted[session][in.Daemon] = time.Now().Add(interestLife)
	}
}

func (r *relay) audience(session string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.wanted[session]))
}

func (r *relay) hearWord(ctx context.Context, m *nats.Msg) {
	var w word
	if json.Unmarshal(m.Data, &w) == nil && r.Reach(ctx, w.Pos) == nil {
		r.pass(w)
	}
	_ = m.Respond(nil) // only the end of a speech asks
}

// pass gives a word to the watchers, unless its step has overtaken it.
func (r *relay) pass(w word) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listeners[w.Session] == 0 {
		return
	}
	h := r.heard[w.Session]
	if h == nil {
		h = new(hearing)
		h.closed, _ = r.Head(w.Session)
		r.heard[w.Session] = h
	}
	if w.Seq < h.closed {
		return
	}
	if w.Speech != h.speech {
		r.withdraw(w.Repo, w.Session, h)
		h.speech, h.next = w.Speech, 0
	}
	if w.N != h.next {
		if h.shown == nil {
			h.shown = w.Note // it is the start that is missing
		}
		r.withdraw(w.Repo, w.Session, h)
	}
	if h.next, h.shown = w.N+1, w.Note; w.Note != nil {
		r.hub.deliver(Item{Repo: w.Repo, Session: w.Session, Foreign: true}, func() jsontext.Value { return w.Note })
	}
}

// withdraw tells the watchers to drop text that has a hole in it, or will get no end.
func (r *relay) withdraw(repo, session string, h *hearing) {
	if h.shown != nil {
		r.hub.deliver(Item{Repo: repo, Session: session, Foreign: true}, Live{Session: session, Turn: gjson.GetBytes(h.shown, "turn").Str, Type: Reset}.JSON)
		h.shown = nil
	}
}

// before comes before the watchers get a stored event.
func (r *relay) before(repo, session string, seq int64, event func() jsontext.Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listeners[session] == 0 {
		return
	}
	h := r.heard[session]
	if h == nil || seq <= 1 { // a purged session's id may be used again
		h = &hearing{closed: seq - 1}
		r.heard[session] = h
	}
	if kind := gjson.GetBytes(event(), "type").Str; kind == "step.completed" || strings.HasPrefix(kind, "turn.") {
		r.withdraw(repo, session, h)
		h.closed = seq
	}
}

// Speech is the live notes of one step. It is for one goroutine.
type Speech struct {
	hub  *Hub
	word word
	// told says that another daemon has been sent some of it.
	told bool
}

// Speak begins a step's live notes.
func (h *Hub) Speak(repo, session string) *Speech {
	return &Speech{hub: h, word: word{Repo: repo, Session: session, Speech: rand.Uint32()}}
}

// Say gives a note to the session's watchers on every daemon. It encodes nothing if there are none.
func (s *Speech) Say(note Live) {
	s.hub.deliver(Item{Repo: s.word.Repo, Session: s.word.Session}, note.JSON)
	r := s.hub.relay
	if r == nil {
		return
	}
	if daemons := r.audience(s.word.Session); len(daemons) > 0 {
		data := s.encode(note.JSON())
		for _, daemon := range daemons {
			_ = r.Conn.Publish(notesPrefix+daemon, data) // the other sees the gap
		}
		s.told = true
	}
	s.word.N++
}

// End comes before the step is stored, so that the step does not overtake its own text.
func (s *Speech) End() {
	if !s.told {
		return
	}
	r, data := s.hub.relay, s.encode(nil)
	var asking sync.WaitGroup
	for _, daemon := range r.audience(s.word.Session) {
		asking.Go(func() { _, _ = r.Conn.Request(notesPrefix+daemon, data, lastWord) }) // or else the other withdraws the text
	}
	asking.Wait()
}

func (s *Speech) encode(note jsontext.Value) []byte {
	w := s.word
	w.Note = note
	w.Seq, w.Pos = s.hub.relay.Head(w.Session)
	data, _ := json.Marshal(w) // its names are clean, and the note is JSON
	return data
}
