package sessions

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"orchestrator/internal/access"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

func view(st *turn.State) session.View { return st.View() }

type createInput struct {
	registry.Repo
	ID     string   `json:"id,omitzero" jsonschema:"pattern=^[A-Za-z0-9_-]+$,maxLength=64" jsonschema_description:"The session's id; by default a ULID."`
	Title  string   `json:"title,omitzero" jsonschema:"maxLength=200" jsonschema_description:"A name for people."`
	Wake   []string `json:"wake,omitzero" jsonschema:"maxItems=100" jsonschema_description:"Globs of the event types that wake it: * matches any run of characters, and ? one."`
	Access string   `json:"access,omitzero" jsonschema:"enum=viewer,enum=operator,enum=admin,default=operator" jsonschema_description:"The most that its calls may do."`
	Split  bool     `json:"split,omitzero" jsonschema_description:"Hand each cause of failure that would wake it to a child session."`
}

func (in *createInput) Canonicalise() error { return checkGlobs("wake", in.Wake) }

func checkGlobs(field string, globs []string) error {
	const longest = 128
	for i, g := range globs {
		if g == "" || len(g) > longest || strings.ContainsFunc(g, unicode.IsSpace) {
			return fault.Invalid("%s.%d: a glob is 1 to %d bytes with no spaces, such as phase.*", field, i, longest)
		}
	}
	return nil
}

func (s *Service) create(ctx context.Context, c *registry.Call, in *createInput) (session.View, error) {
	level := access.Level(in.Access)
	if err := c.Caller.Require(level, "a session at level "+in.Access); err != nil {
		return session.View{}, err
	}
	return turn.Run(ctx, s.engine, turn.Command[session.View]{
		Session: cmp.Or(in.ID, c.NewID()), Intent: c.Intent, Result: view,
		Decide: func(tx *turn.Tx) (event.Plan, error) {
			return tx.State.Create(session.Created{Repo: in.Repo.Repo, Title: in.Title, Operator: c.Caller.Name, Access: level, Split: in.Split}, in.Wake, s.waker.Latest())
		},
	})
}

type postInput struct {
	Target
	Text string `json:"text" jsonschema:"required" jsonschema_description:"The message, up to 256 KiB."`
	registry.OptionalRepo
	Wait
}

// Receipt is the result of a write that can set a turn going.
type Receipt struct {
	Session string `json:"session"`
	// Seq is that of the event that the call stored.
	Seq int64 `json:"seq"`
	session.Progress
}

func (s *Service) post(ctx context.Context, c *registry.Call, in *postInput) (Receipt, error) {
	return s.send(ctx, c, in.Session, in.Wait, func(tx *turn.Tx) (event.Plan, error) {
		plan, err := tx.State.Post(c.Caller, in.Repo, in.Text)
		return plan, cmp.Or(err, s.engine.Admit(in.Session))
	})
}

// send commits a plan, and waits for the turn that it sets going.
func (s *Service) send(ctx context.Context, c *registry.Call, id string, wait Wait, decide func(*turn.Tx) (event.Plan, error)) (Receipt, error) {
	var seq int64
	receipt, err := turn.Run(ctx, s.engine, turn.Command[Receipt]{
		Session: id, Intent: c.Intent,
		Decide: func(tx *turn.Tx) (event.Plan, error) {
			plan, err := decide(tx)
			seq = tx.Seq() + int64(len(plan.Events))
			return plan, err
		},
		Result: func(st *turn.State) Receipt { return Receipt{id, seq, st.Progress()} },
	})
	if err != nil || wait.WaitSeconds == 0 {
		return receipt, err
	}
	now, err := s.settled(ctx, c, id, receipt.Seq, wait)
	receipt.Progress = now.Progress
	return receipt, err
}

type wakeInput struct {
	Target
	Globs []string `json:"globs" jsonschema:"required,maxItems=100" jsonschema_description:"Globs of event types: * matches any run of characters, and ? one. An empty list wakes on nothing."`
}

func (in *wakeInput) Canonicalise() error { return checkGlobs("globs", in.Globs) }

func (s *Service) wake(ctx context.Context, c *registry.Call, in *wakeInput) (session.View, error) {
	// Earlier events are delivered by the globs that were in force for them.
	since, err := s.waker.CatchUp(ctx)
	if err != nil {
		return session.View{}, err
	}
	return turn.Run(ctx, s.engine, turn.Command[session.View]{
		Session: in.Session, Intent: c.Intent, Result: view,
		Decide: func(tx *turn.Tx) (event.Plan, error) {
			return tx.State.SetGlobs(in.Globs, since), tx.State.Writable(c.Caller)
		},
	})
}

type scheduleInput struct {
	Target
	Schedules []session.Schedule `json:"schedules" jsonschema:"required,maxItems=20" jsonschema_description:"Each is {name, cron, timeZone, text}. An empty list removes them all."`
	PostNow   string             `json:"postNow,omitzero" jsonschema:"maxLength=64" jsonschema_description:"The name of one of them to post at once as well, to try it."`
}

func (in *scheduleInput) Canonicalise() error {
	if i, err := session.CheckSchedules(in.Schedules, time.Now()); err != nil {
		return fault.Invalid("schedules.%d: %v", i, err)
	}
	return nil
}

func (s *Service) schedule(ctx context.Context, c *registry.Call, in *scheduleInput) (session.View, error) {
	return s.steer(ctx, c, &waitInput{Target: in.Target}, false, func(st *turn.State, _ session.World) (event.Plan, error) {
		plan, err := st.SetSchedules(in.Schedules), st.Writable(c.Caller)
		if err != nil || in.PostNow == "" {
			return plan, err
		}
		i := slices.IndexFunc(in.Schedules, func(each session.Schedule) bool { return each.Name == in.PostNow })
		if i < 0 {
			return plan, fault.Invalid("postNow: none of the schedules has that name")
		}
		if _, err := st.Post(c.Caller, "", in.Schedules[i].Text); err != nil { // the limits of any message
			return plan, err
		}
		plan.Events = append(plan.Events, &session.MessagePosted{Text: in.Schedules[i].Text, Schedule: in.PostNow})
		return plan, s.engine.Admit(in.Session)
	})
}

type waitInput struct {
	Target
	Wait
}

func (s *Service) cancel(ctx context.Context, c *registry.Call, in *waitInput) (session.View, error) {
	return s.steer(ctx, c, in, true, func(st *turn.State, w session.World) (event.Plan, error) {
		return st.Cancel(w), st.Writable(c.Caller)
	})
}

func (s *Service) archive(ctx context.Context, c *registry.Call, in *waitInput) (session.View, error) {
	return s.steer(ctx, c, in, true, func(st *turn.State, w session.World) (event.Plan, error) {
		return st.Archive(w), st.Steerable(c.Caller)
	})
}

func (s *Service) resume(ctx context.Context, c *registry.Call, in *waitInput) (session.View, error) {
	return s.steer(ctx, c, in, false, func(st *turn.State, w session.World) (event.Plan, error) {
		plan, err := st.Resume(w)
		return plan, cmp.Or(st.Writable(c.Caller), err)
	})
}

func (s *Service) steer(ctx context.Context, c *registry.Call, in *waitInput, interrupts bool, decide func(*turn.State, session.World) (event.Plan, error)) (session.View, error) {
	after, err := turn.Run(ctx, s.engine, turn.Command[session.View]{
		Session: in.Session, Intent: c.Intent, Result: view, Interrupts: interrupts,
		Decide: func(tx *turn.Tx) (event.Plan, error) { return decide(tx.State, s.engine.World(ctx, tx)) },
	})
	if err != nil || in.WaitSeconds == 0 {
		return after, err
	}
	return s.settled(ctx, c, in.Session, after.Seq, in.Wait)
}
