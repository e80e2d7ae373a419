package retention

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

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

// The store cannot be made to revive commits at will, so the test leaves some of them behind the record.
func TestRevivedCommitsArePurgedAgain(t *testing.T) {
	for _, reused := range []bool{false, true} {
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
		name := p.engine.Store.Name("s")
		created := func(after uint64, day int) uint64 {
			at := time.Date(2026, 1, day, 0, 0, 0, 0, time.UTC)
			pos, err := log.Append(name, after, fmt.Appendf(nil, `{"summary":{"repo":"r","status":"idle","created":%d}}`+"\n"+
				`{"seq":1,"ts":%q,"actor":{"kind":"system"},"type":"session.created","payload":{"repo":"r","title":"day %d"}}`, at.UnixMilli(), at.Format(time.RFC3339), day))
			rt.Equal(t, err, nil)
			return pos
		}
		old := created(0, 1)
		rt.Equal(t, p.records.Update(ctx, "s", func(tx *aggregate.Tx[*record]) error {
			tx.Emit(event.Actor{Kind: event.Human, ID: "admin"}, &Purged{Session: "s", CreatedAt: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)})
			return nil
		}), nil)
		want := ""
		if reused {
			created(old, 2)
			want = "day 2"
		}
		start()
		title, err := aggregate.View(ctx, p.engine.Store, "s", func(s *turn.State) (string, error) { return s.Title, nil })
		rt.Equal(t, err, nil)
		rt.Equal(t, title, want)
		revived, err := log.At(ctx, old)
		rt.Equal(t, err, nil)
		rt.Equal(t, revived.Pos, 0)
	}
}
