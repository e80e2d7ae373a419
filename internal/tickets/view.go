package tickets

import (
	"slices"
	"strings"
	"time"

	"orchestrator/internal/event"
)

// Ticket is a ticket as results show it. The body is last, since it may be long.
type Ticket struct {
	ID        string      `json:"id"`
	Title     string      `json:"title"`
	State     string      `json:"state"`
	Labels    []string    `json:"labels"`
	BlockedBy []string    `json:"blockedBy,omitempty"`
	Cause     string      `json:"cause,omitzero"`
	Author    event.Actor `json:"author"`
	CreatedAt time.Time   `json:"createdAt"`
	UpdatedAt time.Time   `json:"updatedAt"`
	// Held says why a ready ticket is not built.
	Held string `json:"held,omitzero"`
	// OccurrenceCount is how often the cause has come up, the first time included.
	OccurrenceCount int       `json:"occurrenceCount,omitzero"`
	LastOccurredAt  time.Time `json:"lastOccurredAt,omitzero"`
	// Occurrences are the latest ones, oldest first. Lists leave them out.
	Occurrences []Occurrence `json:"occurrences,omitzero"`
	Body        string       `json:"body"`
}

// Blocker is a ticket that another waits for. It holds the other back while it is open.
type Blocker struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	State string `json:"state"`
	Open  bool   `json:"open"`
}

// Build is the build that was dispatched from a ticket.
type Build struct {
	Slug   string `json:"slug"`
	Status string `json:"status"`
}

// Result is the result of tickets.get and of every write.
type Result struct {
	// Filed is set by tickets.create alone. It is false if an occurrence was added instead.
	Filed *bool `json:"filed,omitzero"`
	// Note says so when a write did not do the obvious.
	Note     string    `json:"note,omitzero"`
	Blockers []Blocker `json:"blockers"`
	Build    *Build    `json:"build"`
	Ticket   Ticket    `json:"ticket"`
}

func (d desk) show(t *ticket) Ticket {
	out := Ticket{ID: d.id(t.number), Title: t.title, State: d.states.Name(t.role), Labels: t.labels, BlockedBy: d.ids(t.blockedBy),
		Cause: t.cause, Author: t.author, CreatedAt: t.created, UpdatedAt: t.updated, OccurrenceCount: t.occurrences, Body: t.body}
	if t.role == Ready && t.unvouched() {
		out.Held = heldBack
	}
	if len(t.recent) > 0 {
		out.LastOccurredAt = t.recent[len(t.recent)-1].At
	}
	return out
}

func (d desk) result(t *ticket) Result {
	out := Result{Ticket: d.show(t)}
	out.Ticket.Occurrences = t.recent
	for _, n := range t.blockedBy {
		b := d.at(n)
		out.Blockers = append(out.Blockers, Blocker{d.id(n), b.title, d.states.Name(b.role), b.role != Done})
	}
	if t.issue != nil {
		out.Blockers = append(out.Blockers, t.issue.Foreign...)
	}
	return out
}

// list returns up to limit tickets that are older than before, newest first. An empty role is any.
func (d desk) list(before Number, limit int, role Role, labels []string) (found []Ticket) {
	for i := d.older(before) - 1; i >= 0 && len(found) < limit; i-- {
		t := d.tickets[i]
		if !t.gone() && (role == "" || t.role == role) && !slices.ContainsFunc(labels, func(l string) bool { return !hasLabel(t.labels, l) }) {
			found = append(found, d.show(t))
		}
	}
	return found
}

func hasLabel(labels []string, label string) bool {
	return slices.ContainsFunc(labels, func(l string) bool { return strings.EqualFold(l, label) })
}
