package eventlog

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"orchestrator/internal/fault"
)

const (
	// announced is the prefix under which a shared log republishes each commit.
	announced = "orchestrator.committed."
	// lookEvery is how often a quiet tail asks whether it has missed the last commits.
	lookEvery = 500 * time.Millisecond
)

// Tail follows a log that several daemons write. It takes commits as the stream
// republishes them, and reads those that it missed. So it needs no consumer, which
// would be lost with its server and outlive a killed daemon.
type Tail struct {
	log  *Log
	asks chan chan<- ending

	mu    sync.Mutex
	pos   uint64
	moved chan struct{}
}

type ending struct {
	pos uint64
	err error
}

// Tail returns a follower of the commits after a position. The log must be Shared.
func (l *Log) Tail(after uint64) *Tail {
	return &Tail{log: l, asks: make(chan chan<- ending), pos: after, moved: make(chan struct{})}
}

// Run gives apply each commit in order, and again if it fails, until ctx ends.
func (t *Tail) Run(ctx context.Context, apply func(Record) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var answering sync.WaitGroup
	defer func() { cancel(); answering.Wait() }()
	answering.Go(func() { t.answer(ctx) })

	heard := make(chan *nats.Msg, 64)
	sub, err := t.log.js.Conn().Subscribe(announced+">", func(m *nats.Msg) {
		select {
		case heard <- m:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	err = t.look(ctx, apply)
	for was := t.at(); ctx.Err() == nil; {
		if err != nil {
			slog.Warn("cannot follow the other daemons' commits for now", "error", err)
		}
		select {
		case m := <-heard:
			err = t.hear(ctx, m, apply)
		case <-look.C:
			if err = nil; t.at() == was {
				err = t.look(ctx, apply)
			}
			was = t.at()
		case <-ctx.Done():
		}
	}
	return nil
}

func (t *Tail) hear(ctx context.Context, m *nats.Msg, apply func(Record) error) error {
	pos, _ := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64)
	if pos <= t.at() {
		return nil
	}
	if err := t.read(ctx, pos-1, apply); err != nil {
		return err
	}
	if err := apply(Record{Name: nameOf(strings.TrimPrefix(m.Subject, announced)), Pos: pos, Data: m.Data}); err != nil {
		return err
	}
	t.advance(pos)
	return nil
}

func (t *Tail) look(ctx context.Context, apply func(Record) error) error {
	end, err := t.log.End(ctx)
	if err != nil {
		return err
	}
	return t.read(ctx, end, apply)
}

func (t *Tail) read(ctx context.Context, through uint64, apply func(Record) error) error {
	if through <= t.at() {
		return nil
	}
	for r, err := range t.log.scan(ctx, "log.>", t.at(), through) {
		if err == nil {
			err = apply(r)
		}
		if err != nil {
			return err
		}
		t.advance(r.Pos)
	}
	t.advance(through) // past what has been purged
	return nil
}

func (t *Tail) at() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pos
}

func (t *Tail) advance(pos uint64) {
	t.log.recent.Store(pos)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pos = pos
	close(t.moved)
	t.moved = make(chan struct{})
}

// answer asks once where the log ends for all those who are waiting to know.
func (t *Tail) answer(ctx context.Context) {
	for {
		var waiting []chan<- ending
		select {
		case first := <-t.asks:
			waiting = append(waiting, first)
		case <-ctx.Done():
			return
		}
		for more := true; more; {
			select {
			case next := <-t.asks:
				waiting = append(waiting, next)
			default:
				more = false
			}
		}
		pos, err := t.log.End(ctx)
		if err != nil {
			err = fault.Unavailable(err)
		}
		for _, reply := range waiting {
			reply <- ending{pos, err}
		}
	}
}

// Sync returns once every commit that was acknowledged before the call has been applied.
func (t *Tail) Sync(ctx context.Context) error {
	// A server that is cut off goes on saying where the log ends after its peers have
	// elected another leader. A lease that was renewed through it runs out before that.
	if fence := t.log.opts.Fence; fence != nil && t.log.replicated() {
		if err := fence(ctx); err != nil {
			return unavailable(ctx, err)
		}
	}
	giveUp := time.NewTimer(t.log.opts.Patience)
	defer giveUp.Stop()
	reply := make(chan ending, 1)
	for asks := t.asks; ; {
		select {
		case asks <- reply:
			asks = nil
		case end := <-reply:
			if end.err != nil {
				return end.err
			}
			return t.Reach(ctx, end.pos)
		case <-giveUp.C:
			return fault.Unavailable(errors.New("the log does not say where it ends"))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Reach returns once the commits up to a position have been applied.
func (t *Tail) Reach(ctx context.Context, pos uint64) error {
	giveUp := time.NewTimer(t.log.opts.Patience)
	defer giveUp.Stop()
	for {
		t.mu.Lock()
		reached, moved := t.pos >= pos, t.moved
		t.mu.Unlock()
		if reached {
			return nil
		}
		select {
		case <-moved:
		case <-giveUp.C:
			return fault.Unavailable(errors.New("this daemon is behind the log"))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
