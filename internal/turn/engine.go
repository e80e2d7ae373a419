// Package turn runs turns: it decides, commits, calls the model and runs tools.
// All it keeps in memory is which sessions have a worker now; what is due comes
// from the log's summaries, so a restart needs nobody's help.
package turn

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/approvals"
	"orchestrator/internal/chat"
	"orchestrator/internal/conversation"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/feed"
	"orchestrator/internal/model"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

// State is all that is folded from a session's log.
type State struct {
	session.State
	Talk    conversation.Conversation
	encoded *model.Cache
}

// checkpoints make loading a session cost its live context, and not its lifetime.
var checkpoints = aggregate.Checkpoints{Version: 2, After: func(e event.Event) bool {
	_, ok := e.Payload.(*session.Compacted)
	return ok
}}

// Apply implements aggregate.State.
func (s *State) Apply(e event.Event) {
	s.State.Apply(e)
	s.Talk.Apply(e)
	if checkpoints.After(e) {
		s.encoded = new(model.Cache)
	}
}

// request is the next step's, less the skill and the tools that the turn pinned.
func (s *State) request() model.Request {
	r := model.Request{Model: s.Turn.Model, Context: s.Talk.Context(), Cache: s.encoded}
	r.History, r.Tail = s.Talk.Messages()
	return r
}

// Size implements aggregate.State.
func (s *State) Size() int { return s.State.Size() + s.Talk.Size() + s.encoded.Size() }

// Store holds the sessions.
type Store = aggregate.Store[*State, session.Summary]

// Tx is a decision on one session.
type Tx = aggregate.Tx[*State]

// Commit is one commit of a session.
type Commit = aggregate.Commit[session.Summary]

// Config is what an Engine runs on.
type Config struct {
	Registry *registry.Registry
	// Turns and Compactions are the models for each. A turn pins the first of its route.
	Turns, Compactions model.Route
	// Fallback, if set, takes turns with the first of Turns in retries after an outage.
	Fallback *chat.Model
	// Window is the size of a model's context, in tokens.
	Window func(chat.Model) int
	Skill  string
	Masker *text.Masker
	Feed   *feed.Hub
	// Principal returns an operator's present access.
	Principal func(name string) access.Principal
	// Notes returns a repository's present notes.
	Notes func(ctx context.Context, repo string) (session.Notes, error)

	// HoldFor, if set, returns the hold that a wake from a backup puts on the session that gets it, or nil.
	HoldFor func(*session.WakeQueued) *session.Held

	// Traced, if set, puts the span of a session's turn into the context of its model and tool calls.
	Traced func(ctx context.Context, session string) context.Context

	Limits          session.Limits
	ApprovalTimeout time.Duration
	// MaxWorkers bounds the turns in flight, and MaxBacklog the sessions that wait for one. Zero means 4,096.
	MaxWorkers, MaxBacklog int
	// Fence is set in a cluster, and returns nil while no other daemon can have this one's
	// partitions. The engine then has none until Adopt.
	Fence func(context.Context) error
}

// Engine owns the workers and timers of all sessions.
type Engine struct {
	Config
	Store   *Store
	set     *aggregate.Set
	rules   approvals.Policy
	prompts prompts

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	loaded bool
	open   bool // between Start and Stop
	owned  eventlog.Share
	// handingOver, once set, is told of each worker that ends.
	handingOver func(id string)
	workers     map[string]*worker
	backlog     []string
	queued      map[string]bool
	timers      map[string]timer
	troubles    map[string]trouble
	spent       session.Spend
}

// New adds the sessions to a set that has not been loaded yet.
func New(set *aggregate.Set, c Config) *Engine {
	const most = 4096
	c.MaxWorkers, c.MaxBacklog = cmp.Or(c.MaxWorkers, most), cmp.Or(c.MaxBacklog, most)
	e := &Engine{Config: c, set: set, prompts: prompts{log: set.Log},
		workers: map[string]*worker{}, queued: map[string]bool{}, timers: map[string]timer{}, troubles: map[string]trouble{}}
	if c.Fence == nil {
		e.owned = eventlog.Whole
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.Store = aggregate.New[*State, session.Summary](set, aggregate.Kind[*State]{
		Name: "session", Catalog: session.Catalog, Indexed: true, CacheBytes: 64 << 20, Checkpoints: checkpoints,
		New: func(id string) *State { return &State{State: session.State{ID: id}, encoded: new(model.Cache)} },
	})
	e.Store.Observe(e.observe)
	return e
}

// Start takes up whatever the log says is due. The set is loaded and the registry complete by now.
func (e *Engine) Start(ctx context.Context, rules approvals.Policy) error {
	e.rules = rules
	if err := e.prompts.pin(ctx, e.Skill, e.Registry); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.loaded, e.open = true, true
	e.dispatch()
	return nil
}

// Stop starts no more turns, lets those in flight go on until ctx ends, and then
// interrupts them. An interrupted turn resumes at the next start.
func (e *Engine) Stop(ctx context.Context) {
	e.mu.Lock()
	e.open = false
	for _, t := range e.timers {
		t.Stop()
	}
	e.mu.Unlock()
	defer context.AfterFunc(ctx, e.cancel)()
	e.running.Wait()
	e.cancel()
}

func (e *Engine) observe(c Commit) {
	for i, line := range c.Lines {
		item := feed.Item{Repo: c.Summary.Repo, Session: c.ID, Seq: c.Events[i].Seq, Foreign: c.Foreign}
		e.Feed.PublishItem(item, func() jsontext.Value { return aggregate.Label(line, "session", c.ID) })
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.loaded && c.Events == nil {
		e.spent.Add(c.Summary.Spend)
	}
	for _, ev := range c.Events {
		if used, ok := session.Used(ev.Payload); ok {
			e.spent.Add(session.SpendOf(used, ev.TS))
		}
	}
	// After another daemon's commit, a worker that meant to leave may have to decide again.
	if w := e.workers[c.ID]; w == nil || w.leaving && !c.Foreign {
		e.schedule(c.ID, c.Summary)
	} else if displaces(c) {
		w.interrupt()
	}
}

// Spend counts a model call that was made outside any session against the daily budgets.
func (e *Engine) Spend(more session.Spend) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spent.Add(more)
}

// Load counts the sessions that have a worker, and those that wait for one.
func (e *Engine) Load() (working, queued int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.workers), len(e.backlog)
}

// World is what the session's decisions need to know at the time of tx.
func (e *Engine) World(ctx context.Context, tx *Tx) session.World {
	e.mu.Lock()
	defer e.mu.Unlock()
	return session.World{Now: tx.Now, Limits: e.Limits, Spent: e.spent, Pin: func(s *session.State) session.Pin { return e.pin(ctx, s) }}
}

// caller is the access that a session's calls have now.
func (e *Engine) caller(operator string, ceiling access.Level) access.Principal {
	p := e.Principal(operator)
	p.Name, p.Level = operator, access.Lower(p.Level, ceiling)
	return p
}
