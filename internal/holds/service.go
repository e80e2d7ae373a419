package holds

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
	"orchestrator/internal/wakes"
)

const (
	id = "store"
	// sessionsShown bounds the ids in a Status.
	sessionsShown    = 100
	parallelSessions = 32
)

// Service owns the record of restores.
type Service struct {
	engine *turn.Engine
	store  *aggregate.Store[*state, state]
}

// New adds the record to a set that has not been loaded yet.
func New(set *aggregate.Set, engine *turn.Engine) *Service {
	s := &Service{engine, aggregate.New[*state, state](set, aggregate.Kind[*state]{
		Name: "restore", Catalog: Catalog, Indexed: true, New: func(string) *state { return new(state) },
	})}
	engine.HoldFor = func(wake *session.WakeQueued) *session.Held {
		if through := s.Through(Wakes); through > 0 && wake.Position <= through {
			return &session.Held{BackupAt: s.now().BackupAt}
		}
		return nil
	}
	return s
}

func (s *Service) now() state {
	head, _ := s.store.Head(id)
	return head.Summary
}

// Through is the backup's last position while a part is held, and otherwise 0.
func (s *Service) Through(part Part) uint64 {
	if now := s.now(); slices.Contains(now.Held, part) {
		return now.Position
	}
	return 0
}

// Observe calls f, which must not block, after each release. Call it before the set is loaded.
func (s *Service) Observe(f func()) { s.store.Observe(func(aggregate.Commit[state]) { f() }) }

// Place holds every part, and each session that has work or a timer that has come due. No engine is running.
func (s *Service) Place(ctx context.Context, backupAt time.Time, position uint64) error {
	err := s.store.Update(ctx, id, func(tx *aggregate.Tx[*state]) error {
		tx.Emit(event.Daemon, &Restored{backupAt, position, Parts})
		return nil
	})
	if err != nil {
		return err
	}
	now := time.Now().UnixMilli()
	return each(s.sessions(func(m *session.Summary) bool {
		return m.Status == session.Running || m.Status == session.Suspended || m.Due != 0 && m.Due <= now
	}), func(id string) error {
		return s.engine.Store.Update(ctx, id, func(tx *turn.Tx) error {
			tx.Emit(event.Daemon, &session.Held{BackupAt: backupAt})
			return nil
		})
	})
}

func (s *Service) sessions(match func(*session.Summary) bool) (ids []string) {
	for id, h := range s.engine.Store.Heads {
		if match(&h.Summary) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func each(sessions []string, f func(id string) error) error {
	var all errgroup.Group
	all.SetLimit(parallelSessions)
	for _, id := range sessions {
		all.Go(func() error { return wakes.UnlessHalted(f(id)) })
	}
	return all.Wait()
}

// After makes a job wait while a part is held. Call it before the set is loaded.
func (s *Service) After(part Part, job func(context.Context)) func(context.Context) {
	changed := make(chan struct{}, 1)
	s.Observe(func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	return func(ctx context.Context) {
		for slices.Contains(s.now().Held, part) {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
		job(ctx)
	}
}

// Status is what waits for an operator.
type Status struct {
	// BackupAt is when the backup was taken, if the store came from one.
	BackupAt time.Time `json:"backupAt,omitzero"`
	Parts    []Part    `json:"parts"`
	// Sessions are the first of Total.
	Sessions []string `json:"sessions"`
	Total    int      `json:"total"`
}

// Waiting reports whether anything does.
func (s Status) Waiting() bool { return len(s.Parts) > 0 || s.Total > 0 }

// Status has the sessions that the caller sees.
func (s *Service) Status(caller access.Principal) Status {
	now := s.now()
	if now.BackupAt.IsZero() {
		return Status{}
	}
	ids := s.sessions(func(m *session.Summary) bool { return m.Held && caller.Sees(m.Repo) })
	return Status{now.BackupAt, now.Held, ids[:min(len(ids), sessionsShown)], len(ids)}
}

// Ops returns the holds.* operations.
func (s *Service) Ops() []*registry.Op {
	return []*registry.Op{
		registry.Define(registry.Spec{
			Name: "holds.list", Description: "Says what waits for an operator since the store was restored from a backup.",
			Returns: "`{backupAt, parts, sessions, total}`, with the first 100 sessions", Level: access.Viewer, Hints: registry.Read,
		}, func(_ context.Context, c *registry.Call, _ *struct{}) (Status, error) { return s.Status(c.Caller), nil }),
		registry.Define(registry.Spec{
			Name: "holds.release", Description: "Lets work that a restore holds go on. `sessions.resume` does so for one session.",
			Returns: "`{parts, sessions}`: the parts that it released, and how many sessions", Level: access.Admin, Hints: registry.Hints{Idempotent: true},
		}, s.release),
	}
}

type releaseInput struct {
	Part string `json:"part" jsonschema:"required,enum=all,enum=wakes,enum=builds,enum=harvest,enum=github,enum=notifications" jsonschema_description:"One part, or all of them and every session."`
}

// Result is the result of holds.release.
type Result struct {
	Parts    []Part `json:"parts"`
	Sessions int    `json:"sessions"`
}

func (s *Service) release(ctx context.Context, c *registry.Call, in *releaseInput) (Result, error) {
	if len(c.Caller.Repos) > 0 {
		return Result{}, fault.Forbidden("a hold covers every repository, and %s does not; resume its sessions one by one", c.Caller.Name)
	}
	all := in.Part == "all"
	held := func() []string { return s.sessions(func(m *session.Summary) bool { return all && m.Held }) }
	out, err := aggregate.Write(ctx, s.store, id, c.Intent, func(tx *aggregate.Tx[*state]) (Result, error) {
		out := Result{slices.DeleteFunc(slices.Clone(tx.State.Held), func(p Part) bool { return !all && p != Part(in.Part) }), len(held())}
		plan := event.Plan{Proposal: event.Proposal{Preview: event.Preview{Summary: fmt.Sprintf("Let the parts %v and %d sessions go on.", out.Parts, out.Sessions)}}}
		if len(out.Parts) > 0 {
			plan.Events = []event.Payload{&Released{out.Parts}}
		}
		return out, tx.Do(plan)
	})
	if err != nil || c.DryRun {
		return out, err
	}
	return out, each(held(), func(id string) error {
		_, err := turn.Run(context.WithoutCancel(ctx), s.engine, turn.Command[aggregate.None]{
			Session: id, Intent: aggregate.Intent{Actor: c.Intent.Actor},
			Decide: func(tx *turn.Tx) (event.Plan, error) { return tx.State.Release(), nil },
			Result: func(*turn.State) aggregate.None { return aggregate.None{} },
		})
		return err
	})
}
