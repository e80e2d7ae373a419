// Package natsface serves the registry's operations and the sessions' feeds on NATS.
//
// Each token's clients get an account of their own, a seat. Its one service import turns
// orch.> into in.<seat>.> in the face's account, which is how the face knows who
// published. No import leads to the log.
package natsface

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"orchestrator/internal/broker"
	"orchestrator/internal/cluster"
	"orchestrator/internal/feed"
	"orchestrator/internal/gate"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
	"orchestrator/internal/tokens"
)

const (
	// flushWait bounds a round trip to the server.
	flushWait = 5 * time.Second
	// daemons is the queue group, which gives each message to one daemon.
	daemons = "daemons"
)

type limits struct {
	// accepted counts messages from arrival to reply, and bytes their payloads.
	accepted, bytes int
	// running counts the calls that have a goroutine.
	running int
	// writes is how many of one token's writes go to the store at once.
	writes int
}

var defaults = limits{accepted: 65536, bytes: 128 << 20, running: 16384, writes: 128}

// Config is what a Face serves.
type Config struct {
	Broker   *broker.Broker
	Registry *registry.Registry
	Tokens   *tokens.Service
	Feed     *feed.Hub

	// The rest is for existing servers, which other daemons share.

	// Sync returns once this daemon knows all that any has acknowledged.
	Sync     func(context.Context) error
	Node     *cluster.Node
	Replicas int
}

// venue is what differs between the embedded server and existing ones.
type venue interface {
	// connect returns connections to the accounts that have the calls and the feeds.
	connect(name string) (*nats.Conn, error)
	// open lets clients and their calls in, and shut stops that.
	open(context.Context) error
	shut(context.Context)
	// occupant returns the seat that a message came from, or nil. Only receive calls it.
	occupant(id string, from *nats.Subscription) (*seat, error)
	// evict disconnects the clients of a seat whose credential has ended, and calls forget.
	evict(s *seat, forget func())
	// listening and subscribed say whether anyone may want any feed item, and one on a subject.
	listening() bool
	subscribed(subject string) bool
}

// Face is the running NATS face.
type Face struct {
	cfg    Config
	limits limits
	venue  venue // nil if the face is off

	conn  *nats.Conn
	feeds *feeds
	// sub is nil while another daemon takes the calls. One that is draining may overlap the next, hence receiving.
	sub       *nats.Subscription
	receiving sync.Mutex

	accepted, running *gate.Gate
	// life ends when Drain stops waiting.
	life context.Context
	end  context.CancelFunc

	mu       sync.Mutex // guards the making and closing of seats
	seats    sync.Map   // id -> *seat
	seatOf   map[*tokens.Credential]*seat
	watchers sync.WaitGroup

	masker  *text.Masker // for the log
	shed    atomic.Int64
	shedLog rate.Sometimes
}

// Start lets clients in. The face runs until Drain, whatever becomes of ctx.
func Start(ctx context.Context, cfg Config) (*Face, error) { return start(ctx, cfg, defaults) }

func start(ctx context.Context, cfg Config, l limits) (*Face, error) {
	f := &Face{cfg: cfg, limits: l, seatOf: map[*tokens.Credential]*seat{}, masker: text.NewMasker(),
		accepted: gate.New(l.accepted, l.bytes), running: gate.New(l.running, 0), shedLog: rate.Sometimes{Interval: time.Second}}
	if cfg.Broker.Server() != nil {
		e, err := newEmbedded(f)
		if err != nil {
			return nil, fmt.Errorf("start the NATS face: %w", err)
		}
		f.venue = e
	} else if seats, err := cfg.Broker.Seats(ctx); err == nil {
		f.venue = newPool(f, seats)
	} else {
		slog.Info("the NATS face is off; use HTTP", "why", err)
		return f, nil
	}
	f.life, f.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := f.listen(ctx); err != nil {
		f.end()
		f.watchers.Wait()
		if f.conn.Close(); f.feeds != nil {
			f.feeds.close(ctx)
		}
		return nil, fmt.Errorf("start the NATS face: %w", err)
	}
	cfg.Feed.Tap(f.feeds)
	return f, nil
}

func (f *Face) listen(ctx context.Context) (err error) {
	if f.conn, err = f.venue.connect("calls"); err != nil {
		return err
	}
	if f.feeds, err = newFeeds(f.venue); err != nil {
		return err
	}
	return f.venue.open(ctx)
}

// take starts or stops taking calls. Those that have arrived are still answered.
func (f *Face) take(on bool) (err error) {
	if sub := f.sub; on == (sub != nil) {
		return nil
	} else if !on {
		f.sub = nil
		return sub.Drain()
	}
	// One subscription for everything, since only that keeps the order of arrival.
	if f.sub, err = f.conn.QueueSubscribe(broker.CallPrefix+">", daemons, f.receive); err != nil {
		return err
	}
	// Messages wait here only until receive, which never blocks on a call, has sorted them.
	return errors.Join(f.sub.SetPendingLimits(8*defaults.accepted, defaults.bytes), f.conn.FlushTimeout(flushWait))
}

// Drain refuses new calls, finishes those that it has accepted, and sends their
// replies. When ctx ends, the rest fail as unavailable. Feeds stop with it.
func (f *Face) Drain(ctx context.Context) {
	if f.venue == nil || f.life.Err() != nil {
		return
	}
	f.venue.shut(ctx)
	f.catchUp(ctx)
	f.accepted.Close()
	if err := f.accepted.Wait(ctx); err != nil {
		slog.Warn("stopping with NATS calls unfinished")
	}
	f.mu.Lock()
	f.end()
	f.mu.Unlock()
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushWait)
	defer cancel()
	_ = f.accepted.Wait(last) // an append in progress ignores its context
	f.watchers.Wait()
	f.logShed(gate.Stopping())
	f.feeds.close(last)
	_ = f.conn.FlushTimeout(flushWait)
	f.conn.Close()
}

// catchUp returns once every message that the server has taken so far is accepted
// or refused. A publisher whose flush has returned then loses nothing to a shutdown.
func (f *Face) catchUp(ctx context.Context) {
	caughtUp := make(chan struct{})
	if f.conn.FlushTimeout(flushWait) != nil || f.conn.Barrier(func() { close(caughtUp) }) != nil {
		return
	}
	select {
	case <-caughtUp:
	case <-ctx.Done():
	}
}
