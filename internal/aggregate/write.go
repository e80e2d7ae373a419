package aggregate

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
)

// maxRaces bounds how often one write decides again after losing to another writer.
const maxRaces = 16

// Intent is who writes, and on what terms.
type Intent struct {
	Actor event.Actor
	// Key, if set, is stored with the commit. A later write to the aggregate
	// with the same key returns the first result and decides nothing.
	Key string
	// FreshKey says that no write can have had the key yet, which saves looking for it before a checkpoint.
	FreshKey bool
	// Check, if set, sees the plan against the very state that the append
	// expects, and may stop it. Dry runs, approval rules and the stale check are Checks.
	Check func(event.Proposal) error
	// Witness, if set, has its record of the call stored with the commit.
	Witness Witness
}

// A Witness records a call in the commit that the call makes.
type Witness interface {
	// Testify returns the record, given the decision's result.
	Testify(result any) jsontext.Value
	// Stored says that the latest record is on disk.
	Stored(in eventlog.Name)
}

// Tx is one decision in progress. Its events become one commit, or none.
type Tx[S any] struct {
	// State has the events emitted so far folded in. It is only to be read, and
	// nothing that Apply changes may outlive the call.
	State S
	// Now is the time of the commit's events.
	Now time.Time

	intent  Intent
	catalog *event.Catalog
	fold    *fold[S]
	apply   func(event.Event)
	events  []event.Event
	checked bool
	stored  bool
	err     error
}

// Seq is the number of the latest event.
func (tx *Tx[S]) Seq() int64 { return tx.fold.seq }

// Stored reports, once Write has returned, whether this decision is the one on disk. Write also succeeds
// when another writer got there first with the same key, and what this decision set aside is then void.
func (tx *Tx[S]) Stored() bool { return tx != nil && tx.stored }

// Do runs the intent's check on the plan, and emits its events as the intent's actor.
func (tx *Tx[S]) Do(p event.Plan) error {
	if tx.intent.Check != nil {
		if err := tx.intent.Check(p.Proposal); err != nil {
			return err
		}
	}
	tx.checked = true
	tx.Emit(tx.intent.Actor, p.Events...)
	return tx.err
}

// Emit adds events that need no check of their own. One that the catalog
// forbids fails the whole commit.
func (tx *Tx[S]) Emit(actor event.Actor, payloads ...event.Payload) {
	for _, p := range payloads {
		if tx.err == nil {
			tx.err = tx.catalog.Allow(actor, p)
		}
		if tx.err != nil {
			return
		}
		tx.fold.seq++
		e := event.Event{Seq: tx.fold.seq, TS: tx.Now, Actor: actor, Type: p.EventType(), Payload: p}
		if open, ok := p.(*event.Open); ok {
			e.Meta = open.Meta
		}
		tx.events = append(tx.events, e)
		tx.apply(e)
	}
}

// Update is Write for the daemon's own commits, which have no caller and no result.
func (s *Store[S, M]) Update(ctx context.Context, id string, decide func(*Tx[S]) error) error {
	_, err := Write(ctx, s, id, Intent{Actor: event.Daemon}, func(tx *Tx[S]) (None, error) { return None{}, decide(tx) })
	return err
}

// Write loads an aggregate, calls decide, and returns its result once the events
// are on disk. If another writer got there first, decide runs again on the newer state.
func Write[S State[M], M, R any](ctx context.Context, s *Store[S, M], id string, in Intent, decide func(*Tx[S]) (R, error)) (result R, err error) {
	err = s.with(ctx, id, func(e *entry[S]) error {
		for range maxRaces {
			if in.Key != "" && !in.FreshKey && e.skipped != 0 {
				if err := s.recall(ctx, e); err != nil {
					return err
				}
			}
			if pos, ok := e.receipts[in.Key]; ok {
				result = *new(R)
				return s.firstResult(ctx, id, pos, &result)
			}
			err := s.attempt(ctx, e, in, func(tx *Tx[S]) (stored jsontext.Value, err error) {
				if result, err = decide(tx); err != nil || in.Key == "" {
					return nil, err
				}
				return json.Marshal(&result)
			}, &result)
			if !errors.Is(err, eventlog.ErrConflict) {
				return err
			}
			if err := s.load(ctx, e, true); err != nil {
				return err
			}
		}
		return fault.Overloaded("too many writers at once on %s; try again", s.Name(id))
	})
	return result, err
}

func (s *Store[S, M]) attempt(ctx context.Context, e *entry[S], in Intent, decide func(*Tx[S]) (jsontext.Value, error), outcome any) error {
	tx := &Tx[S]{State: e.state, Now: time.Now().UTC().Truncate(time.Millisecond),
		intent: in, catalog: s.kind.Catalog, fold: &e.fold, apply: e.state.Apply}
	// Emitted events are already in the fold, so it goes unless they reach the disk; on a panic too.
	defer func() { e.loaded = e.loaded && (tx.stored || len(tx.events) == 0) }()

	result, err := decide(tx)
	switch {
	case err != nil:
		return err
	case tx.err != nil:
		return tx.err
	case in.Check != nil && !tx.checked:
		return errors.New("a write to " + s.kind.Name + " has no plan to check")
	case len(tx.events) == 0 && (in.Key == "" || e.pos == 0):
		return nil
	}
	c := Commit[M]{ID: e.id, Summary: e.state.Summary(), Events: tx.events, key: in.Key, result: result, base: e.baseAt(e.seq)}
	if c.checkpoint, err = s.save(ctx, e, tx.events); err != nil {
		return err
	}
	if in.Witness != nil {
		c.Call = in.Witness.Testify(outcome)
	}
	data, err := s.encode(ctx, &c)
	if err != nil {
		return err
	}
	if c.Pos, err = s.log.Append(s.Name(e.id), e.pos, data); err != nil {
		if fault.HasCode(err, fault.CodeUnavailable) {
			s.doubt(e.id, true)
		}
		return err
	}
	if tx.stored = true; in.Witness != nil {
		in.Witness.Stored(s.Name(e.id))
	}
	e.note(c.Pos, c.key, c.checkpoint != nil)
	e.announced = c.Pos
	s.announce(c)
	e.notify()
	return nil
}

func (s *Store[S, M]) firstResult(ctx context.Context, id string, pos uint64, result any) error {
	c, err := s.commitAt(ctx, id, pos)
	if err != nil {
		return err
	}
	return json.Unmarshal(c.result, result)
}

func (s *Store[S, M]) commitAt(ctx context.Context, id string, pos uint64) (Commit[M], error) {
	for r, err := range s.log.Read(ctx, s.Name(id), pos-1, pos) {
		if err != nil {
			return Commit[M]{}, err
		}
		return open[M](ctx, s.log, r)
	}
	return Commit[M]{}, damaged(eventlog.Record{Name: s.Name(id), Pos: pos}, errors.New("it is missing"))
}
