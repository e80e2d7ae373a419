package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"

	"orchestrator/internal/logtest"
)

// link is a TCP proxy from one daemon or server to one server.
type link struct {
	listener net.Listener
	// target is empty while the server is down.
	target func() string
	// fate, which only a daemon's link has, decides on each message that it publishes.
	fate    func(subject string) logtest.Fate
	running sync.WaitGroup

	mu    sync.Mutex
	moved *sync.Cond
	cuts  int
	// conns ends when the present connections are reset.
	conns context.Context
	reset context.CancelFunc
}

func newLink(target func() string, fate func(string) logtest.Fate) (*link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &link{listener: listener, target: target, fate: fate}
	l.moved = sync.NewCond(&l.mu)
	l.conns, l.reset = context.WithCancel(context.Background())
	l.running.Go(func() {
		for {
			from, err := listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.carry(from) })
		}
	})
	return l, nil
}

func (l *link) addr() string { return l.listener.Addr().String() }

func (l *link) carry(from net.Conn) {
	defer from.Close()
	conns := l.pass()
	target := l.target()
	if target == "" {
		return
	}
	to, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer to.Close()
	defer context.AfterFunc(conns, func() { from.Close(); to.Close() })()
	l.running.Go(func() {
		_, _ = io.Copy(gated{l, conns, from}, to) // either end may go at any time
		l.pass()
		from.Close()
	})
	if l.fate != nil {
		logtest.Relay(bufio.NewReader(from), gated{l, conns, to}, l.fate)
	} else {
		_, _ = io.Copy(gated{l, conns, to}, from)
	}
	l.pass()
}

// pass waits while the link is cut. As on a network, neither end is told, not even that the other has closed.
func (l *link) pass() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.cuts > 0 {
		l.moved.Wait()
	}
	return l.conns
}

type gated struct {
	link  *link
	conns context.Context
	to    io.Writer
}

func (g gated) Write(p []byte) (int, error) {
	if g.link.pass(); g.conns.Err() != nil {
		return 0, net.ErrClosed
	}
	return g.to.Write(p)
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cuts++
}

// mend undoes a cut. What was held up arrives late or, with reset, is lost with its connections.
func (l *link) mend(reset bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cuts--; reset {
		l.reset()
		l.conns, l.reset = context.WithCancel(context.Background())
	}
	l.moved.Broadcast()
}

func (l *link) close() {
	l.listener.Close()
	l.mu.Lock()
	l.cuts = 0
	l.reset()
	l.moved.Broadcast()
	l.mu.Unlock()
	l.running.Wait()
}
