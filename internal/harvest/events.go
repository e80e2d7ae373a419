// Package harvest turns the observations that builds record into tickets in triage.
//
// An observation stays in its build's log until a run claims it. Builds count
// theirs in their summaries and the harvest counts what it has claimed, so the
// difference is known at start-up without reading any history.
package harvest

import (
	"time"

	"orchestrator/internal/chat"
	"orchestrator/internal/event"
)

// Observation is one observation.recorded event.
type Observation struct {
	Build   string    `json:"build"`
	Seq     int64     `json:"seq"`
	At      time.Time `json:"at"`
	Summary string    `json:"summary"`
	// Details is the start of the rest of the payload.
	Details string `json:"details,omitzero"`
}

// Proposal is what the model made of some observations: a new ticket, a match with an open one, or nothing.
type Proposal struct {
	// Observations are places in the run's claim, counted from 1.
	Observations []int  `json:"observations"`
	Title        string `json:"title,omitzero"`
	Body         string `json:"body,omitzero"`
	// Cause is that of the ticket to file or add an occurrence to. Without one, nothing is written.
	Cause string `json:"cause,omitzero"`
	// Ticket is the open ticket that covers them.
	Ticket string `json:"ticket,omitzero"`
	// Skip is why they need no ticket.
	Skip string `json:"skip,omitzero"`
}

// GateSet opens or closes the gate.
type GateSet struct {
	Repo string `json:"repo"`
	Open bool   `json:"open"`
}

// Started claims observations for a new run.
type Started struct {
	Repo         string        `json:"repo"`
	Run          string        `json:"run"`
	Observations []Observation `json:"observations"`
}

// Proposed stores the model's answer before any of it is filed.
type Proposed struct {
	Run       string     `json:"run"`
	Proposals []Proposal `json:"proposals"`
	Usage     chat.Usage `json:"usage"`
	Model     string     `json:"model,omitzero"`
	// Attempts are the calls that failed before that of Model.
	Attempts []chat.Attempt `json:"attempts,omitempty"`
}

// Filed says where a proposal, counted from 0, went.
type Filed struct {
	Run      string `json:"run"`
	Proposal int    `json:"proposal"`
	Ticket   string `json:"ticket"`
	// New is false if an open ticket gained an occurrence.
	New bool `json:"new"`
}

// Completed ends a run.
type Completed struct {
	Run     string   `json:"run"`
	Tickets []string `json:"tickets"`
}

// Failed stops a run, which keeps its claim.
type Failed struct {
	Run   string `json:"run"`
	Error string `json:"error"`
	// Usage is that of an answer that could not be used.
	Usage chat.Usage `json:"usage,omitzero"`
	// Model is set if the run got as far as calling it.
	Model string `json:"model,omitzero"`
	// Failure is how that call failed, if it gave no answer, and Attempts are those that failed before it.
	Failure  string         `json:"failure,omitzero"`
	Attempts []chat.Attempt `json:"attempts,omitempty"`
	// Observed is how many observations the repository had by then.
	Observed int `json:"observed"`
}

// Retried sets a failed run going again.
type Retried struct {
	Run string `json:"run"`
}

func (*GateSet) EventType() string   { return "harvest.gate-set" }
func (*Started) EventType() string   { return "harvest.started" }
func (*Proposed) EventType() string  { return "harvest.proposed" }
func (*Filed) EventType() string     { return "harvest.filed" }
func (*Completed) EventType() string { return "harvest.completed" }
func (*Failed) EventType() string    { return "harvest.failed" }
func (*Retried) EventType() string   { return "harvest.retried" }

// Catalog lists the events of a repository's harvest.
var Catalog = event.Closed(
	event.Define[GateSet]("The gate was opened or closed.", event.Human, event.Agent),
	event.Define[Started]("A run claimed observations.", event.Human, event.Agent, event.System),
	event.Define[Proposed]("The model clustered a run's observations.", event.System),
	event.Define[Filed]("A proposal became a ticket, or an occurrence of one.", event.System),
	event.Define[Completed]("A run has filed all its proposals.", event.System),
	event.Define[Failed]("A run failed, and keeps its claim.", event.System),
	event.Define[Retried]("A failed run was started again.", event.Human, event.Agent),
)
