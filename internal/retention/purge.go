// Package retention deletes what is no longer wanted: sessions on request, and build artifacts by age.
package retention

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/projection"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
	"orchestrator/internal/turn"
	"orchestrator/internal/usage"
)

// Purged is stored before anything is deleted, and is all that stays of a session. Its actor is who asked.
type Purged struct {
	Session string `json:"session"`
	Repo    string `json:"repo"`
	// CreatedAt tells the session from a later one with the same id.
	CreatedAt time.Time     `json:"createdAt"`
	Events    int64         `json:"events"`
	Spend     session.Spend `json:"spend,omitzero"`
	Calls     []usage.Call  `json:"calls"`
	// Commits is how many positions of the log the purge leaves vacant.
	Commits uint64 `json:"commits,omitzero"`
}

// EventType implements event.Payload.
func (*Purged) EventType() string { return "session.purged" }

// Catalog lists the events that record purges.
var Catalog = event.Closed(event.Define[Purged]("An archived session was deleted; this keeps its usage.", event.Human))

// record is the fold of the purges of one id, and its own summary.
type record struct {
	// Created and Spend are of the latest session purged, and Earlier is the spend of those before it.
	Created int64         `json:"created"`
	Spend   session.Spend `json:"spend,omitzero"`
	Earlier session.Spend `json:"earlier,omitzero"`
}

func (r *record) Summary() record { return *r }
func (*record) Size() int         { return 64 }

func (r *record) Apply(e event.Event) {
	p := e.Payload.(*Purged)
	r.Earlier.Add(r.Spend)
	r.Created, r.Spend = p.CreatedAt.UnixMilli(), p.Spend
}

func (r *record) dooms(m session.Summary) bool {
	return m.Created == r.Created && m.Status == session.StatusArchived
}

// Purger serves sessions.purge.
type Purger struct {
	// Forget removes what is kept of a session outside the log. Each runs once the purge is
	// recorded and before the session goes, and again if that is cut short. Set it before Load.
	Forget []func(ctx context.Context, session string) error
	// Reports move their cursors off the commits that go, which saves them a rebuild.
	// In a cluster they are not called, since the following of the log would wait for them.
	Reports []func(context.Context) error

	set     *aggregate.Set
	engine  *turn.Engine
	ledger  *usage.Ledger
	records *aggregate.Store[*record, record]
	lock    chan struct{} // one purge at a time, so that none forgets a newer session with its id
}

// NewPurger adds the records of purges to a set that has not been loaded yet.
func NewPurger(set *aggregate.Set, engine *turn.Engine, ledger *usage.Ledger) *Purger {
	p := &Purger{set: set, engine: engine, ledger: ledger, lock: make(chan struct{}, 1),
		Reports: []func(context.Context) error{ledger.BeforePurge},
		records: aggregate.New[*record, record](set, aggregate.Kind[*record]{
			Name: projection.PurgeKind, Catalog: Catalog, Indexed: true, New: func(string) *record { return new(record) },
		})}
	set.AfterFollow(projection.PurgeKind, p.follow)
	set.AfterFollow(engine.Store.Name("").Kind, p.followSession)
	return p
}

// Load counts what purged sessions spent today, and finishes the purges that a crash cut short.
func (p *Purger) Load(ctx context.Context) error {
	for _, id := range p.set.Log.Copied(p.engine.Store.Name("").Kind) {
		if h, purged := p.records.Head(id); purged {
			if err := p.set.Log.DropPurgedCopies(ctx, p.engine.Store.Name(id), p.records.Name(id), h.Pos); err != nil {
				return err
			}
		}
	}
	for id, h := range maps.Collect(p.records.Heads) {
		if err := p.dropRevived(ctx, id, h); err != nil {
			return err
		}
		p.engine.Spend(h.Summary.Earlier)
		if !p.unfinished(id) {
			p.engine.Spend(h.Summary.Spend) // otherwise the engine has it from the session
		} else if err := p.finish(ctx, id); err != nil {
			slog.Error("a purge is unfinished; purge the session again", "session", id, "error", err)
		}
	}
	return nil
}

func (p *Purger) unfinished(id string) bool {
	r, recorded := p.records.Head(id)
	s, there := p.engine.Store.Head(id)
	return recorded && there && r.Summary.dooms(s.Summary)
}

func (p *Purger) finish(ctx context.Context, id string) error {
	if !p.unfinished(id) {
		return nil
	}
	for i := 0; i < len(p.Reports) && !p.set.Log.Shared(); i++ {
		if err := p.Reports[i](ctx); err != nil {
			return err
		}
	}
	if err := p.forget(ctx, id); err != nil {
		return err
	}
	r, _ := p.records.Head(id)
	return p.engine.Store.Purge(ctx, id, p.records.Name(id), r.Summary.dooms)
}

func (p *Purger) forget(ctx context.Context, id string) error {
	for _, forget := range p.Forget {
		if err := forget(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// Result is the result of sessions.purge.
type Result struct {
	Session string    `json:"session"`
	Repo    string    `json:"repo"`
	Purged  bool      `json:"purged"`
	Events  int64     `json:"events"`
	Usage   usage.Sum `json:"usage"`
}

// Ops returns sessions.purge.
func (p *Purger) Ops() []*registry.Op {
	return []*registry.Op{registry.Define(registry.Spec{
		Name: "sessions.purge", Description: "Deletes an archived session for good. Only its usage, and who purged it, are kept.",
		Returns: "`{session, repo, purged, events, usage}`", Level: access.Admin, Hints: registry.Hints{Destructive: true},
	}, p.purge)}
}

func (p *Purger) purge(ctx context.Context, call *registry.Call, in *sessions.Target) (Result, error) {
	select {
	case p.lock <- struct{}{}:
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	defer func() { <-p.lock }()
	id := in.Session
	out, err := aggregate.Write(ctx, p.records, id, call.Intent, func(tx *aggregate.Tx[*record]) (Result, error) {
		head, ok := p.engine.Store.Head(id)
		if !ok {
			return Result{}, fault.Missing("there is no session %s", id)
		}
		m := head.Summary
		if err := call.Caller.Reach(m.Repo); err != nil {
			return Result{}, err
		} else if m.Status != session.StatusArchived {
			return Result{}, fault.Refused("session %s is %s, and only an archived one can be purged; archive it first", id, m.Status)
		}
		calls, err := p.ledger.Of(ctx, id)
		if err != nil {
			return Result{}, err
		}
		commits, err := p.set.Log.Commits(ctx, p.engine.Store.Name(id))
		if err != nil {
			return Result{}, err
		}
		plan := event.Plan{Proposal: event.Proposal{Basis: strconv.FormatInt(m.Created, 10),
			Preview: event.Preview{Summary: fmt.Sprintf("Delete session %s and its %d events for good.", id, m.Seq)}}}
		if !tx.State.dooms(m) {
			plan.Events = []event.Payload{&Purged{id, m.Repo, time.UnixMilli(m.Created).UTC(), m.Seq, m.Spend, calls, commits}}
		}
		return Result{id, m.Repo, true, m.Seq, usage.Total(calls)}, tx.Do(plan)
	})
	if err != nil || call.DryRun {
		return out, err
	}
	if err := p.set.Sync(ctx); err != nil { // in a cluster, following the record does the rest
		return out, err
	}
	return out, p.finish(context.WithoutCancel(ctx), id)
}
