package main

import (
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// History is all that the checker knows of a run.
type History struct {
	Told Told
	// Effects are the lines that the scripts wrote.
	Effects []Effect
	// Views are what each daemon serves after healing.
	Views []View
	// Troubles are exits, panics and races of the daemons, and requests that the model refused.
	Troubles []string
}

// Told is the clients' own record.
type Told struct {
	Posts   []Post
	Answers []Answer
	Reports []Report
	// Changed describes the replies that went back on an acknowledgement.
	Changed []string
}

// Outcome is the answer to a request. Its status is 0 if none came.
type Outcome struct {
	Status  int
	Refusal string `json:",omitzero"`
}

func (o Outcome) acknowledged() bool { return o.Status == http.StatusOK }
func (o Outcome) refused() bool      { return o.Status != 0 && !o.acknowledged() }

// Post is a message, whose text is unique.
type Post struct {
	Outcome
	Session, Text string
	Seq           int64
}

// Answer is an answer to an approval. Its reason is unique, and Title is the argument that it agreed to or denied.
type Answer struct {
	Outcome
	Approval, Decision, Reason, Title string
}

// Report is the one failure of a build, and the sessions that were listening by then.
type Report struct {
	Outcome
	Build     string
	Listeners []string
}

// Effect is something that a tool did.
type Effect struct{ Tool, Title string }

// View is the store as one daemon serves it.
type View struct {
	Sessions map[string][]Event
	// Tickets are titles, in order.
	Tickets []string
}

// Event is one of a session's.
type Event struct {
	Seq     int64          `json:"seq"`
	TS      string         `json:"ts"`
	Type    string         `json:"type"`
	Payload jsontext.Value `json:"payload"`
}

func (e Event) get(path string) gjson.Result { return gjson.GetBytes(e.Payload, path) }
