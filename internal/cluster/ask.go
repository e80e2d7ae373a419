package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"

	"orchestrator/internal/fault"
)

const (
	// askWait is how long one question to another daemon may take.
	askWait = 2 * time.Second

	pingTopic    = "ping"
	failedHeader = "Orch-Failed"
)

// Handler answers another daemon's question.
type Handler func(ctx context.Context, question []byte) ([]byte, error)

// Serve answers the questions on a topic, which is one subject token.
func (n *Node) Serve(topic string, h Handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handlers[topic] = h
}

func subjectOf(daemon, topic string) string { return "orchestrator.daemon." + daemon + "." + topic }

// listen fails if a live daemon has this one's name.
func (n *Node) listen(ctx context.Context) error {
	n.Serve(pingTopic, func(context.Context, []byte) ([]byte, error) { return []byte(n.self.Host), nil })
	// Listening first means that of two daemons, the later always hears the earlier.
	if err := n.subscribe(subjectOf(n.name, "*"), n.hear); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, beatWait)
	defer cancel()
	if twin, err := n.ask(ctx, n.name, pingTopic, nil); err == nil {
		return fmt.Errorf("a daemon named %s is running already, on %.100q, so this data directory is a copy of its; start with an empty one", n.name, twin)
	}
	return nil
}

func (n *Node) hear(m *nats.Msg) {
	n.mu.Lock() // so that halt waits for every answer that starts
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return
	}
	n.running.Go(func() {
		ctx, cancel := context.WithTimeout(n.ctx, askWait)
		defer cancel()
		answer, err := n.answer(ctx, strings.TrimPrefix(m.Subject, subjectOf(n.name, "")), m.Data)
		reply := &nats.Msg{Data: answer}
		if err != nil {
			reply = &nats.Msg{Data: []byte(err.Error()), Header: nats.Header{failedHeader: {"true"}}}
		}
		_ = m.RespondMsg(reply) // the other asks again
	})
}

func (n *Node) answer(ctx context.Context, topic string, question []byte) ([]byte, error) {
	n.mu.Lock()
	h := n.handlers[topic]
	n.mu.Unlock()
	if h == nil {
		return nil, fmt.Errorf("daemon %s does not serve %s yet", n.name, topic)
	}
	return h(ctx, question)
}

// ask puts a small question to another daemon, once. Lines, locks and the rest are all made of it.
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

// AskLead puts a small question to whichever daemon leads, perhaps this one, and more than once if need be.
func (n *Node) AskLead(ctx context.Context, topic string, question []byte) ([]byte, error) {
	answer, err := backoff.RetryWithData(func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, askWait)
		defer cancel()
		r, err := n.Await(ctx, func(r Roster) bool { return r.Lead() != "" })
		switch {
		case n.ctx.Err() != nil:
			return nil, backoff.Permanent(context.Cause(n.ctx))
		case err != nil:
			return nil, err
		case r.Lead() == n.name:
			return n.answer(ctx, topic, question)
		}
		return n.ask(ctx, r.Lead(), topic, question)
	}, backoff.WithContext(backoff.NewExponentialBackOff(backoff.WithInitialInterval(10*time.Millisecond),
		backoff.WithMaxInterval(beatEvery), backoff.WithMaxElapsedTime(patience)), ctx))
	if err != nil && ctx.Err() == nil {
		return nil, fault.Unavailable(fmt.Errorf("ask the leading daemon about %s: %w", topic, err))
	}
	return answer, err
}
