package natsface

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"orchestrator/internal/broker"
	"orchestrator/internal/fault"
	"orchestrator/internal/feed"
	"orchestrator/internal/gate"
)

const (
	// Items past these bounds are dropped. A subscriber that sees a gap in seq reads the log.
	queuedItems = 32768
	queuedBytes = 32 << 20
)

// feeds is a feed.Tap. It publishes a copy of each item to every seat that may
// see it and has subscribed to it, on out.<seat>.>, which that seat alone imports.
type feeds struct {
	venue venue
	conn  *nats.Conn

	// The server slows a publisher down for a slow subscriber, and the queue keeps that from the turns.
	room       *gate.Gate
	queue      chan *feed.Item
	stop, done chan struct{}
	dropLog    rate.Sometimes

	mu    sync.RWMutex
	seats []*seat
}

func newFeeds(v venue) (*feeds, error) {
	conn, err := v.connect("feeds")
	if err != nil {
		return nil, err
	}
	f := &feeds{venue: v, conn: conn, room: gate.New(queuedItems, queuedBytes),
		queue: make(chan *feed.Item, queuedItems), stop: make(chan struct{}), done: make(chan struct{}), dropLog: rate.Sometimes{Interval: time.Minute}}
	go f.run()
	return f, nil
}

func (f *feeds) add(s *seat) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seats = append(f.seats, s)
}

func (f *feeds) remove(s *seat) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seats = slices.DeleteFunc(f.seats, func(other *seat) bool { return other == s })
}

func (f *feeds) Wants(string) bool { return f.venue.listening() }

func (f *feeds) seated() bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return len(f.seats) > 0
}

func (f *feeds) Deliver(item feed.Item) {
	if item.Foreign { // the daemon that made it publishes it
		return
	}
	if err := f.room.Enter(len(item.Data)); err == nil {
		f.queue <- &item
	} else if fault.HasCode(err, fault.CodeOverloaded) {
		f.dropLog.Do(func() {
			slog.Warn("the NATS feeds are behind and are dropping items; sessions.events has every stored event")
		})
	}
}

func (f *feeds) run() {
	defer close(f.done)
	for {
		select {
		case item := <-f.queue:
			f.publish(item)
			f.room.Leave(len(item.Data))
		case <-f.stop:
			return
		}
	}
}

func (f *feeds) publish(item *feed.Item) {
	name := ".events."
	if item.Seq == 0 {
		name = ".live."
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, s := range f.seats {
		if !s.credential.Principal.Sees(item.Repo) {
			continue
		}
		if subject := broker.FeedPrefix + s.id + name + item.Session; f.venue.subscribed(subject) && s.credential.Err() == nil {
			_ = f.conn.Publish(subject, item.Data) // one more way to a gap
		}
	}
}

// close sends what is queued, for as long as ctx allows.
func (f *feeds) close(ctx context.Context) {
	f.room.Close()
	_ = f.room.Wait(ctx)
	close(f.stop)
	<-f.done
	_ = f.conn.FlushTimeout(flushWait)
	f.conn.Close()
}
