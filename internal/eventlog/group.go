package eventlog

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/oklog/ulid/v2"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	// minBatch is about how many single commits an atomic batch costs; fewer commits are quicker sent singly.
	minBatch = 12
	// maxBatch and maxBatchBytes stay well within the server's limits.
	maxBatch      = 500
	maxBatchBytes = 4 << 20
	// maxPause bounds the wait after a batch, which is otherwise twice as long as the batch took.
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
	// batchID is set once its commit has been sent as the first of a batch.
	batchID string
	pos     uint64
	err     error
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
	g.open()
	return r
}

// open sends the first commit of the next batch while the rest are still gathering,
// since most of a batch's cost is in the server's making room for it.
func (g *group) open() {
	if g.pause != nil && len(g.waiting) >= 2 && g.waiting[0].batchID == "" {
		g.waiting[0].open(g.js.Conn())
	}
}

func (r *rider) open(nc *nats.Conn) {
	r.batchID = ulid.Make().String()
	_ = nc.PublishMsg(r.in(r.batchID, 0)) // if it is lost, the server refuses the batch as incomplete
}

// in returns the rider's commit as one of a batch.
func (r *rider) in(batchID string, index int) *nats.Msg {
	header := maps.Clone(r.msg.Header)
	header.Set(jetstreamext.BatchIDHeader, batchID)
	header.Set(jetstreamext.BatchSeqHeader, strconv.Itoa(index+1))
	return &nats.Msg{Subject: r.msg.Subject, Header: header, Data: r.msg.Data}
}

func (g *group) send(ctx context.Context, batch []*rider) {
	first, last := batch[0], len(batch)-1
	if first.batchID == "" {
		first.open(g.js.Conn())
	}
	for i := 1; i < last; i++ {
		_ = g.js.Conn().PublishMsg(batch[i].in(first.batchID, i)) // as in open
	}
	end := batch[last].in(first.batchID, last)
	end.Header.Set(jetstreamext.BatchCommitHeader, "1")
	pos, err := publish(ctx, g.js, end)
	for i, r := range batch {
		if r.err = err; err == nil {
			r.pos = pos - uint64(last-i)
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
	g.pause = time.AfterFunc(min(2*took, maxPause), func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.next()
	})
	g.open()
}

// next starts a round with those who are waiting.
func (g *group) next() {
	g.pause = nil
	n := 0
	for size := 0; n < min(len(g.waiting), maxBatch) && size < maxBatchBytes; n++ {
		size += len(g.waiting[n].msg.Data)
	}
	each := 1
	if n >= minBatch || n > 0 && g.waiting[0].batchID != "" {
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
