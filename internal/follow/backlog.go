package follow

import (
	"sync"

	"orchestrator/internal/feed"
)

// itemOverhead is roughly what an item costs besides its data.
const itemOverhead = 64

// backlog holds what a stream has yet to send. Past its limit it drops
// everything, since the log has the events and live notes are soon out of date.
type backlog struct {
	limit int
	live  bool
	ready chan struct{}

	mu    sync.Mutex
	items []feed.Item
	size  int
	lost  bool
}

func (b *backlog) add(item feed.Item) {
	if item.Seq == 0 && !b.live {
		return
	}
	b.mu.Lock()
	if b.size += len(item.Data) + itemOverhead; b.size > b.limit {
		b.items, b.lost = nil, true
	} else {
		b.items = append(b.items, item)
	}
	b.mu.Unlock()
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

// take empties the backlog. If it has lost items, it returns none.
func (b *backlog) take() (items []feed.Item, lost bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	items, lost = b.items, b.lost
	b.items, b.size, b.lost = nil, 0, false
	return items, lost
}
