package retention

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/feed"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
	rt "orchestrator/internal/registry/registrytest"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
	"orchestrator/internal/turn"
	"orchestrator/internal/usage"
)

func TestAPurgeThatWasCutShortEndsAtTheNextStart(t *testing.T) {
	log, ctx := logtest.Open(t), t.Context()
	var p *Purger
	start := func() {
		rt.Start(t, log, func(set *aggregate.Set) []*registry.Op {
			p = NewPurger(set, turn.New(set, turn.Config{Feed: new(feed.Hub)}), usage.New(log, filepath.Join(t.TempDir(), "usage.db")))
			return p.Ops()
		})
		rt.Equal(t, p.Load(ctx), nil)
	}
	start()
	var now turn.Tx
	rt.Equal(t, p.engine.Store.Update(ctx, "s", func(tx *turn.Tx) error {
		now.Now = tx.Now
		tx.Emit(event.Daemon, &session.Created{Repo: "r"}, &session.TurnStarted{}, &session.Compacted{Usage: chat.Usage{InputTokens: 9}},
			&session.TurnCompleted{}, &session.Archived{})
		return nil
	}), nil)
	cut := errors.New("cut short")
	p.Forget = append(p.Forget, func(context.Context, string) error { return cut })
	for range 2 {
		_, err := p.purge(ctx, &registry.Call{Intent: aggregate.Intent{Actor: event.Actor{Kind: event.Human, ID: "admin"}}}, &sessions.Target{Session: "s"})
		rt.Equal(t, errors.Is(err, cut), true)
	}
	for range 2 {
		start()
		last, err := log.Last(ctx, p.engine.Store.Name("s"))
		rt.Equal(t, err, nil)
		rt.Equal(t, last.Pos, 0)
		rt.Equal(t, p.engine.World(ctx, &now).Spent.Tokens, 9)
	}
}
