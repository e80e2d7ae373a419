package cluster

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

const lockTopic = "lock"

// Locks let one daemon at a time look at an outside service and then change it. A lock's
// key names its last taker, who is asked whether it has finished, so no release can be lost.
type Locks struct {
	node *Node
	held sync.Map // token -> channel that closes at its release
}

// NewLocks returns the node's locks. Call it once.
func NewLocks(n *Node) *Locks {
	l := &Locks{node: n}
	n.Serve(lockTopic, func(ctx context.Context, token []byte) ([]byte, error) { return nil, l.released(ctx, string(token)) })
	return l
}

// Lock waits for a lock, which lasts until it is released or this daemon loses its lease.
func (l *Locks) Lock(ctx context.Context, name string) (release func(), _ error) {
	key := fmt.Sprintf("lock.%.16x", sha256.Sum256([]byte(name)))
	for {
		release, err := l.try(ctx, key)
		if err == nil {
			return release, nil
		} else if errors.Is(err, jetstream.ErrKeyExists) { // another was quicker
			continue
		}
		_, renewed := l.node.watch()
		select {
		case <-renewed:
		case <-l.node.Gone():
			return nil, context.Cause(l.node.ctx)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *Locks) try(ctx context.Context, key string) (release func(), _ error) {
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	var revision uint64
	last, err := l.node.kv.Get(ctx, key)
	if err == nil {
		daemon, token, _ := strings.Cut(string(last.Value()), " ")
		revision, err = last.Revision(), l.finished(ctx, daemon, token)
	}
	if err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, err
	}
	token, done := rand.Text(), make(chan struct{})
	l.held.Store(token, done)
	release = func() { l.held.Delete(token); close(done) }
	if _, err := l.node.kv.Update(ctx, key, []byte(l.node.name+" "+token), revision); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// finished returns nil once a daemon has released a token, or is out of the roster.
func (l *Locks) finished(ctx context.Context, daemon, token string) error {
	n := l.node
	if daemon == n.name {
		return l.released(ctx, token)
	}
	if n.Roster()[daemon].Run == "" { // it may have joined since the last renewal
		if r, err := n.latest(ctx); err != nil || r[daemon].Run == "" {
			return err
		}
	}
	_, err := n.ask(ctx, daemon, lockTopic, []byte(token))
	return err
}

func (l *Locks) released(ctx context.Context, token string) error {
	if done, ok := l.held.Load(token); ok {
		select {
		case <-done.(chan struct{}):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
