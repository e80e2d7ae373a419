// Package mcpclient makes tools of those that configured MCP servers offer.
package mcpclient

import (
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"orchestrator/internal/config"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/scripts"
	"orchestrator/internal/text"
)

const atOnce = 16

// Server is a configured server, connected when a call needs it.
type Server struct {
	cfg     config.MCPServer
	host    scripts.Host
	slots   *semaphore.Weighted
	dialing singleflight.Group
	// life ends at Close, which then waits for closing.
	life    context.Context
	end     context.CancelFunc
	closing sync.WaitGroup

	mu      sync.Mutex
	current *link
}

// New checks the server's program, if it has one, and starts nothing.
func New(cfg config.MCPServer, host scripts.Host) (*Server, error) {
	if cfg.URL == "" {
		if err := scripts.CheckProgram(cfg.Command); err != nil {
			return nil, fmt.Errorf("MCP server %s: %w", cfg.Name, err)
		}
	}
	s := &Server{cfg: cfg, host: host, slots: semaphore.NewWeighted(atOnce)}
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

// Close ends the calls in flight, the connection and the server's process.
func (s *Server) Close() {
	s.end()
	_ = s.slots.Acquire(context.Background(), atOnce) // cannot fail
	_, _, _ = s.dialing.Do("", s.connect)             // waits for a dial in flight
	s.mu.Lock()
	if s.current != nil {
		s.closing.Go(s.current.close)
		s.current = nil
	}
	s.mu.Unlock()
	s.closing.Wait()
}

// connect replaces a link that is missing or dead. It runs under dialing.
func (s *Server) connect() (any, error) {
	s.mu.Lock()
	if l := s.current; l != nil && l.dead() {
		if s.current = nil; l.calls == 0 {
			s.closing.Go(l.close)
		}
	}
	connected := s.current != nil
	s.mu.Unlock()
	if connected || s.life.Err() != nil {
		return nil, s.life.Err()
	}
	l, err := s.dial(s.life)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = l
	return nil, err
}

// acquire returns a live link, to be given back to release.
func (s *Server) acquire(ctx context.Context) (*link, error) {
	for {
		select {
		case dialed := <-s.dialing.DoChan("", s.connect):
			if dialed.Err != nil {
				return nil, dialed.Err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		s.mu.Lock()
		if l := s.current; l != nil {
			l.calls++
			s.mu.Unlock()
			return l, nil
		}
		s.mu.Unlock()
	}
}

// release takes a suspect link out of use. It is closed once its other calls have ended.
func (s *Server) release(l *link, suspect bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if suspect && s.current == l {
		s.current = nil
	}
	if l.calls--; l.calls == 0 && s.current != l {
		s.closing.Go(l.close)
	}
}

func (s *Server) call(ctx context.Context, c *registry.Call, plan event.Proposal, tool string, input jsontext.Value, writes bool) (*mcp.CallToolResult, error) {
	if c.DryRun {
		return nil, c.Proceed(plan)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.cfg.Timeout.Duration, fmt.Errorf("timed out after %s", s.cfg.Timeout))
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	if s.slots.Acquire(ctx, 1) != nil {
		return nil, fault.Overloaded("the MCP server %s is busy, and the call was not sent; try again later", s.cfg.Name)
	}
	defer s.slots.Release(1)
	for again := true; ; again = false {
		l, err := s.acquire(ctx)
		if err != nil {
			return nil, s.down(err)
		}
		if err := c.Proceed(plan); err != nil {
			s.release(l, false)
			return nil, err
		}
		result, delivered, err := s.send(ctx, l, &mcp.CallToolParams{Name: tool, Arguments: stdjson.RawMessage(input)})
		switch {
		case err == nil:
			return result, nil
		case answered(err):
			return nil, registry.ToolFailed("the MCP server %s failed the call: %s", s.cfg.Name, s.line(err))
		case ctx.Err() != nil:
			return nil, registry.CutOff(writes, fmt.Sprintf("to the MCP server %s was stopped: %v", s.cfg.Name, context.Cause(ctx)))
		case delivered:
			return nil, registry.CutOff(writes, fmt.Sprintf("to the MCP server %s was cut off (%s%s)", s.cfg.Name, s.line(err), l.stderr()))
		case !again: // once more is for a server that has restarted and forgotten the session
			return nil, s.down(err)
		}
	}
}

// send releases the link, and reports whether the server may have got the call.
func (s *Server) send(ctx context.Context, l *link, params *mcp.CallToolParams) (_ *mcp.CallToolResult, delivered bool, _ error) {
	// Not after the call: a write to a server that has stopped reading ends only when the link is closed.
	stop := context.AfterFunc(ctx, func() { s.release(l, true) })
	var count atomic.Int32
	result, err := l.session.CallTool(context.WithValue(ctx, deliveries{}, &count), params)
	if stop() {
		s.release(l, err != nil && !answered(err))
	}
	return result, s.cfg.URL == "" || count.Load() > 0, err
}

// answered tells a server's own error from those that the SDK makes for a broken connection.
func answered(err error) bool {
	e, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && (e.Code < -32005 || e.Code > -32000)
}

func (s *Server) down(err error) error {
	return registry.ToolFailed("the MCP server %s is unavailable, and did not get the call: %s", s.cfg.Name, s.line(err))
}

func (s *Server) line(err error) string { return text.Line(s.host.Masker.Scrub(err.Error()), 2500) }
