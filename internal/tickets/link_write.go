package tickets

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
)

// request is what a link must know of a write before it is decided.
type request struct {
	repo        string
	input       any
	ids, labels []string
	cause       string
}

// errOutward stops a commit that cannot be made without the tracker.
var errOutward = errors.New("the write needs the tracker")

// outward says whether a decision changes an issue. Occurrences stay in the log.
func (d decision) outward() bool {
	if len(d.Events) == 0 {
		return false
	}
	_, recurs := d.Events[0].(*Recurred)
	return !recurs
}

func (l *link) write(ctx context.Context, call *registry.Call, r request, decide func(desk) (decision, error)) (out Result, err error) {
	for _, label := range r.labels {
		if hasLabel(l.states.Names(), label) {
			return out, fault.Invalid("labels: %q is a state on GitHub; tickets.move changes the state", label)
		}
	}
	input, err := json.Marshal(r.input)
	if err != nil {
		return out, err
	}
	intent := &Intended{Token: rand.Text()}
	if intent.Key = intent.Token; call.Intent.Key != "" && !call.DryRun {
		intent.Key = event.BasisOf(call.Intent.Key, string(input))
	}
	err = l.inTurn(ctx, func(ctx context.Context) (err error) {
		// A repeat gets its first result without the tracker.
		out, err = l.commit(ctx, call.Intent, l.repo, func(d desk) (decision, error) {
			r.ids = slices.Concat(r.ids, d.ids(d.byCause[r.cause]))
			return decision{}, errOutward
		})
		if errors.Is(err, errOutward) {
			if err = l.sync(ctx, r.ids); err == nil {
				out, err = l.perform(ctx, call.Intent, intent, decide)
			}
		}
		return err
	})
	return out, err
}

// perform decides on a fresh board, stores the intent, sends it, and records the outcome.
func (l *link) perform(ctx context.Context, by aggregate.Intent, in *Intended, decide func(desk) (decision, error)) (Result, error) {
	var d decision
	var earlier *Intended
	var filed Number
	var undecided error
	if err := l.view(ctx, func(b *board) {
		if earlier = b.mirror.intent(in.Key); earlier != nil {
			in.Token, filed = earlier.Token, b.filedBy(earlier.Token)
		}
		d, undecided = decide(desk{b, l.states})
		in.Vouch = b.vouch(d)
	}); err != nil {
		return Result{}, err
	}
	switch {
	case filed != 0:
		d = decision{Plan: event.Plan{Events: []event.Payload{earlier.Create}}}
	case undecided != nil:
		return Result{}, undecided
	case earlier != nil && earlier.Create == nil && len(d.Events) == 0:
		// The earlier try landed, and the check would take that for somebody else's change.
	case !d.outward():
		return l.commit(ctx, by, l.repo, func(desk) (decision, error) { return d, nil })
	default:
		in.Create, _ = d.Events[0].(*Created)
		if _, err := aggregate.Write(ctx, l.mirrors, repourl.Key(l.repo), aggregate.Intent{Actor: by.Actor, Check: by.Check}, func(tx *aggregate.Tx[*board]) (aggregate.None, error) {
			return aggregate.None{}, tx.Do(event.Plan{Events: []event.Payload{in}, Proposal: d.Proposal})
		}); err != nil {
			return Result{}, err
		}
	}
	done, labels, err := l.send(ctx, d, in.Token, filed)
	if err != nil {
		return Result{}, err
	}
	done.Events, by.Check = append(done.Events, &Written{in.Key, done.ticket}), nil
	return l.commit(ctx, by, l.repo, func(now desk) (decision, error) {
		out, t := done, now.at(done.ticket)
		for _, e := range d.Events {
			if m, ok := e.(*Moved); ok && t.role != m.State { // it replaces a move that was still owed
				out.Events = []event.Payload{m, &Written{in.Key, done.ticket}}
			}
		}
		if lost := slices.DeleteFunc(slices.Clone(labels), func(l string) bool { return hasLabel(t.labels, l) }); len(lost) > 0 {
			out.note = strings.TrimSpace(fmt.Sprintf("%s GitHub dropped the labels %s, as it does unless the token has push access.", done.note, strings.Join(lost, ", ")))
		}
		return out, nil
	})
}

// send carries out a decision. It returns what is left to record, and the labels that were asked for.
func (l *link) send(ctx context.Context, d decision, token string, filed Number) (done decision, labels []string, err error) {
	if done.ticket = d.ticket; len(d.Events) == 0 {
		return done, nil, nil
	}
	switch p := d.Events[0].(type) {
	case *Created:
		done, err = l.file(ctx, *p, token, filed)
		labels = p.Labels
	case *Updated:
		labels, err = p.Labels, l.edit(ctx, *p, "")
	case *Moved:
		err = l.edit(ctx, Updated{Ticket: p.Ticket}, p.State)
	case *Blocked:
		err = l.depend(ctx, p.Ticket, p.Blockers, l.tracker.Block)
	case *Unblocked:
		err = l.depend(ctx, p.Ticket, p.Blockers, l.tracker.Unblock)
	}
	return done, labels, err
}

func (l *link) depend(ctx context.Context, n Number, blockers []Number, change func(context.Context, Number, Number) error) error {
	for _, blocker := range blockers {
		if err := change(ctx, n, blocker); err != nil {
			return err
		}
	}
	return l.fetch(ctx, n)
}

// file makes an issue, or finishes the one that an earlier try filed.
func (l *link) file(ctx context.Context, c Created, token string, filed Number) (done decision, err error) {
	first := c
	if len(c.BlockedBy) > 0 || c.State == Done { // it must not be ready before it has its blockers
		first.State = Triage
	}
	if filed == 0 {
		if filed, err = l.open(ctx, first, token); err != nil {
			return done, err
		}
	}
	c.Ticket = filed
	done = decision{Plan: event.Plan{Events: []event.Payload{&c}}, ticket: filed}
	var lacks []Number
	var role Role
	if err := l.view(ctx, func(b *board) { lacks, role = without(c.BlockedBy, b.at(filed).blockedBy), b.at(filed).role }); err != nil {
		return done, err
	}
	if len(lacks) > 0 {
		err = l.depend(ctx, filed, lacks, l.tracker.Block)
	}
	if err == nil && role == Triage && c.State != Triage {
		err = l.edit(ctx, Updated{Ticket: filed}, c.State)
	}
	if err != nil && ctx.Err() == nil { // a failure would invite the caller to file it again
		done.note, err = fmt.Sprintf("%s was filed, but its blockers or state are not as asked: %s.", filed.issue(), fault.From(err).Message), nil
	}
	return done, err
}

// open files an issue, and looks for its marker if the reply is lost.
func (l *link) open(ctx context.Context, c Created, token string) (filed Number, _ error) {
	seen, err := l.tracker.Create(ctx, c, Marker{token, c.Cause})
	if err == nil {
		return seen.Ticket, l.absorb(ctx, time.Time{}, seen)
	}
	if fault.HasCode(err, fault.CodeOutcomeUnknown) && l.sync(ctx, nil) == nil &&
		l.view(ctx, func(b *board) { filed = b.filedBy(token) }) == nil && filed != 0 {
		return filed, nil
	}
	return 0, err
}
