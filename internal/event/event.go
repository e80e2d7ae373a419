// Package event is what all logs have in common: the envelope, the catalog of
// types, and the plan that a decision returns.
package event

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ActorKind says what sort of party wrote an event.
type ActorKind string

// Human is any holder of a token, be it a person or their program.
const (
	Human  ActorKind = "human"
	Agent  ActorKind = "agent"
	System ActorKind = "system"
)

// Actor is who wrote an event. An agent's ID is its session's operator, and Via the session.
type Actor struct {
	Kind ActorKind `json:"kind"`
	ID   string    `json:"id"`
	Via  string    `json:"via,omitzero"`
}

// Daemon is the actor of what the daemon does by itself.
var Daemon = Actor{Kind: System, ID: "orchestrator"}

// Payload is the typed content of an event, always held by pointer. It must not
// change once emitted, and must come back the same from its JSON.
type Payload interface{ EventType() string }

// Event is one fact. Seq counts from 1 within its aggregate, without gaps.
type Event struct {
	Seq     int64     `json:"seq"`
	TS      time.Time `json:"ts"`
	Actor   Actor     `json:"actor"`
	Type    string    `json:"type"`
	Payload Payload   `json:"payload"`
	// Meta is that of an Open payload.
	Meta jsontext.Value `json:"meta,omitzero"`
}

// Stored is an event whose payload is still JSON.
type Stored struct {
	Seq     int64          `json:"seq"`
	TS      time.Time      `json:"ts"`
	Actor   Actor          `json:"actor"`
	Type    string         `json:"type"`
	Payload jsontext.Value `json:"payload"`
	Meta    jsontext.Value `json:"meta,omitzero"`
}

// Open is the payload of a type that an open catalog does not list.
type Open struct {
	Type  string
	Value jsontext.Value
	// Meta is what the daemon stores beside the value, which stays as its sender wrote it.
	Meta jsontext.Value
}

// EventType implements Payload.
func (o *Open) EventType() string { return o.Type }

// MarshalJSONTo writes the value alone, since the envelope has the type.
func (o *Open) MarshalJSONTo(enc *jsontext.Encoder) error { return enc.WriteValue(o.Value) }

// Blob is how an event names bulk that is stored apart from the log.
type Blob struct {
	Hash string `json:"hash"`
	Size int64  `json:"size"`
}

// Plan is a pure decision to write: its events, and what a person who must
// approve it is shown.
type Plan struct {
	Events []Payload
	Proposal
}

// Proposal describes a write before it happens.
type Proposal struct {
	Preview Preview
	// Basis is the state that the preview rests on. An approved call is stale
	// if its basis has changed. Empty means that it never goes stale.
	Basis string
	// Effects are the `tool:qualifier` rules that guard this write besides the
	// call's own, such as "tickets.move:ready" on a create into ready.
	Effects []string
	// Repo is the call's repository, if it has one. The registry sets it.
	Repo string
}

// Preview is what a dry run returns.
type Preview struct {
	// Summary is one sentence: "Abort build b1, which is running."
	Summary string `json:"summary"`
	// Details are the facts to decide on, in reading order.
	Details []Detail `json:"details,omitzero"`
	// Changes are the texts that the write replaces.
	Changes []Change `json:"changes,omitzero"`
}

// Detail is one labelled fact of a preview.
type Detail struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Change is one field before and after a write.
type Change struct {
	Field  string `json:"field"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// Decode reads one stored event of the catalog.
func (c *Catalog) Decode(line []byte) (Event, error) {
	var s Stored
	if err := json.Unmarshal(line, &s); err != nil {
		return Event{}, err
	}
	e := Event{Seq: s.Seq, TS: s.TS, Actor: s.Actor, Type: s.Type}
	t, listed := c.byName[s.Type]
	switch {
	case listed:
		e.Payload = t.New()
		return e, json.Unmarshal(s.Payload, e.Payload)
	case c.open:
		e.Payload, e.Meta = &Open{Type: s.Type, Value: s.Payload, Meta: s.Meta}, s.Meta
		return e, nil
	}
	return e, fmt.Errorf("event %d has the unknown type %q", s.Seq, s.Type)
}
