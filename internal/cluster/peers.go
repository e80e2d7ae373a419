package cluster

import (
	"context"
	"errors"
	"sync"

	"github.com/nats-io/nats.go"
)

// Conn is the connection that the daemons share subjects on.
func (n *Node) Conn() *nats.Conn { return n.conn }

// ask puts a small question to another daemon, once.
func (n *Node) ask(ctx context.Context, daemon, topic string, question []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	m, err := n.conn.RequestWithContext(ctx, subjectOf(daemon, topic), question)
	if err != nil {
		return nil, err
	} else if m.Header.Get(failedHeader) != "" {
		return nil, errors.New(string(m.Data))
	}
	return m.Data, nil
}

// Prompt has every other daemon run a topic's handler, and waits a little for those that answer.
func (n *Node) Prompt(ctx context.Context, topic string) {
	var asking sync.WaitGroup
	for name := range n.Roster() {
		if name != n.name {
			asking.Go(func() { _, _ = n.ask(ctx, name, topic, nil) })
		}
	}
	asking.Wait()
}
