// Package natsface serves the registry's operations and the sessions' feeds on
// the embedded NATS server.
//
// Each token's clients get an account of their own. Its one service import turns
// orch.> into in.<seat>.> in the face's account, which is how the face knows who
// published. No import leads to the log's account.
package natsface

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"orchestrator/internal/broker"
	"orchestrator/internal/feed"
	"orchestrator/internal/gate"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
	"orchestrator/internal/tokens"
)

const (
	// replyWindow is how long the server keeps the way back to a caller. It covers the longest wait and the queue before it.
	replyWindow = 15 * time.Minute
	// flushWait bounds a round trip to the embedded server.
	flushWait = 5 * time.Second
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
}

// Face is the running NATS face.
type Face struct {
	cfg    Config
	limits limits
	server *server.Server // nil if the face is off

	account *server.Account
	conn    *nats.Conn
	sub     *nats.Subscription
	feeds   *feeds

	accepted, running *gate.Gate
	// life ends when Drain stops waiting.
	life context.Context
	end  context.CancelFunc

	mu       sync.Mutex // guards the making and closing of seats
	seats    sync.Map   // id -> *seat
	seatOf   map[*tokens.Credential]*seat
	lastSeat int
	watchers sync.WaitGroup

	masker  *text.Masker // for the log
	shed    atomic.Int64
	shedLog rate.Sometimes
}

// Start lets clients in. The face runs until Drain, whatever becomes of ctx.
func Start(ctx context.Context, cfg Config) (*Face, error) { return start(ctx, cfg, defaults) }

func start(ctx context.Context, cfg Config, l limits) (*Face, error) {
	f := &Face{cfg: cfg, limits: l, server: cfg.Broker.Server(), seatOf: map[*tokens.Credential]*seat{}, masker: text.NewMasker(),
		accepted: gate.New(l.accepted, l.bytes), running: gate.New(l.running, 0), shedLog: rate.Sometimes{Interval: time.Second}}
	if f.server == nil {
		slog.Info("the NATS face is off, since an existing server cannot say which token sent a message; use HTTP")
		return f, nil
	}
	f.life, f.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := f.listen(); err != nil {
		f.end()
		f.conn.Close()
		return nil, fmt.Errorf("start the NATS face: %w", err)
	}
	cfg.Feed.Tap(f.feeds)
	cfg.Broker.Admit(f.admit)
	return f, nil
}

func (f *Face) listen() (err error) {
	if f.account, err = f.server.RegisterAccount("calls"); err != nil {
		return err
	}
	const calls = inPrefix + ">"
	if err := errors.Join(f.account.AddServiceExport(calls, nil), f.account.SetServiceExportResponseThreshold(calls, replyWindow)); err != nil {
		return err
	}
	if f.conn, err = f.cfg.Broker.Connect("calls", f.account); err != nil {
		return err
	}
	// One subscription for everything, since only that keeps the order of arrival.
	if f.sub, err = f.conn.Subscribe(calls, f.receive); err != nil {
		return err
	}
	// Messages wait here only until receive, which never blocks on a call, has sorted them.
	if err := errors.Join(f.sub.SetPendingLimits(8*defaults.accepted, defaults.bytes), f.conn.FlushTimeout(flushWait)); err != nil {
		return err
	}
	f.feeds, err = newFeeds(f.cfg.Broker)
	return err
}

// Drain refuses new calls, finishes those that it has accepted, and sends their
// replies. When ctx ends, the rest fail as unavailable. Feeds stop with it.
func (f *Face) Drain(ctx context.Context) {
	if f.server == nil || f.life.Err() != nil {
		return
	}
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
