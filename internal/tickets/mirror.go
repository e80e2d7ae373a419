package tickets

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// keptIntents is how many unfinished writes can be taken up again.
const keptIntents = 256

// Mirrored is an issue as its tracker showed it.
type Mirrored struct {
	Ticket Number `json:"ticket"`
	// Gone is an issue that was deleted or transferred. It has no other field.
	Gone    bool      `json:"gone,omitzero"`
	Title   string    `json:"title,omitzero"`
	Body    string    `json:"body,omitzero"`
	Labels  []string  `json:"labels,omitempty"`
	State   Role      `json:"state,omitzero"`
	Author  string    `json:"author,omitzero"`
	Created time.Time `json:"created,omitzero"`
	Updated time.Time `json:"updated,omitzero"`
	Marker  Marker    `json:"marker,omitzero"`
	// Outside says that the author is neither the daemon nor a collaborator.
	Outside bool `json:"outside,omitzero"`
	// Shallow says that the blockers were not read.
	Shallow   bool     `json:"shallow,omitzero"`
	BlockedBy []Number `json:"blockedBy,omitempty"`
	// Foreign are the blockers in other repositories.
	Foreign []Blocker `json:"foreign,omitempty"`
}

// Marker is what an issue that was filed here carries unseen.
type Marker struct {
	// Token names the create that filed it.
	Token string `json:"token"`
	Cause string `json:"cause,omitzero"`
}

// Synced says that the mirror has every change up to a time on the tracker's clock.
type Synced struct {
	Through time.Time `json:"through"`
}

// Intended is a write that passed its checks and is about to be sent.
type Intended struct {
	Key    string   `json:"key"`
	Token  string   `json:"token"`
	Create *Created `json:"create,omitzero"`
	Vouch  *Vouch   `json:"vouch,omitzero"`
}

// Written ends an intent.
type Written struct {
	Key    string `json:"key"`
	Ticket Number `json:"ticket"`
}

// EventType implements event.Payload.
func (*Mirrored) EventType() string { return "issue.mirrored" }

// EventType implements event.Payload.
func (*Synced) EventType() string { return "issue.synced" }

// EventType implements event.Payload.
func (*Intended) EventType() string { return "issue.intended" }

// EventType implements event.Payload.
func (*Written) EventType() string { return "issue.written" }

// MirrorCatalog lists the events of a repository whose tickets are a tracker's issues.
var MirrorCatalog = event.Closed(slices.Concat(Catalog.Types, []event.Type{
	event.Define[Mirrored]("An issue was seen to be new, changed or gone.", event.System),
	event.Define[Synced]("The mirror has every change up to a time.", event.System),
	event.Define[Intended]("A write is about to be sent to the tracker.", event.Human, event.Agent),
	event.Define[Written]("The tracker has taken a write.", event.Human, event.Agent),
})...)

// mirror is what a board of issues has besides its tickets, whose numbers have gaps.
type mirror struct {
	byNumber map[Number]*ticket
	through  time.Time
	intents  []*Intended
}

func newMirror(id string) *board {
	b := newBoard(id)
	b.mirror = &mirror{byNumber: map[Number]*ticket{}}
	return b
}

func (n Number) issue() string { return "#" + strconv.Itoa(int(n)) }

func (t *ticket) gone() bool { return t.issue != nil && t.issue.Gone }

func (t *ticket) owed() bool { return !t.gone() && t.role != t.issue.State }

func (t *ticket) waitsAbroad() bool {
	return t.issue != nil && slices.ContainsFunc(t.issue.Foreign, func(b Blocker) bool { return b.Open })
}

// find returns a ticket that is gone along with the error.
func (m *mirror) find(id string) (*ticket, error) {
	n, ok := parseID(id)
	t := m.byNumber[n]
	if t != nil && !t.gone() {
		return t, nil
	} else if ok {
		id = n.issue()
	}
	return t, fault.Missing("there is no issue %q in this repository; ids look like #12, a pull request is no ticket, and tickets.list shows them", id)
}

func (m *mirror) intent(key string) *Intended {
	if i := slices.IndexFunc(m.intents, func(in *Intended) bool { return in.Key == key }); i >= 0 {
		return m.intents[i]
	}
	return nil
}

func (m *mirror) forget(key string) {
	m.intents = slices.DeleteFunc(m.intents, func(in *Intended) bool { return in.Key == key })
}

// filedBy returns the issue that a create filed, or 0.
func (b *board) filedBy(token string) Number {
	for _, t := range slices.Backward(b.tickets) {
		if t.issue.Marker.Token == token {
			return t.number
		}
	}
	return 0
}

// reflect folds in the events that mean something else, or nothing, to a built-in board.
func (b *board) reflect(e event.Event) bool {
	switch m := b.mirror; p := e.Payload.(type) {
	case *Mirrored:
		b.see(p, e.Seq)
	case *Synced:
		m.through = p.Through
	case *Intended:
		m.forget(p.Key)
		m.intents = append(m.intents[max(0, len(m.intents)-keptIntents+1):], p)
		if p.Vouch != nil {
			b.at(p.Vouch.Ticket).vouched = p.Vouch.Digest
		}
	case *Written:
		m.forget(p.Key)
	case *Created: // of an issue that is mirrored already
		t := b.at(p.Ticket)
		b.unlink(t)
		t.author, t.cause = e.Actor, p.Cause
		if t.cause != "" && (p.Failure == 0 || p.Failure > b.histories[t.cause].counted) {
			t.occur(e, &Recurred{Title: p.Title, Body: p.Body})
			b.remember(t.cause, func(h *history) { h.counted = max(h.counted, p.Failure) })
		}
		b.link(t)
	default:
		return false
	}
	return true
}

// slot returns the ticket with a number. A new one counts as gone until it is seen.
func (b *board) slot(n Number) *ticket {
	t := b.at(n)
	if t == nil {
		t = &ticket{number: n, role: Done, issue: &Mirrored{Gone: true}}
		b.mirror.byNumber[n], b.tickets = t, slices.Insert(b.tickets, b.older(n), t)
		b.link(t)
	}
	return t
}

func (b *board) see(p *Mirrored, seq int64) {
	t := b.slot(p.Ticket)
	for _, n := range p.BlockedBy {
		b.slot(n)
	}
	b.unlink(t)
	was := t.role
	if p.Gone {
		t.become(Done)
	} else if p.State != t.issue.State { // a move on the tracker wins over one that is owed to it
		t.become(p.State)
	}
	if t.author.ID == "" && !p.Gone {
		t.author = event.Actor{Kind: event.Human, ID: p.Author}
	}
	t.issue, t.title, t.body, t.labels, t.blockedBy = p, p.Title, p.Body, p.Labels, p.BlockedBy
	t.cause, t.created, t.updated = cmp.Or(t.cause, p.Marker.Cause), p.Created, p.Updated
	b.link(t)
	if t.role == Done && was != Done {
		b.remember(t.cause, func(h *history) { h.closed, h.closure = t.number, seq })
	}
}

// news returns what seeing an issue adds to the board, or nil.
func (b *board) news(seen Mirrored) *Mirrored {
	t := b.at(seen.Ticket)
	if t == nil {
		if seen.Gone {
			return nil
		}
		return &seen
	}
	old := t.issue
	if seen.Shallow {
		seen.Shallow, seen.BlockedBy, seen.Foreign = old.Shallow, old.BlockedBy, old.Foreign
	}
	late := !seen.Gone && seen.Updated.Before(old.Updated)
	if late || seen.Gone == old.Gone && seen.Title == old.Title && seen.Body == old.Body && seen.State == old.State &&
		seen.Updated.Equal(old.Updated) && seen.Marker == old.Marker && seen.Outside == old.Outside && slices.Equal(seen.Labels, old.Labels) &&
		slices.Equal(seen.BlockedBy, old.BlockedBy) && slices.Equal(seen.Foreign, old.Foreign) {
		return nil
	}
	return &seen
}
