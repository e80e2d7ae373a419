// Package gate bounds the work that a face has accepted, and closes for shutdown.
package gate

import (
	"context"
	"sync"

	"orchestrator/internal/fault"
)

// small inputs are bounded by their number alone, so that a few large uploads cannot shut them out.
const small = 1 << 10

// Gate counts calls and the bytes of their inputs. It never makes anyone wait.
type Gate struct {
	maxCalls, maxBytes int
	empty              chan struct{}

	mu           sync.Mutex
	calls, bytes int
	closed       bool
}

// New returns an open gate.
func New(maxCalls, maxBytes int) *Gate {
	return &Gate{maxCalls: maxCalls, maxBytes: maxBytes, empty: make(chan struct{})}
}

// Stopping is the failure of a call that comes after Close.
func Stopping() *fault.Error {
	return fault.New(fault.Internal, "the daemon is stopping; send the request again once it is back").WithCode(fault.CodeUnavailable)
}

// Enter admits a call with an input of the size. The call must then Leave.
func (g *Gate) Enter(size int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return Stopping()
	}
	if g.calls == g.maxCalls {
		return fault.Overloaded("the daemon is at its limit of %d calls in progress; send the request again in a moment", g.maxCalls)
	}
	if err := g.take(weight(size)); err != nil {
		return err
	}
	g.calls++
	return nil
}

// Grow raises the size of an admitted call's input.
func (g *Gate) Grow(from, to int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.take(weight(to) - weight(from))
}

func (g *Gate) take(bytes int) error {
	if g.bytes+bytes > g.maxBytes {
		return fault.Overloaded("the daemon is at its limit of %s of requests in progress; send the request again in a moment", fault.Bytes(g.maxBytes))
	}
	g.bytes += bytes
	return nil
}

// Leave ends a call, with the size that it last had.
func (g *Gate) Leave(size int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.bytes -= weight(size)
	if g.calls--; g.closed && g.calls == 0 {
		close(g.empty)
	}
}

func weight(size int) int { return max(0, size-small) }

// Close refuses calls from now on.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed && g.calls == 0 {
		close(g.empty)
	}
	g.closed = true
}

// Wait returns once the gate is closed and every call has left.
func (g *Gate) Wait(ctx context.Context) error {
	select {
	case <-g.empty:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
