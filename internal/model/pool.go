package model

import (
	"cmp"
	"context"
	"time"

	"orchestrator/internal/chat"
)

// Price is the cost of a million tokens of each kind.
type Price struct{ Input, CachedInput, Output float64 }

func (p *Price) of(u chat.Usage) *float64 {
	if p == nil {
		return nil
	}
	cached := min(u.CachedTokens, u.InputTokens)
	return new((float64(u.InputTokens-cached)*p.Input + float64(cached)*p.CachedInput + float64(u.OutputTokens)*p.Output) / 1e6)
}

// Pool is a client for each configured model. The first is the main one.
type Pool []*Client

// of finds a model's client. The main one stands in for a model that is no longer configured.
func (p Pool) of(m chat.Model) *Client {
	for _, c := range p {
		if c.cfg.Model.Is(m) {
			return c
		}
	}
	for _, c := range p {
		if c.cfg.Model.Name == m.Name && c.cfg.Model.Endpoint == m.Endpoint {
			return c
		}
	}
	return p[0]
}

// Complete is Client.Complete, with the client of the request's model.
func (p Pool) Complete(ctx context.Context, r Request, w Watcher) (chat.Reply, error) {
	c, start := p.of(r.Model), time.Now()
	reply, err := c.Complete(ctx, r, w)
	if c.monitor != nil {
		c.monitor(ctx, Call{Task: r.Task, Model: *cmp.Or(reply.Substitute, &r.Model), Start: start, Usage: reply.Usage, Failure: FailureOf(err)})
	}
	return reply, err
}

// Call is a call that has ended, retries and all. It has nothing of what was said.
type Call struct {
	Task    string
	Model   chat.Model
	Start   time.Time
	Usage   chat.Usage
	Failure string
}

// A Monitor is told of each call as it ends.
type Monitor func(context.Context, Call)

// Monitor sets the pool's monitor, before the first call.
func (p Pool) Monitor(m Monitor) {
	for _, c := range p {
		c.monitor = m
	}
}

// Window is the size of a model's context, in tokens.
func (p Pool) Window(m chat.Model) int { return p.of(m).cfg.ContextTokens }

// Close closes every client.
func (p Pool) Close() {
	for _, c := range p {
		c.Close()
	}
}
