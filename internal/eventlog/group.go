package eventlog

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	// minBatch is about how many single commits an atomic batch costs; fewer commits are quicker sent singly.
	minBatch = 12
	// maxBatch and maxBatchBytes stay well within the server's limits.
	maxBatch      = 500
	maxBatchBytes = 4 << 20
	// maxPause bounds the wait after a batch, which is otherwise as long as the batch took.
	maxPause = 10 * time.Millisecond
)

// group lets commits that are waiting anyway share a sync. It sends in rounds: a
// commit that finds no round in flight goes at once, and those that arrive during
// one make up the next. Only under load does anything wait: a batch's cost is nearly
// all fixed, so the round after one gives its writers a moment to come back.
type group struct {
	js      jetstream.JetStream
	ackWait time.Duration

	mu      sync.Mutex
	flying  int // senders of the present round that are not back yet
	waiting []*rider
	// pause, if set, starts the next round, unless enough riders are waiting before that.
	pause  *time.Timer
	enough int
}

// rider is a commit waiting for its round. Once woken it has either a batch to
// send, with itself first, or the outcome of one that another rider sent.
type rider struct {
	msg   *nats.Msg
	woken chan struct{}
	batch []*rider
	pos   uint64
	err   error
}

// publish makes one attempt. If a batch fails, all of it does, and the error may be another commit's.
func (g *group) publish(msg *nats.Msg) (uint64, error) {
	r := g.board(msg)
	if r != nil {
		if <-r.woken; r.batch == nil {
			return r.pos, r.err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), g.ackWait)
	defer cancel()
	if r == nil || len(r.batch) == 1 {
		defer g.landed(ctx, 0, 0)
		return publish(ctx, g.js, msg)
	}
	start := time.Now()
	g.send(ctx, r.batch)
	g.landed(ctx, len(r.batch), time.Since(start))
	return r.pos, r.err
}

// board returns nil if the commit is a round of its own.
func (g *group) board(msg *nats.Msg) *rider {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.flying == 0 && g.pause == nil {
		g.flying++
		return nil
	}
	r := &rider{msg: msg, woken: make(chan struct{})}
	if g.waiting = append(g.waiting, r); g.pause != nil && len(g.waiting) >= g.enough && g.pause.Stop() {
		g.next()
	}
	return r
}

func (g *group) send(ctx context.Context, batch []*rider) {
	msgs := make([]*nats.Msg, len(batch))
	for i, r := range batch {
		msgs[i] = r.msg
	}
	ack, err := jetstreamext.PublishMsgBatch(ctx, g.js, msgs, jetstreamext.BatchFlowControl{})
	for i, r := range batch {
		if r.err = err; err == nil {
			r.pos = ack.Sequence - uint64(len(batch)-1-i)
		}
		if i > 0 {
			close(r.woken)
		}
	}
}

// landed starts the next round once the last sender of this one is back. For a batch, it is told the size and the time that it took.
func (g *group) landed(ctx context.Context, batched int, took time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.flying--; g.flying > 0 {
		return
	}
	if ctx.Err() != nil { // the store is silent, so nobody should queue behind round after round
		for _, r := range g.waiting {
			r.err = ctx.Err()
			close(r.woken)
		}
		g.waiting = nil
	}
	if g.enough = min(len(g.waiting)+batched*7/8, maxBatch); len(g.waiting) >= g.enough || ctx.Err() != nil {
		g.next()
		return
	}
	g.pause = time.AfterFunc(min(took, maxPause), func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.next()
	})
}

// next starts a round with those who are waiting.
func (g *group) next() {
	g.pause = nil
	n := 0
	for size := 0; n < min(len(g.waiting), maxBatch) && size < maxBatchBytes; n++ {
		size += len(g.waiting[n].msg.Data)
	}
	each := 1
	if n >= minBatch {
		each = n
	}
	for batch := range slices.Chunk(g.waiting[:n], each) {
		g.flying++
		batch[0].batch = batch
		close(batch[0].woken)
	}
	g.waiting = slices.Clone(g.waiting[n:])
}

func publish(ctx context.Context, js jetstream.JetStream, msg *nats.Msg) (uint64, error) {
	ack, err := js.PublishMsg(ctx, msg)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}
