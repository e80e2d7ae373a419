package daemon

import (
	"context"
	"log/slog"

	"orchestrator/internal/feed"
)

// shareFeed lets a session's live text reach its watchers on other daemons.
func (a *app) shareFeed() {
	relay := a.feed.Share(feed.Peers{Conn: a.node.Conn(), Name: a.node.Name(), Reach: a.set.Reach,
		Head: func(session string) (int64, uint64) {
			head, _ := a.engine.Store.Head(session)
			return head.Summary.Seq, head.Pos
		}})
	a.jobs = append(a.jobs, func(ctx context.Context) {
		if err := relay(ctx); err != nil {
			slog.Error("live text does not pass between this daemon and the others", "error", err)
		}
	})
}
