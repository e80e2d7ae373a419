package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	dutyTopic = "duty"
	// relieveWait is how long the others get to act on a change of volunteers. One that is later follows the roster.
	relieveWait = 400 * time.Millisecond
)

// onDuty reports whether no volunteer is older than a daemon.
func (r Roster) onDuty(name string) bool {
	for other, m := range r {
		if m.Volunteers && cmp.Or(m.Started.Compare(r[name].Started), cmp.Compare(other, name)) < 0 {
			return false
		}
	}
	return true
}

// Volunteer offers this daemon for a duty that the oldest volunteer has, until resign. Set is told
// at each renewal whether that is this one. Unlike the lead, a duty is taken up before it is put down,
// so two daemons may have it for a moment, and only a death leaves a gap. Call it once.
func (n *Node) Volunteer(ctx context.Context, set func(on bool) error) (resign func(context.Context), _ error) {
	var mu sync.Mutex
	resigned := false
	apply := func() error {
		mu.Lock()
		defer mu.Unlock()
		if resigned {
			return nil
		}
		return set(n.Roster().onDuty(n.name))
	}
	if err := apply(); err != nil {
		return nil, err
	}
	n.Serve(dutyTopic, func(ctx context.Context, _ []byte) ([]byte, error) {
		if _, err := n.latest(ctx); err != nil {
			return nil, err
		}
		return nil, apply()
	})
	n.running.Go(func() {
		_, _ = n.Await(n.ctx, func(Roster) bool { // it ends with the node
			if err := apply(); err != nil {
				slog.Warn("cannot take up or put down the calls on NATS yet", "error", err)
			}
			return false
		})
	})
	n.offer(ctx, true)
	return func(ctx context.Context) {
		mu.Lock()
		resigned = true
		mu.Unlock()
		n.offer(ctx, false)
	}, nil
}

func (n *Node) offer(ctx context.Context, volunteers bool) {
	ctx, cancel := context.WithTimeout(ctx, relieveWait)
	defer cancel()
	n.change(func(w *wish) { w.volunteers = volunteers })
	if _, err := n.latest(ctx); err == nil {
		n.Prompt(ctx, dutyTopic)
	}
}
