package retention

import (
	"context"
	"log/slog"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/session"
)

// follow carries a purge out at its record's place in a shared log, on every daemon. So whoever has
// read past the record has forgotten the session, and any daemon finishes what another began.
func (p *Purger) follow(ctx context.Context, stored eventlog.Record) error {
	c, err := p.records.Decode(ctx, stored)
	if err != nil || len(c.Events) == 0 {
		return err
	}
	r := c.Summary
	// A daemon that was behind may have missed the session's last commits, which are deleted by now.
	known, err := p.doom(ctx, c.ID, r, func(m session.Summary) bool { return m.Created == r.Created })
	if err != nil {
		return err
	} else if !known {
		p.engine.Spend(r.Spend)
		return nil
	}
	if err := p.forget(ctx, c.ID); err != nil { // it must not hold up the log
		slog.Error("something of a purged session is left", "session", c.ID, "error", err)
	}
	return p.engine.Store.Purge(ctx, c.ID, stored.Name, r.dooms)
}

// followSession catches a receipt that a doomed session got just after its record.
func (p *Purger) followSession(ctx context.Context, stored eventlog.Record) error {
	if r, ok := p.records.Head(stored.Name.ID); ok && r.Pos < stored.Pos {
		return p.engine.Store.Purge(ctx, stored.Name.ID, p.records.Name(stored.Name.ID), r.Summary.dooms)
	}
	return nil
}

// doom gives the index the summary that a purged session ended with, if what it has is of that session.
func (p *Purger) doom(ctx context.Context, id string, r record, purged func(session.Summary) bool) (known bool, err error) {
	err = p.engine.Store.Restate(ctx, id, func(m session.Summary) (session.Summary, bool) {
		if known = purged(m); !known || r.dooms(m) {
			return m, false
		}
		missed := r.Spend
		if missed.Day == m.Spend.Day {
			missed.Tokens, missed.Cost = missed.Tokens-m.Spend.Tokens, missed.Cost-m.Spend.Cost
		}
		p.engine.Spend(missed)
		return session.Summary{Repo: m.Repo, Parent: m.Parent, Created: r.Created, Spend: r.Spend, Status: session.StatusArchived}, true
	})
	return known, err
}
