package tickets

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

const (
	maxBlockers = 50
	toolMove    = "tickets.move"
	toolCreate  = "tickets.create"
)

// desk makes decisions about a board, in the configured names of its states.
type desk struct {
	*board
	states States
}

// decision is a plan, and the ticket that it is about.
type decision struct {
	event.Plan
	ticket Number
	// counted marks a create whose occurrence the ticket has already.
	counted bool
	// note says what a tracker did otherwise than asked.
	note string
}

// about starts a decision that shows the ticket and goes stale if it changes.
// Occurrences and other tickets are no part of that.
func (d desk) about(t *ticket, summary string, facts ...string) decision {
	p := event.Preview{Summary: summary}
	p.Show("Title", t.title)
	p.Show("State", d.states.Name(t.role))
	p.Show("Labels", strings.Join(t.labels, ", "))
	basis := event.BasisOf(append(facts, t.title, t.body, strings.Join(t.labels, "\n"), string(t.role))...)
	return decision{Plan: event.Plan{Proposal: event.Proposal{Preview: p, Basis: basis}}, ticket: t.number}
}

// releases puts a decision under the rules that guard making a ticket ready.
func (d desk) releases(out *decision) {
	out.Effects = append(out.Effects, d.states.effects(toolMove, Ready)...)
}

// describe lists tickets for a person, one a line.
func (d desk) describe(numbers []Number) string {
	var lines []string
	for _, n := range numbers[:min(len(numbers), maxBlockers)] {
		lines = append(lines, fmt.Sprintf("%s (%s): %s", d.id(n), d.states.Name(d.at(n).role), text.Line(d.at(n).title, 80)))
	}
	if more := len(numbers) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

// open lists the blockers that still block. Consent to a ready ticket rests on them.
func (d desk) open(blockers []Number) []string {
	return d.ids(slices.DeleteFunc(slices.Clone(blockers), func(n Number) bool { return d.at(n).role == Done }))
}

func (b *board) ids(numbers []Number) []string {
	out := make([]string, len(numbers))
	for i, n := range numbers {
		out[i] = b.id(n)
	}
	return out
}

func (d desk) resolve(blockerIDs []string) (numbers []Number, _ error) {
	for _, id := range blockerIDs {
		t, err := d.find(id)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(numbers, t.number) {
			numbers = append(numbers, t.number)
		}
	}
	return numbers, nil
}

// create files c, unless an open ticket has its cause.
func (d desk) create(c Created, blockerIDs []string) (out decision, err error) {
	if c.BlockedBy, err = d.resolve(blockerIDs); err != nil {
		return out, err
	}
	if open := d.byCause[c.Cause]; len(open) > 0 {
		return d.recur(d.at(open[0]), c), nil
	}
	// The preview has no id, since other tickets may be filed before this one is approved.
	c.Ticket = Number(len(d.tickets) + 1)
	out.ticket, out.Events = c.Ticket, []event.Payload{&c}
	out.Preview.Summary = fmt.Sprintf("File a ticket in %s: %s", d.states.Name(c.State), c.Title)
	out.Preview.Show("Labels", strings.Join(c.Labels, ", "))
	out.Preview.Show("Cause", c.Cause)
	out.Preview.Show("Blocked by", d.describe(c.BlockedBy))
	out.Preview.Show("Body", c.Body)
	if len(c.BlockedBy) > 0 {
		out.Basis = event.BasisOf(d.open(c.BlockedBy)...)
	}
	out.Effects = d.states.effects(toolCreate, c.State)
	if c.State != Triage {
		out.Effects = append(out.Effects, d.states.effects(toolMove, c.State)...)
	}
	return out, nil
}

func (d desk) recur(t *ticket, c Created) decision {
	out := d.about(t, fmt.Sprintf("Add an occurrence to %s, which has the same cause, and file nothing.", d.id(t.number)))
	// Consent to an occurrence must not file a ticket once this one has closed.
	out.Basis = t.number.String()
	out.Preview.Show("Cause", t.cause)
	out.Preview.Show("Occurrence", c.Title)
	out.Events = []event.Payload{&Recurred{Ticket: t.number, Title: c.Title, Body: c.Body}}
	return out
}

// known answers an agent's create for a build failure, which the daemon counts by itself.
func (d desk) known(t *ticket) decision {
	out := d.about(t, fmt.Sprintf("File nothing: %s has the same cause, and counts its failures.", d.id(t.number)))
	out.Basis, out.counted = t.number.String(), true
	out.Preview.Show("Cause", t.cause)
	return out
}

// update stores only the fields that differ.
func (d desk) update(t *ticket, want Updated) decision {
	changed, changes := &Updated{Ticket: t.number}, []event.Change(nil)
	if want.Title != nil && *want.Title != t.title {
		changed.Title, changes = want.Title, append(changes, event.Change{Field: "title", Before: t.title, After: *want.Title})
	}
	if want.Body != nil && *want.Body != t.body {
		changed.Body, changes = want.Body, append(changes, event.Change{Field: "body", Before: t.body, After: *want.Body})
	}
	if want.Labels != nil && !slices.Equal(want.Labels, t.labels) {
		changed.Labels = want.Labels
		changes = append(changes, event.Change{Field: "labels", Before: strings.Join(t.labels, ", "), After: strings.Join(want.Labels, ", ")})
	}
	if changes == nil {
		return d.about(t, fmt.Sprintf("Change nothing: %s already reads that way.", d.id(t.number)))
	}
	out := d.about(t, fmt.Sprintf("Edit %s, which is in %s.", d.id(t.number), d.states.Name(t.role)))
	out.Preview.Changes, out.Events = changes, []event.Payload{changed}
	if t.role == Ready {
		d.releases(&out)
	}
	return out
}

func (d desk) move(t *ticket, to Role) decision {
	from, name := d.states.Name(t.role), d.states.Name(to)
	summary := fmt.Sprintf("Move %s from %s to %s.", d.id(t.number), from, name)
	var facts []string
	var freed []Number
	again := to == Ready && t.role == Ready && t.unvouched()
	switch {
	case again:
		summary = fmt.Sprintf("Release the present text of %s, whose author is not a collaborator, to be built.", d.id(t.number))
		facts = d.open(t.blockedBy)
	case to == t.role:
		summary = fmt.Sprintf("Change nothing: %s is already in %s.", d.id(t.number), name)
	case to == Ready:
		summary = fmt.Sprintf("Move %s from %s to %s, which releases it to be built.", d.id(t.number), from, name)
		facts = d.open(t.blockedBy)
	case to == Done:
		freed = slices.Sorted(maps.Keys(t.holdsBack))
		facts = d.ids(freed)
	}
	out := d.about(t, summary, facts...)
	out.Preview.Show("Blocked by", d.describe(t.blockedBy))
	out.Preview.Show("No longer holds back", d.describe(freed))
	out.Preview.Show("Body", t.body)
	out.Effects = d.states.effects(toolMove, to)
	if len(freed) > 0 {
		d.releases(&out)
	}
	if to != t.role || again {
		out.Events = []event.Payload{&Moved{t.number, to}}
	}
	return out
}

func (d desk) block(t *ticket, blockerIDs []string) (decision, error) {
	named, err := d.resolve(blockerIDs)
	if err != nil {
		return decision{}, err
	}
	added := without(named, t.blockedBy)
	if len(added) == 0 {
		return d.about(t, fmt.Sprintf("Change nothing: %s already has those blockers.", d.id(t.number))), nil
	}
	if n := len(t.blockedBy) + len(added); n > maxBlockers {
		return decision{}, fault.Refused("%s would have %d blockers, over the limit of %d", d.id(t.number), n, maxBlockers)
	}
	if loop := d.cycle(t, added); loop != nil {
		return decision{}, cycleError(d.ids(loop))
	}
	out := d.about(t, fmt.Sprintf("Make %s wait for %s.", d.id(t.number), strings.Join(d.ids(added), ", ")))
	out.Preview.Show("New blockers", d.describe(added))
	out.Events = []event.Payload{&Blocked{t.number, added}}
	return out, nil
}

func cycleError(loop []string) error {
	if ends := 6; len(loop) > 2*ends {
		loop = slices.Concat(loop[:ends], []string{"…"}, loop[len(loop)-ends:])
	}
	return fault.Refused("that would make a dependency cycle, with each ticket blocked by the next: %s", strings.Join(loop, " -> "))
}

func (d desk) unblock(t *ticket, blockerIDs []string) (decision, error) {
	named, err := d.resolve(blockerIDs)
	if err != nil {
		return decision{}, err
	}
	left := without(t.blockedBy, named)
	removed := without(t.blockedBy, left)
	if len(removed) == 0 {
		return d.about(t, fmt.Sprintf("Change nothing: %s has none of those blockers.", d.id(t.number))), nil
	}
	out := d.about(t, fmt.Sprintf("Stop %s from waiting for %s.", d.id(t.number), strings.Join(d.ids(removed), ", ")))
	out.Preview.Show("Removed blockers", d.describe(removed))
	out.Preview.Show("Still blocked by", d.describe(left))
	out.Events = []event.Payload{&Unblocked{t.number, removed}}
	if t.role == Ready {
		out.Preview.Show("Body", t.body)
		d.releases(&out)
	}
	return out, nil
}
