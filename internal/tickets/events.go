// Package tickets is a repository's tracker: one log of all its tickets, so that
// ids, causes and dependencies are decided against one state.
package tickets

import (
	"strconv"
	"strings"

	"orchestrator/internal/event"
)

// Number identifies a ticket within its repository, counting from 1.
type Number int

// String is the ticket's id.
func (n Number) String() string { return "T-" + strconv.Itoa(int(n)) }

// parseID reads "T-1", "t-1", "#1" or "1".
func parseID(id string) (Number, bool) {
	digits, prefixed := strings.CutPrefix(strings.ToUpper(strings.TrimSpace(id)), "T-")
	if !prefixed {
		digits = strings.TrimPrefix(digits, "#")
	}
	n, err := strconv.ParseUint(digits, 10, 31)
	return Number(n), err == nil && n > 0
}

// Created files the next ticket.
type Created struct {
	Ticket    Number   `json:"ticket"`
	Title     string   `json:"title"`
	Body      string   `json:"body,omitzero"`
	Labels    []string `json:"labels,omitzero"`
	State     Role     `json:"state"`
	BlockedBy []Number `json:"blockedBy,omitzero"`
	Cause     string   `json:"cause,omitzero"`
	// Failure numbers the build failure that is its first occurrence.
	Failure int64 `json:"failure,omitzero"`
}

// Recurred is a create, or a build failure, that met an open ticket with its cause.
type Recurred struct {
	Ticket Number `json:"ticket"`
	Title  string `json:"title"`
	Body   string `json:"body,omitzero"`
	// A build failure has its number, and counts the Earlier ones that have no event of their own.
	Failure int64     `json:"failure,omitzero"`
	Earlier int       `json:"earlier,omitzero"`
	Seen    *Sighting `json:"seen,omitzero"`
}

// Updated has the fields that changed.
type Updated struct {
	Ticket Number   `json:"ticket"`
	Title  *string  `json:"title,omitzero"`
	Body   *string  `json:"body,omitzero"`
	Labels []string `json:"labels,omitzero"` // empty, and not nil, removes them all
}

// Moved changes a ticket's state.
type Moved struct {
	Ticket Number `json:"ticket"`
	State  Role   `json:"state"`
}

// Blocked adds blockers that the ticket did not have.
type Blocked struct {
	Ticket   Number   `json:"ticket"`
	Blockers []Number `json:"blockers"`
}

// Unblocked removes blockers that the ticket had.
type Unblocked Blocked

// Claimed hands a ticket to a build.
type Claimed struct {
	Ticket Number `json:"ticket"`
	Build  string `json:"build"`
}

// Released ends a claim.
type Released Claimed

// EventType implements event.Payload.
func (*Claimed) EventType() string { return "ticket.claimed" }

// EventType implements event.Payload.
func (*Released) EventType() string { return "ticket.released" }

// EventType implements event.Payload.
func (*Created) EventType() string { return "ticket.created" }

// EventType implements event.Payload.
func (*Recurred) EventType() string { return "ticket.recurred" }

// EventType implements event.Payload.
func (*Updated) EventType() string { return "ticket.updated" }

// EventType implements event.Payload.
func (*Moved) EventType() string { return "ticket.moved" }

// EventType implements event.Payload.
func (*Blocked) EventType() string { return "ticket.blocked" }

// EventType implements event.Payload.
func (*Unblocked) EventType() string { return "ticket.unblocked" }

// Catalog lists the events of a repository's tickets.
var Catalog = event.Closed(
	event.Define[Created]("A ticket was filed.", event.Human, event.Agent),
	event.Define[Recurred]("An open ticket's cause came up again.", event.Human, event.Agent, event.System),
	event.Define[Updated]("A ticket's title, body or labels changed.", event.Human, event.Agent),
	event.Define[Moved]("A ticket changed state.", event.Human, event.Agent, event.System),
	event.Define[Blocked]("A ticket gained blockers.", event.Human, event.Agent),
	event.Define[Unblocked]("A ticket lost blockers.", event.Human, event.Agent),
	event.Define[Claimed]("The dispatcher handed a ticket to a build, with its present text as the spec.", event.System),
	event.Define[Released]("A ticket's build has ended and been cleaned up.", event.System),
)
