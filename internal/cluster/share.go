package cluster

import (
	"context"
	"log/slog"
	"time"

	"orchestrator/internal/eventlog"
)

// shedAgain is the pause after a daemon with too many partitions found some too busy to give up.
const shedAgain = 5 * time.Second

// Worker does the work of partitions.
type Worker interface {
	// Adopt takes up what is due in them.
	Adopt(context.Context, eventlog.Share) error
	// Shed stops working in up to n partitions, without disturbing anything, and returns them.
	Shed(ctx context.Context, n int) eventlog.Share
}

// Share offers to work, and keeps the worker at this daemon's fair share of the partitions until ctx ends.
func (n *Node) Share(ctx context.Context, w Worker) {
	n.change(func(w *wish) { w.working = true })
	defer n.change(func(w *wish) { w.working = false })
	var adopted eventlog.Share
	var shedAt time.Time
	for {
		n.mu.Lock()
		r, changed := n.roster, n.changed
		held := r[n.name].Partitions &^ n.wish.giveUp
		n.mu.Unlock()
		if fresh := held &^ adopted; fresh != 0 && w.Adopt(ctx, fresh) == nil { // else at the next beat
			adopted |= fresh
			slog.Info("took up partitions", "more", fresh.Len(), "now", adopted.Len())
		}
		if extra := adopted.Len() - r.fair(n.name); extra > 0 && time.Now().After(shedAt) {
			shed := w.Shed(ctx, extra)
			if adopted &^= shed; shed.Len() < extra {
				shedAt = time.Now().Add(shedAgain)
			}
			n.GiveUp(shed)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// GiveUp frees partitions in which this daemon does no more work.
func (n *Node) GiveUp(s eventlog.Share) { n.change(func(w *wish) { w.giveUp |= s }) }

// GiveUpLead frees the lead. Share has returned by now, and the lead's work has stopped.
func (n *Node) GiveUpLead() { n.change(func(w *wish) { w.giveUpLead = true }) }

func (n *Node) change(f func(*wish)) {
	n.mu.Lock()
	f(&n.wish)
	n.mu.Unlock()
	n.hurry()
}

// AwaitLead returns once this daemon leads, which it then does until it stops or is evicted.
func (n *Node) AwaitLead(ctx context.Context) error {
	_, err := n.Await(ctx, func(r Roster) bool { return r[n.name].Leads })
	return err
}

// Alone reports whether no other daemon could take work.
func (n *Node) Alone() bool {
	for name, m := range n.Roster() {
		if name != n.name && m.Working {
			return false
		}
	}
	return true
}
