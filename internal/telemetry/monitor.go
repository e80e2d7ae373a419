// Package telemetry measures turns, model calls, operations and commits, for
// Prometheus and for OpenTelemetry. It is never given what anyone said.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"orchestrator/internal/chat"
	"orchestrator/internal/cluster"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/model"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

// How a turn's run ends. A turn that is suspended or interrupted has another run later.
const (
	completed   = "completed"
	cancelled   = "cancelled"
	failed      = "failed"
	suspended   = "suspended"
	interrupted = "interrupted"
)

const (
	succeeded = "ok"
	// unknown stands for a name that a caller made up, which is neither bounded nor safe to export.
	unknown = "unknown"
)

// Parts are what a Monitor measures. None has been loaded or called yet.
type Parts struct {
	Log      *eventlog.Log
	Engine   *turn.Engine
	Registry *registry.Registry
	Models   model.Pool
	// Traces is nil when tracing is off.
	Traces *Traces
	// Node is nil unless the daemon is in a cluster.
	Node *cluster.Node
}

// Monitor keeps the measurements.
type Monitor struct {
	*meters
	traces *Traces
	engine *turn.Engine
	shared bool

	mu   sync.Mutex
	runs map[string]run // by session
}

// run is a turn from its start or resumption to its end or suspension.
type run struct {
	start time.Time
	span  trace.Span // nil when tracing is off
}

// Attach starts measuring.
func Attach(p Parts) *Monitor {
	m := &Monitor{meters: newMeters(p.Engine.Load), traces: p.Traces, engine: p.Engine, shared: p.Node != nil, runs: map[string]run{}}
	if m.shared {
		m.member(p.Node)
	}
	for _, each := range p.Engine.Turns.Models {
		m.count(each.Name, chat.TaskTurn, chat.Usage{})
	}
	p.Log.Timed, p.Registry.Monitor = m.committed, m.calling
	p.Models.Monitor(m.asked)
	p.Engine.Store.Observe(m.observe)
	p.Engine.Store.Tally(m.tally)
	if m.traces != nil {
		p.Engine.Traced = m.within
	}
	return m
}

// Run exports spans until ctx ends, and then those that are left.
func (m *Monitor) Run(ctx context.Context) {
	if m.traces == nil {
		return
	}
	<-ctx.Done()
	m.mu.Lock()
	for _, r := range m.runs {
		endTurn(r.span, interrupted, "")
	}
	m.mu.Unlock()
	m.traces.close()
}

// observe sees every daemon's commits. The one that wrote a commit counts it, and the one that runs a turn times it.
func (m *Monitor) observe(c turn.Commit) {
	for _, e := range c.Events {
		switch p := e.Payload.(type) {
		case *session.TurnStarted:
			m.begin(c, e, p.Turn, string(p.Trigger.Kind))
		case *session.TurnResumed:
			m.begin(c, e, p.Turn, string(p.Cause))
		case *session.TurnSuspended:
			if m.wrote(c) {
				m.suspensions.of(labels{string(p.Cause)}).Inc()
			}
			m.end(c.ID, suspended, "")
		case *session.TurnCompleted:
			m.finish(c, completed, "")
		case *session.TurnCancelled:
			m.finish(c, cancelled, "")
		case *session.TurnFailed:
			m.finish(c, failed, string(p.Kind))
		}
	}
}

func (m *Monitor) begin(c turn.Commit, e event.Event, turnID, cause string) {
	m.end(c.ID, interrupted, "") // if this takes over from a worker that stopped
	if m.shared && !m.engine.Owns(c.ID) {
		return
	}
	r := run{start: e.TS}
	if m.traces != nil {
		r.span = m.traces.startTurn(e.TS, c.ID, c.Summary.Repo, turnID, cause)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.runs[c.ID] = r
}

func (m *Monitor) finish(c turn.Commit, outcome, kind string) {
	if m.wrote(c) {
		m.turns.of(labels{outcome, kind}).Inc()
	}
	m.end(c.ID, outcome, kind)
}

func (m *Monitor) wrote(c turn.Commit) bool { return !m.shared || !c.Foreign }

func (m *Monitor) end(id, outcome, kind string) {
	m.mu.Lock()
	r, running := m.runs[id]
	delete(m.runs, id)
	m.mu.Unlock()
	if !running {
		return
	}
	m.turnTime.of(labels{}).UpdateDuration(r.start)
	if r.span != nil {
		endTurn(r.span, outcome, kind)
	}
}

type sessionKey struct{}

func (m *Monitor) within(ctx context.Context, id string) context.Context {
	m.mu.Lock()
	defer m.mu.Unlock()
	return trace.ContextWithSpan(context.WithValue(ctx, sessionKey{}, id), m.runs[id].span)
}

func (m *Monitor) asked(ctx context.Context, c model.Call) {
	name := c.Model.Name
	m.modelCalls.of(labels{name, c.Task, cmp.Or(c.Failure, succeeded)}).Inc()
	m.modelTime.of(labels{name, c.Task}).UpdateDuration(c.Start)
	m.count(name, c.Task, c.Usage)
	if m.traces != nil {
		m.traces.chat(ctx, c)
	}
}

func (m *Monitor) count(name, task string, used chat.Usage) {
	m.tokens.of(labels{name, task, "input"}).AddInt64(used.InputTokens)
	m.tokens.of(labels{name, task, "output"}).AddInt64(used.OutputTokens)
	m.cachedTokens.of(labels{name, task}).AddInt64(used.CachedTokens)
	if used.Cost != nil {
		m.cost.of(labels{name, task}).Add(*used.Cost)
	}
}

func (m *Monitor) calling(ctx context.Context, op *registry.Op, req registry.Request) (context.Context, func(*fault.Error)) {
	name, caller, start := unknown, "client", time.Now()
	if op != nil {
		name = op.Name
	}
	var span trace.Span
	switch {
	case req.Plumbing:
		caller = "daemon"
	case req.Actor.Kind == event.Agent:
		if caller = "agent"; m.traces != nil {
			ctx, span = m.traces.startTool(ctx, name, req.Key)
		}
	}
	return ctx, func(failure *fault.Error) {
		outcome := succeeded
		if failure != nil {
			outcome = string(failure.Kind)
		}
		m.calls.of(labels{name, caller, outcome}).Inc()
		m.callTime.of(labels{name, caller}).UpdateDuration(start)
		if span != nil {
			endTool(span, failure)
		}
	}
}

func (m *Monitor) committed(took time.Duration, err error) {
	m.commitTime.of(labels{}).Update(took.Seconds())
	if err != nil && !errors.Is(err, eventlog.ErrConflict) {
		m.commitFailures.Inc()
	}
}

func (m *Monitor) tally(before, after session.Summary) {
	m.approvals.Add(float64(len(after.Approvals) - len(before.Approvals)))
	if before.Status == after.Status {
		return
	}
	if before.Status != "" {
		m.sessions.of(labels{string(before.Status)}).Dec()
	}
	if after.Status != "" {
		m.sessions.of(labels{string(after.Status)}).Inc()
	}
}
