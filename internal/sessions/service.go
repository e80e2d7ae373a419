// Package sessions is the operations on sessions and their approvals.
package sessions

import (
	"cmp"
	"context"
	"slices"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
	"orchestrator/internal/wakes"
)

// Service serves the operations.
type Service struct {
	engine *turn.Engine
	store  *turn.Store
	waker  *wakes.Waker
	inbox  inbox
}

// New returns the service, before the engine's set is loaded.
func New(engine *turn.Engine, waker *wakes.Waker) *Service {
	s := &Service{engine: engine, store: engine.Store, waker: waker,
		inbox: inbox{bySession: map[string][]string{}, byID: map[string]pending{}}}
	s.store.Observe(s.inbox.observe)
	return s
}

// Ops returns the operations. None is a tool, so no model can reach them.
func (s *Service) Ops() []*registry.Op {
	const view = "The session: `{id, repo, title, operator, parent, access, wake, split, schedules, status, seq, text, pendingApprovals, lastFailure, suspension, usage}`"
	read := func(name, description, returns string) registry.Spec {
		return registry.Spec{Name: name, Description: description, Returns: returns, Level: access.Viewer, Hints: registry.Read}
	}
	write := func(name, description, returns string, hints registry.Hints) registry.Spec {
		return registry.Spec{Name: name, Description: description, Returns: returns, Level: access.Operator, Hints: hints}
	}
	waits := func(spec registry.Spec) registry.Spec {
		spec.Waits = true
		return spec
	}
	return []*registry.Op{
		registry.Define(write("sessions.create", "Starts a session on a repository, owned by the caller.", view, registry.Hints{}), s.create),
		registry.Define(write("sessions.post", "Stores a message, which starts a turn or joins the one in progress.",
			"`{session, seq, status, text, pendingApprovals, lastFailure}`", registry.Hints{}), s.post),
		registry.Define(waits(read("sessions.get", "Reads a session.", view)), s.get),
		registry.Define(read("sessions.list", "Lists sessions, newest first.", "`{sessions, cursor}`"), s.list),
		registry.Define(waits(read("sessions.events", "Reads a session's log after a cursor.", "`{events, cursor}`")), s.events),
		registry.Define(write("sessions.wake", "Replaces the globs of the events that wake a session, from now on.", view, registry.Hints{Idempotent: true}), s.wake),
		registry.Define(write("sessions.schedule", "Replaces the messages that are posted to a session at set times.", view, registry.Hints{Idempotent: true}), s.schedule),
		registry.Define(read("sessions.request", "Rebuilds, byte for byte, the model request that produced a step.", "`{body}`, a string"), s.request),
		registry.Define(write("sessions.fork", "Starts an idle session, owned by the caller, with another's history up to an event.", view, registry.Hints{}), s.fork),
		registry.Define(write("sessions.cancel", "Stops a session's turn and closes its approvals.", view, registry.Hints{Destructive: true}), s.cancel),
		registry.Define(write("sessions.resume", "Continues a session after a budget stop, a failure or a restore.", view, registry.Hints{}), s.resume),
		registry.Define(write("sessions.archive", "Cancels any turn and makes a session read-only.", view, registry.Hints{Destructive: true, Idempotent: true}), s.archive),
		registry.Define(read("approvals.list", "Lists the calls that wait for a person, oldest first.", "`{approvals, total, cursor}`"), s.approvals),
		registry.Define(read("approvals.get", "Reads one approval, and how it ended if it has.",
			"The approval as `approvals.list` gives it, with `asker`; once it is decided also `answer`: `{decision, by, at, reason, input, ran, failure}`"), s.approval),
		registry.Define(write("approvals.answer", "Approves or denies one held call. The first answer wins.",
			"`{id, decision, session, seq, status, text, pendingApprovals, lastFailure}`", registry.Hints{Destructive: true}), s.answer),
	}
}

// Target is embedded in the input of an operation on one session.
type Target struct {
	Session string `json:"session" jsonschema:"required,pattern=^[A-Za-z0-9_-]+$,maxLength=64" jsonschema_description:"The session's id."`
}

// Wait is embedded in the input of an operation that can hold its reply.
type Wait struct {
	WaitSeconds int `json:"waitSeconds,omitzero" jsonschema:"minimum=0,maximum=300" jsonschema_description:"Hold the reply for up to this long, until the session is no longer running."`
}

func (w Wait) duration() time.Duration { return time.Duration(w.WaitSeconds) * time.Second }

// settled returns the session as it was when it first stopped running, from event
// seq on (0 for now); or as it is when the wait is over. So a caller gets the end
// of its own turn, even if later turns have run since.
func (s *Service) settled(ctx context.Context, c *registry.Call, id string, seq int64, wait Wait) (view session.View, err error) {
	c.Committed()
	var rest int64
	var found bool
	read := func(st *turn.State) (session.View, error) { return st.View(), st.Readable(c.Caller) }
	waitErr := s.store.Await(ctx, id, wait.duration(), func(st *turn.State, last int64) bool {
		seq = cmp.Or(seq, last)
		if rest, found = st.RestAfter(seq); found || st.Readable(c.Caller) != nil {
			view, err = read(st)
		}
		return found || err != nil
	})
	switch {
	case err != nil || waitErr != nil || found && rest == view.Seq:
		return view, cmp.Or(err, waitErr)
	case found:
		return aggregate.ViewAt(ctx, s.store, id, rest, read)
	}
	return aggregate.View(ctx, s.store, id, read)
}

// Standing is what the config says of a standing session.
type Standing struct {
	Globs     []string
	Split     bool
	Schedules []session.Schedule
}

// Stand makes sure of a session that belongs to the daemon, and returns its id:
// an archived one is succeeded by NAME-2, NAME-3 and so on. Globs and schedules that an operator
// has set since are kept until the config's change.
func (s *Service) Stand(ctx context.Context, name, repo string, want Standing) (string, error) {
	since, err := s.waker.CatchUp(ctx)
	if err != nil {
		return "", err
	}
	id := s.standingID(name, repo)
	_, err = turn.Run(ctx, s.engine, turn.Command[aggregate.None]{
		Session: id, Intent: aggregate.Intent{Actor: event.Daemon},
		Decide: func(tx *turn.Tx) (event.Plan, error) {
			var plan event.Plan
			st := tx.State
			switch {
			case !st.Exists():
				plan.Events = append(plan.Events, &session.Created{Repo: repo, Title: "On call", Operator: access.Service, Access: access.Operator, Split: want.Split})
			case st.Repo != repo:
				return event.Plan{}, fault.Conflicts("session %s is already on %s; give %s another session name, or use another data directory", id, st.Repo, repo)
			case st.Operator != access.Service:
				return event.Plan{}, fault.Conflicts("session %s belongs to %s; give %s another session name", id, st.Operator, repo)
			case st.Split != want.Split:
				plan.Events = append(plan.Events, &session.SplitSet{Split: want.Split})
			}
			if !slices.Equal(st.StandingGlobs, want.Globs) {
				plan.Events = append(plan.Events, &session.WakeSet{Globs: want.Globs, Since: since})
			}
			if !slices.Equal(st.StandingSchedules, want.Schedules) {
				plan.Events = append(plan.Events, &session.SchedulesSet{Schedules: want.Schedules})
			}
			return plan, nil
		},
		Result: func(*turn.State) aggregate.None { return aggregate.None{} },
	})
	return id, err
}

// Of returns the live sessions of an operator.
func (s *Service) Of(operator string) (ids []string) {
	for id, h := range s.store.Heads {
		if h.Summary.Operator == operator && h.Summary.Status != session.StatusArchived {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
