package failures

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/checkout"
	"orchestrator/internal/event"
	"orchestrator/internal/fingerprint"
	"orchestrator/internal/repourl"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
	"orchestrator/internal/tickets"
	"orchestrator/internal/turn"
	"orchestrator/internal/wakes"
)

// Config is what a Service works with.
type Config struct {
	Engine  *turn.Engine
	Builds  *builds.Service
	Tickets *tickets.Service
	Sources *checkout.Sources
	// Retire, if set, removes what an archived child leaves behind. It is called again after each start.
	Retire func(session string) error
}

// Service serves the failures of every repository.
type Service struct {
	Config
	store    *aggregate.Store[*ledger, summary]
	children *children
	// writing is held from a look at the ledgers until the commits that rest on it.
	// No other aggregate is read under a ledger's lock, since tickets read ledgers under theirs.
	writing sync.Mutex
	// defaults, by repository, is guarded by writing.
	defaults map[string]defaultBranch
}

// New adds the failures to a set that has not been loaded yet.
func New(set *aggregate.Set, c Config) *Service {
	s := &Service{Config: c, children: newChildren(), defaults: map[string]defaultBranch{}, store: aggregate.New[*ledger, summary](set, aggregate.Kind[*ledger]{
		Name: "failures", Catalog: Catalog, New: newLedger, Indexed: true, Resident: true, CacheBytes: 64 << 20, Checkpoints: checkpoints,
	})}
	c.Engine.Store.Observe(s.children.observe)
	return s
}

func failed(e event.Event) bool {
	return e.Type == builds.TypePhaseFailed || e.Type == builds.TypeSetupFailed
}

// Wants implements wakes.Screen.
func (s *Service) Wants(e event.Event) bool { return failed(e) || builds.Passed(e) }

// Take implements wakes.Screen.
func (s *Service) Take(ctx context.Context, notices []*wakes.Notice) error {
	byRepo := map[string][]*wakes.Notice{}
	for _, n := range notices {
		if n.Build != "" && (s.Wants(n.Event) || n.Event.Type == builds.TypeEscalation) {
			byRepo[n.Repo] = append(byRepo[n.Repo], n)
		}
	}
	for repo, notices := range byRepo {
		if err := wakes.UnlessHalted(s.take(ctx, repo, notices)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) take(ctx context.Context, repo string, notices []*wakes.Notice) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	key := repourl.Key(repo)
	done, err := aggregate.View(ctx, s.store, key, func(l *ledger) (uint64, error) { return l.Position, nil })
	if err != nil {
		return err
	}
	var reports []report
	var causes []string
	for _, n := range notices {
		if n.Position <= done {
			continue
		}
		r, err := s.examine(ctx, n)
		if err == nil {
			reports = append(reports, r)
		} else if err := wakes.UnlessHalted(err); err != nil {
			return err
		}
		if r.failure != nil {
			causes = append(causes, r.failure.Cause)
		}
	}
	err = s.store.Update(ctx, key, func(tx *aggregate.Tx[*ledger]) error {
		for _, r := range reports {
			tx.Emit(event.Daemon, tx.State.decide(r)...)
		}
		if notices[0].Position <= done { // a crash may have come before the tickets' commit
			causes = tx.State.newestFirst()
		}
		return nil
	})
	if err == nil {
		err = s.divert(ctx, key, notices)
	}
	if err == nil {
		err = s.dispatch(ctx, key)
	}
	if head, _ := s.store.Head(key); head.Summary.Waiting > 0 {
		signal(s.children.queued) // for the timer of those that a budget holds
	}
	if err != nil || len(causes) == 0 {
		return err
	}
	return s.Tickets.Recur(ctx, repo, causes)
}

// divert keeps from the sessions that split what is their children's business.
func (s *Service) divert(ctx context.Context, key string, notices []*wakes.Notice) error {
	_, err := aggregate.View(ctx, s.store, key, func(l *ledger) (none aggregate.None, _ error) {
		for _, n := range notices {
			n.Sessions = slices.DeleteFunc(n.Sessions, func(id string) bool {
				return failed(n.Event) && s.summary(id).Split || l.Diverted.Values[wakeKey(id, n.Wake)]
			})
		}
		return none, nil
	})
	return err
}

func (s *Service) summary(id string) session.Summary {
	head, _ := s.Engine.Store.Head(id)
	return head.Summary
}

func (s *Service) alive(id string) bool {
	status := s.summary(id).Status
	return status != "" && status != session.StatusArchived
}

func (s *Service) examine(ctx context.Context, n *wakes.Notice) (r report, err error) {
	r = report{build: n.Build, position: n.Position, wake: n.Wake, passed: builds.Passed(n.Event)}
	if r.scene, err = s.Builds.SceneAt(ctx, n.Repo, n.Build, n.Event); err != nil || r.passed {
		return r, err
	}
	for _, id := range n.Sessions {
		if !s.summary(id).Split {
			continue
		}
		due, err := aggregate.View(ctx, s.Engine.Store, id, func(st *turn.State) ([]event.Payload, error) {
			return st.Wake([]*session.WakeQueued{n.Wake}), nil
		})
		if err := wakes.UnlessHalted(err); err != nil {
			return r, err
		}
		if len(due) > 0 {
			r.parents = append(r.parents, id)
		}
	}
	if !failed(n.Event) {
		r.live = s.children.live()
		return r, nil
	}
	if r.failure, err = s.diagnose(ctx, n, r.scene); err != nil {
		return r, err
	}
	if r.ticket, err = s.Tickets.StandingOf(ctx, n.Repo, r.failure.Cause); wakes.UnlessHalted(err) != nil {
		return r, err
	}
	if r.ticket.Open {
		return r, nil
	}
	r.gaveUp, err = s.gaveUp(ctx, n.Repo, r.failure.Cause)
	return r, err
}

func (s *Service) diagnose(ctx context.Context, n *wakes.Notice, scene builds.Scene) (*Recorded, error) {
	evidence, err := s.Builds.Evidence(ctx, n.Repo, n.Build, scene.Phase, n.Event)
	if err != nil {
		return nil, err
	}
	found := fingerprint.Of(evidence)
	return &Recorded{Cause: tidy(found.Key), Source: found.Source, Tests: slices.Clone(found.Tests[:min(len(found.Tests), keptOccurrences)]),
		Seen:    tickets.Sighting{Build: n.Build, Phase: scene.Phase, Commit: scene.Commit, Branch: scene.Branch, At: n.Event.TS},
		Default: s.isDefault(ctx, n.Repo, scene),
		Setup:   n.Event.Type == builds.TypeSetupFailed, Command: scene.Command, Position: n.Position, Seq: n.Event.Seq}, nil
}

// tidy spells a cause as tickets do.
func tidy(cause string) string { return text.Line(cause, 512) }

// gaveUp returns the children of a cause whose last turn failed, and will not be retried.
func (s *Service) gaveUp(ctx context.Context, repo, key string) (ids []string, _ error) {
	all, err := aggregate.View(ctx, s.store, repourl.Key(repo), func(l *ledger) (all []string, _ error) {
		for _, k := range cmp.Or(l.Causes[key], &cause{}).Children {
			all = append(all, k.Session)
		}
		return all, nil
	})
	for _, id := range all {
		if status := s.summary(id).Status; status != session.Idle && status != session.StatusArchived {
			continue
		}
		last, err := aggregate.View(ctx, s.Engine.Store, id, func(st *turn.State) (*session.TurnFailed, error) { return st.LastFailure, nil })
		if err := wakes.UnlessHalted(err); err != nil {
			return nil, err
		}
		if last != nil && last.RetryAt.IsZero() {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Tally implements tickets.Failures.
func (s *Service) Tally(ctx context.Context, repo, key string) (tickets.Tally, error) {
	t, err := aggregate.View(ctx, s.store, repourl.Key(repo), func(l *ledger) (tickets.Tally, error) {
		c := cmp.Or(l.Causes[key], &cause{})
		return tickets.Tally{After: c.After, Last: c.After + c.Count, Recent: c.Recent}, nil
	})
	return t, wakes.UnlessHalted(err)
}

// CauseOf implements tickets.Failures.
func (s *Service) CauseOf(id string) string { return s.summary(id).Cause }

// Own says whether a session is a child, and which commit failed.
func (s *Service) Own(id string) (commit string, own bool) {
	m := s.summary(id)
	return m.Commit, m.Parent != ""
}
