package lookup

import (
	"context"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/model"
	"orchestrator/internal/repourl"
	"orchestrator/internal/session"
)

// Asked accounts for one step. It has none of its words, since it outlives a purge of the session.
type Asked struct {
	Repo      string     `json:"repo,omitzero"`
	Tool      string     `json:"tool"`
	Session   string     `json:"session,omitzero"`
	Usage     chat.Usage `json:"usage"`
	Truncated bool       `json:"truncated,omitzero"`
	session.Charge
}

// EventType implements event.Payload.
func (*Asked) EventType() string { return "lookup.asked" }

// Catalog lists the events of a repository's lookups.
var Catalog = event.Closed(event.Define[Asked]("A lookup called a model.", event.System))

// summary is also the whole state.
type summary struct {
	Repo  string        `json:"repo,omitzero"`
	Spend session.Spend `json:"spend"`
}

func (s *summary) Apply(e event.Event) {
	if p, ok := e.Payload.(*Asked); ok {
		s.Repo = p.Repo
		s.Spend.Add(session.SpendOf(p.Usage, e.TS))
	}
}

func (s *summary) Summary() summary { return *s }
func (s *summary) Size() int        { return 256 }

var kind = aggregate.Kind[*summary]{Name: "lookup", Catalog: Catalog, Indexed: true, New: func(string) *summary { return new(summary) },
	Checkpoints: aggregate.Checkpoints{Version: 1, After: func(e event.Event) bool { return e.Seq%1024 == 0 }}}

func (s *Service) charge(c aggregate.Commit[summary]) {
	for _, e := range c.Events {
		if p, ok := e.Payload.(*Asked); ok {
			s.Budget.Spend(session.SpendOf(p.Usage, e.TS))
		}
	}
}

// Load counts what was spent today before the daemon started.
func (s *Service) Load(context.Context) error {
	var spent session.Spend
	for _, h := range s.store.Heads {
		spent.Add(h.Summary.Spend)
	}
	s.Budget.Spend(spent)
	return nil
}

// account stores a step even if the lookup has been stopped since: its tokens are spent.
func (r *run) account(ctx context.Context, a model.Answer) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	asked := &Asked{Repo: r.repo, Tool: r.Name, Session: r.session, Usage: a.Usage, Truncated: a.Truncated,
		Charge: session.Charge{Model: a.Last.Model, Failure: a.Last.Failure, Attempts: a.Earlier}}
	return r.store.Update(ctx, repourl.Key(r.repo), func(tx *aggregate.Tx[*summary]) error {
		tx.Emit(event.Daemon, asked)
		return nil
	})
}
