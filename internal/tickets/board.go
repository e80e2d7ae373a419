package tickets

import (
	"slices"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

// keptOccurrences is how many of a ticket's latest occurrences it shows. The log has them all.
const keptOccurrences = 20

// Occurrence is one time that a ticket's cause came up.
type Occurrence struct {
	Title string `json:"title"`
	// Excerpt is the start of the body that came with it.
	Excerpt string      `json:"excerpt,omitzero"`
	Author  event.Actor `json:"author"`
	At      time.Time   `json:"at"`
	// A build's failure says where it was.
	Build  string `json:"build,omitzero"`
	Commit string `json:"commit,omitzero"`
	Branch string `json:"branch,omitzero"`
}

// ticket's slices are replaced and never changed, so results and events may share them.
type ticket struct {
	number           Number
	role             Role
	labels           []string
	title, body      string
	cause            string
	build            string // the latest one dispatched from it
	blockedBy        []Number
	author           event.Actor
	created, updated time.Time
	occurrences      int
	recent           []Occurrence
	// dependents counts the tickets that this one blocks, and holdsBack is the ready ones.
	dependents int
	holdsBack  map[Number]bool
	// issue is how a mirrored ticket was last seen. If its state is not the role, the daemon owes a move.
	issue *Mirrored
	// vouched is the digest of the text that tickets.move released.
	vouched string
}

func (t *ticket) size() int {
	n := 320 + len(t.title) + len(t.body) + len(t.cause) + 32*len(t.blockedBy)
	for _, label := range t.labels {
		n += 16 + len(label)
	}
	for _, o := range t.recent {
		n += 192 + len(o.Build) + len(o.Commit) + len(o.Branch) + len(o.Title) + len(o.Excerpt)
	}
	return n
}

// board is the fold of one repository's tickets.
type board struct {
	tickets []*ticket // by number
	// byCause has the open tickets of each cause, oldest first. Only reopening gives a cause two.
	byCause   map[string][]Number
	ready     map[Number]bool
	claims    map[Number]Claim
	histories map[string]history
	bytes     int
	// mirror is nil for built-in tickets.
	mirror *mirror
}

func newBoard(string) *board {
	return &board{byCause: map[string][]Number{}, ready: map[Number]bool{}, claims: map[Number]Claim{}, histories: map[string]history{}}
}

func (*board) Summary() aggregate.None { return aggregate.None{} }
func (b *board) Size() int             { return b.bytes }

func (b *board) at(n Number) *ticket {
	if b.mirror != nil {
		return b.mirror.byNumber[n]
	}
	return b.tickets[n-1]
}

func (b *board) id(n Number) string {
	if b.mirror != nil {
		return n.issue()
	}
	return n.String()
}

// older counts the tickets whose numbers are below n.
func (b *board) older(n Number) int {
	i, _ := slices.BinarySearchFunc(b.tickets, n, func(t *ticket, n Number) int { return int(t.number - n) })
	return i
}

func (b *board) find(id string) (*ticket, error) {
	if b.mirror != nil {
		return b.mirror.find(id)
	}
	if n, ok := parseID(id); ok && int(n) <= len(b.tickets) {
		return b.at(n), nil
	}
	return nil, fault.Missing("there is no ticket %q in this repository; ids look like T-1, and tickets.list shows them", id)
}

func (b *board) Apply(e event.Event) {
	if b.mirror != nil && b.reflect(e) {
		return
	}
	edit := func(n Number, change func(*ticket)) {
		t := b.at(n)
		b.unlink(t)
		change(t)
		t.updated = e.TS
		b.link(t)
	}
	switch p := e.Payload.(type) {
	case *Created:
		t := &ticket{number: p.Ticket, role: p.State, title: p.Title, body: p.Body, labels: p.Labels,
			cause: p.Cause, blockedBy: p.BlockedBy, author: e.Actor, created: e.TS, updated: e.TS}
		if t.cause != "" {
			t.occur(e, &Recurred{Title: p.Title, Body: p.Body})
			b.remember(t.cause, func(h *history) { h.counted = max(h.counted, p.Failure) })
		}
		b.tickets = append(b.tickets, t)
		b.link(t)
	case *Recurred:
		edit(p.Ticket, func(t *ticket) { t.occur(e, p) })
		b.remember(b.at(p.Ticket).cause, func(h *history) { h.counted = max(h.counted, p.Failure) })
	case *Updated:
		edit(p.Ticket, func(t *ticket) { t.update(p) })
	case *Moved:
		edit(p.Ticket, func(t *ticket) { t.become(p.State) })
		if p.State == Done {
			b.remember(b.at(p.Ticket).cause, func(h *history) { h.closed, h.closure = p.Ticket, e.Seq })
		}
	case *Claimed:
		t := b.at(p.Ticket)
		t.build, b.claims[p.Ticket] = p.Build, Claim{b.id(t.number), p.Build, t.spec(), e.Seq}
	case *Released:
		delete(b.claims, p.Ticket)
	case *Blocked:
		edit(p.Ticket, func(t *ticket) { t.blockedBy = slices.Concat(t.blockedBy, p.Blockers) })
	case *Unblocked:
		edit(p.Ticket, func(t *ticket) { t.blockedBy = without(t.blockedBy, p.Blockers) })
	}
}

func (t *ticket) occur(e event.Event, p *Recurred) {
	t.occurrences += 1 + p.Earlier
	o := Occurrence{Title: p.Title, Excerpt: text.Line(p.Body, 160), Author: e.Actor, At: e.TS}
	if seen := p.Seen; seen != nil {
		o.Build, o.Commit, o.Branch, o.At = seen.Build, seen.Commit, seen.Branch, seen.At
	}
	kept := t.recent[max(0, len(t.recent)-keptOccurrences+1):]
	t.recent = slices.Concat(kept, []Occurrence{o})
}

func (t *ticket) update(p *Updated) {
	if p.Title != nil {
		t.title = *p.Title
	}
	if p.Body != nil {
		t.body = *p.Body
	}
	if p.Labels != nil {
		t.labels = p.Labels
	}
}

// link enters a ticket in all that is derived from it, and unlink takes it out.
func (b *board) link(t *ticket) {
	b.bytes += t.size()
	if t.role == Ready {
		b.ready[t.number] = true
	}
	if t.cause != "" && t.role != Done {
		i, _ := slices.BinarySearch(b.byCause[t.cause], t.number)
		b.byCause[t.cause] = slices.Insert(b.byCause[t.cause], i, t.number)
	}
	for _, n := range t.blockedBy {
		blocker := b.at(n)
		blocker.dependents++
		if t.role == Ready {
			if blocker.holdsBack == nil {
				blocker.holdsBack = map[Number]bool{}
			}
			blocker.holdsBack[t.number] = true
		}
	}
}

func (b *board) unlink(t *ticket) {
	b.bytes -= t.size()
	delete(b.ready, t.number)
	if others := without(b.byCause[t.cause], []Number{t.number}); len(others) > 0 {
		b.byCause[t.cause] = others
	} else {
		delete(b.byCause, t.cause)
	}
	for _, n := range t.blockedBy {
		b.at(n).dependents--
		delete(b.at(n).holdsBack, t.number)
	}
}

func without(all, unwanted []Number) []Number {
	return slices.DeleteFunc(slices.Clone(all), func(n Number) bool { return slices.Contains(unwanted, n) })
}

// cycle returns the loop that blocking t by one of the blockers would close, from t to t, or nil.
func (b *board) cycle(t *ticket, blockers []Number) []Number {
	if t.dependents == 0 && !slices.Contains(blockers, t.number) {
		return nil
	}
	reachedFrom := map[Number]Number{}
	for queue := []Number{t.number}; len(queue) > 0; queue = queue[1:] {
		from, next := queue[0], b.at(queue[0]).blockedBy
		if from == t.number {
			next = blockers
		}
		for _, n := range next {
			if n == t.number {
				loop := []Number{n}
				for ; from != n; from = reachedFrom[from] {
					loop = append(loop, from)
				}
				loop = append(loop, n)
				slices.Reverse(loop)
				return loop
			}
			if reachedFrom[n] == 0 {
				reachedFrom[n], queue = from, append(queue, n)
			}
		}
	}
	return nil
}
