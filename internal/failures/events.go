// Package failures records each build failure under its cause, and hands each
// cause to a child of the sessions that split.
package failures

import (
	"orchestrator/internal/event"
	"orchestrator/internal/session"
	"orchestrator/internal/tickets"
)

// Catalog lists the events of a repository's failures.
var Catalog = event.Closed(
	event.Define[Recorded]("A build failed, for this cause.", event.System),
	event.Define[Passed]("A phase or a build passed on a commit.", event.System),
	event.Define[Assigned]("A wake waits for the child session that looks after a cause.", event.System),
	event.Define[Handed]("The child has the wakes that were waiting for it.", event.System),
)

// Recorded is one failure. Position and Seq place its event in the log and in its build.
type Recorded struct {
	Cause    string           `json:"cause"`
	Source   string           `json:"source"`
	Tests    []string         `json:"tests,omitzero"`
	Seen     tickets.Sighting `json:"seen"`
	Command  uint32           `json:"command,omitzero"`
	Default  bool             `json:"default,omitzero"`
	Setup    bool             `json:"setup,omitzero"`
	Position uint64           `json:"position"`
	Seq      int64            `json:"seq"`
}

// Passed with no phase is a successful build that named none, and so stands for every phase.
type Passed struct {
	Commit   string `json:"commit"`
	Phase    string `json:"phase,omitzero"`
	Command  uint32 `json:"command,omitzero"`
	Position uint64 `json:"position"`
}

// Assigned queues a wake for the child that a parent has, or will have, for a cause.
type Assigned struct {
	Cause  string              `json:"cause"`
	Parent string              `json:"parent"`
	Wake   *session.WakeQueued `json:"wake"`
	// Commit, Default and Closure are what the child will then know of.
	Commit  string `json:"commit,omitzero"`
	Default bool   `json:"default,omitzero"`
	Closure int64  `json:"closure,omitzero"`
}

// Handed ends the wait of the wakes up to a position. With no session, they were dropped with their parent.
type Handed struct {
	Cause      string `json:"cause"`
	Parent     string `json:"parent"`
	Session    string `json:"session,omitzero"`
	Generation int    `json:"generation,omitzero"`
	Through    uint64 `json:"through"`
}

// EventType implements event.Payload.
func (*Recorded) EventType() string { return "failure.recorded" }

// EventType implements event.Payload.
func (*Passed) EventType() string { return "failure.passed" }

// EventType implements event.Payload.
func (*Assigned) EventType() string { return "failure.assigned" }

// EventType implements event.Payload.
func (*Handed) EventType() string { return "failure.handed" }
