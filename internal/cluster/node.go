// Package cluster shares the work among the daemons on one store. Each holds a lease
// in a JetStream key-value bucket, and with it some partitions and perhaps the lead.
//
// A lease decides who works, and never what is true: appends are guarded by the
// log's own expectations. A daemon that is put out of the roster starts afresh.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	mathrand "math/rand/v2"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// Bucket holds the roster, and nothing that must be kept.
	Bucket    = "ORCH_DAEMONS"
	rosterKey = "roster"
	// changedSubject tells the others not to wait for their next beat.
	changedSubject = "orchestrator.roster.changed"

	beatEvery = 300 * time.Millisecond
	beatWait  = time.Second
	// lease is how long a daemon may act after it sent a renewal. The others wait a margin longer.
	lease  = 3 * time.Second
	margin = 200 * time.Millisecond
	// patience is how long work waits for a lease that has lapsed, which outlasts an election in NATS.
	patience = 15 * time.Second
)

// ErrEvicted means that the others took this daemon for dead, and have its work.
var ErrEvicted = errors.New("this daemon lost its lease, and others have taken over its work")

// Options say who joins.
type Options struct {
	// Name is one subject token, and the same at each start on a data directory.
	Name     string
	Info     Info
	Replicas int
}

// Node is this daemon's place in the cluster.
type Node struct {
	name string
	self Member // as it joins
	conn *nats.Conn
	kv   jetstream.KeyValue

	ctx     context.Context // ends at Leave or eviction
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	nudge   chan struct{}

	// Only the beating goroutine uses these, once Join has returned.
	revision uint64
	silences silences

	mu       sync.Mutex
	roster   Roster
	renewed  time.Time     // when the last successful renewal was sent
	changed  chan struct{} // closed at the next one
	wish     wish
	handlers map[string]Handler
}

// Join enters the roster, with no work yet, and keeps the lease until Leave. The connection
// is the log's, so that a daemon which cannot reach the log loses its lease too.
func Join(ctx context.Context, conn *nats.Conn, o Options) (_ *Node, err error) {
	n := &Node{name: o.Name, self: Member{Info: o.Info, Run: rand.Text()}, conn: conn,
		nudge: make(chan struct{}, 1), silences: silences{}, changed: make(chan struct{}), handlers: map[string]Handler{}}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	defer func() {
		if err != nil {
			n.halt(err)
		}
	}()
	if err := n.listen(ctx); err != nil {
		return nil, err
	}
	if err := n.subscribe(changedSubject, func(*nats.Msg) { n.hurry() }); err != nil {
		return nil, err
	}
	err = backoff.Retry(func() error {
		if err := n.open(ctx, o.Replicas); err != nil {
			return err
		}
		return n.renew(ctx)
	}, backoff.WithContext(backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond),
		backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(patience)), ctx))
	if err != nil {
		return nil, fmt.Errorf("join the other daemons through the bucket %s: %w", Bucket, err)
	}
	for name, m := range n.Roster() {
		if m.Config != o.Info.Config {
			slog.Warn("another daemon has a different config; each applies its own approval rules and limits to the turns that it runs", "daemon", name, "host", m.Host)
		}
	}
	n.running.Go(n.beat)
	return n, nil
}

func (n *Node) open(ctx context.Context, replicas int) error {
	js, err := jetstream.New(n.conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*beatWait)
	defer cancel()
	if n.kv, err = js.KeyValue(ctx, Bucket); err == nil {
		if status, err := n.kv.Status(ctx); err != nil || status.Config().Replicas >= replicas {
			return err
		}
	} else if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return err
	}
	n.kv, err = js.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: Bucket, Replicas: replicas})
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && api.ErrorCode == replicasNeedCluster {
		return backoff.Permanent(fmt.Errorf("--replicas %d needs a NATS cluster, and this is a single server", replicas))
	}
	return err
}

const replicasNeedCluster = 10074

// subscribe lasts until the node stops.
func (n *Node) subscribe(subject string, hear nats.MsgHandler) error {
	sub, err := n.conn.Subscribe(subject, hear)
	if err == nil {
		n.running.Go(func() { <-n.ctx.Done(); _ = sub.Unsubscribe() }) // it fails only on a closed connection
	}
	return err
}

func (n *Node) hurry() {
	select {
	case n.nudge <- struct{}{}:
	default:
	}
}

func (n *Node) beat() {
	timer := time.NewTimer(beatEvery)
	defer timer.Stop()
	for sound := time.Now(); ; {
		select {
		case <-timer.C:
		case <-n.nudge:
		case <-n.ctx.Done():
			return
		}
		began := time.Now()
		err := n.renew(n.ctx)
		timer.Reset(beatEvery)
		switch {
		case err == nil:
			sound = began
		case errors.Is(err, ErrEvicted):
			n.stop(err)
		case time.Since(sound) > lease && n.ctx.Err() == nil:
			// The server may be frozen, or cut off from its cluster, and another may not be.
			slog.Warn("cannot renew this daemon's lease, so its work waits", "error", err)
			sound = time.Now()
			_ = n.conn.ForceReconnect() // it fails only on a closed connection
		default: // most likely another daemon wrote first
			timer.Reset(mathrand.N(beatEvery / 8))
		}
	}
}

// read returns the roster, which is at least as new as this daemon's last write.
func (n *Node) read(ctx context.Context) (r Roster, revision uint64, _ error) {
	r = Roster{}
	entry, err := n.kv.Get(ctx, rosterKey)
	if err == nil {
		revision, err = entry.Revision(), json.Unmarshal(entry.Value(), &r)
	}
	switch {
	case err != nil && !errors.Is(err, jetstream.ErrKeyNotFound):
		return nil, 0, err
	case revision < n.revision:
		return nil, 0, errors.New("the replica that answered is behind")
	}
	return r, revision, nil
}

func (n *Node) write(ctx context.Context, r Roster, over uint64) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	revision, err := n.kv.Update(ctx, rosterKey, data, over)
	if err == nil {
		n.revision = revision
	}
	return err
}

func (n *Node) renew(ctx context.Context) error {
	sent := time.Now()
	ctx, cancel := context.WithTimeout(ctx, beatWait)
	defer cancel()
	r, revision, err := n.read(ctx)
	if err != nil {
		return err
	}
	if r[n.name].Run != n.self.Run {
		if n.revision != 0 {
			return ErrEvicted
		}
		r[n.name] = n.self // an earlier life on this data directory has ended, so its lease need not run out
	}
	n.mu.Lock()
	w := n.wish
	if time.Since(n.renewed) > lease/2 { // the silence may be the store's, and nobody's fault
		clear(n.silences)
	}
	n.mu.Unlock()
	dead := n.silences.dead(r, n.name, time.Now())
	next := r.renewed(n.name, w, dead)
	if err := n.write(ctx, next, revision); err != nil {
		return err
	}
	for _, name := range dead {
		slog.Warn("a daemon has gone silent, and its work is taken over", "daemon", name, "host", r[name].Host)
	}
	if was, now := r[n.name], next[n.name]; len(dead) > 0 || was.Working != now.Working || was.Leads != now.Leads || was.Partitions != now.Partitions {
		_ = n.conn.Publish(changedSubject, nil) // without it the others are a beat later
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.roster, n.renewed = next, sent
	n.wish.giveUp &^= w.giveUp
	close(n.changed)
	n.changed = make(chan struct{})
	return nil
}

func (n *Node) halt(why error) {
	n.mu.Lock()
	n.stop(why)
	n.mu.Unlock()
	n.running.Wait()
}

// Leave ends the lease, and frees at once whatever the daemon still holds. Its work has stopped by now.
func (n *Node) Leave() {
	n.halt(errors.New("this daemon has left the cluster"))
	ctx, cancel := context.WithTimeout(context.Background(), beatWait)
	defer cancel()
	err := backoff.Retry(func() error {
		r, revision, err := n.read(ctx)
		if err != nil || r[n.name].Run != n.self.Run {
			return err
		}
		delete(r, n.name)
		return n.write(ctx, r, revision)
	}, backoff.WithContext(backoff.NewConstantBackOff(5*time.Millisecond), ctx))
	if err := errors.Join(err, n.conn.Publish(changedSubject, nil), n.conn.FlushWithContext(ctx)); err != nil {
		slog.Warn("the other daemons were not told that this one has stopped, and will wait for its lease to run out", "error", err)
	}
}

// Name is this daemon's name in the roster.
func (n *Node) Name() string { return n.name }

// Conn is the connection that the daemons share subjects on.
func (n *Node) Conn() *nats.Conn { return n.conn }

// Roster returns the roster as of the last renewal.
func (n *Node) Roster() Roster {
	r, _ := n.watch()
	return maps.Clone(r)
}

func (n *Node) watch() (Roster, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.roster, n.changed
}

// Await returns the first roster that done accepts.
func (n *Node) Await(ctx context.Context, done func(Roster) bool) (Roster, error) {
	for {
		r, changed := n.watch()
		if done(r) {
			return r, nil
		}
		select {
		case <-changed:
		case <-n.ctx.Done():
			return nil, context.Cause(n.ctx)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// latest returns a roster that was read after the call.
func (n *Node) latest(ctx context.Context) (Roster, error) {
	asked := time.Now()
	n.hurry()
	_, err := n.Await(ctx, func(Roster) bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.renewed.After(asked)
	})
	return n.Roster(), err
}

// Gone is closed once the daemon has been evicted, or has left.
func (n *Node) Gone() <-chan struct{} { return n.ctx.Done() }

// Leased reports whether no other daemon can have taken this one's work.
func (n *Node) Leased() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ctx.Err() == nil && time.Since(n.renewed) < lease
}

// Fence returns nil once the daemon is Leased. It comes before each append and each effect.
func (n *Node) Fence(ctx context.Context) error {
	if n.Leased() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := n.Await(ctx, func(Roster) bool { return n.Leased() }); err != nil {
		return fmt.Errorf("no lease: %w", err)
	}
	return nil
}
