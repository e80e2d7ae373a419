package retention

import (
	"context"
	"log/slog"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/fault"
	"orchestrator/internal/session"
)

// dropRevived deletes again the commits of a purged session that JetStream brought back, as it can
// when it rebuilds its index. They may be any of the session's, and a new session may have its id.
func (p *Purger) dropRevived(ctx context.Context, id string, purge aggregate.Head[record]) error {
	head, there := p.engine.Store.Head(id)
	if !there || p.unfinished(id) {
		return nil
	}
	purged := func(m session.Summary) bool { return m.Created <= purge.Summary.Created }
	name, through := p.engine.Store.Name(id), uint64(0)
	for r, err := range p.set.Log.Read(ctx, name, 0, purge.Pos) {
		if err != nil {
			return err
		}
		// One that has lost its blobs cannot be read, and goes too.
		if c, err := p.engine.Store.Decode(ctx, r); err == nil && !purged(c.Summary) {
			break
		} else if err != nil && !fault.HasCode(err, fault.CodeDamaged) {
			return err
		}
		through = r.Pos
	}
	if through == 0 {
		return nil
	}
	slog.Warn("the store brought back commits of a purged session, and they are deleted again", "session", id)
	if err := p.set.Log.PurgeAgain(ctx, name, p.records.Name(id), through); err != nil || head.Pos > through {
		return err
	}
	_, err := p.doom(ctx, id, purge.Summary, purged)
	return err
}
