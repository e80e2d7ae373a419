package sessions

import (
	"context"
	"log/slog"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

// inbox indexes the pending approvals, from the sessions' summaries.
type inbox struct {
	mu        sync.Mutex
	bySession map[string][]string
	byID      map[string]pending
}

type pending struct{ id, session, repo string }

func (b *inbox) observe(c turn.Commit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range b.bySession[c.ID] {
		delete(b.byID, id)
	}
	delete(b.bySession, c.ID)
	for _, id := range c.Summary.Approvals {
		b.byID[id], b.bySession[c.ID] = pending{id, c.ID, c.Summary.Repo}, c.Summary.Approvals
	}
}

// find returns the pending approvals that match, from the first after a cursor, and how many match in all.
func (b *inbox) find(match func(pending) bool, after string, limit int) (page []pending, more bool, total int) {
	first := firsts[pending]{limit: limit, compare: func(a, b pending) int { return strings.Compare(a.id, b.id) }}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.byID {
		if match(p) {
			if total++; p.id > after {
				first.add(p)
			}
		}
	}
	page, more = first.result()
	return page, more, total
}

type approvalsInput struct {
	registry.OptionalRepo
	Session string `json:"session,omitzero" jsonschema:"pattern=^[A-Za-z0-9_-]+$,maxLength=64" jsonschema_description:"Only this session's."`
	Prefix  string `json:"prefix,omitzero" jsonschema:"maxLength=26" jsonschema_description:"Only those whose id starts with this."`
	Context bool   `json:"context,omitzero" jsonschema_description:"Also return sessions: for each session on the page, its title, its access and the agent's last words."`
	registry.Page
}

// Approvals is a page of pending approvals.
type Approvals struct {
	Approvals []session.PendingApproval `json:"approvals"`
	// Total counts those on every page.
	Total  int    `json:"total"`
	Cursor string `json:"cursor,omitzero"`
	// Sessions is there if it was asked for.
	Sessions map[string]Asker `json:"sessions,omitzero"`
}

// Asker is the session behind an approval.
type Asker struct {
	Title string `json:"title"`
	// Access is the level that it takes to answer.
	Access access.Level `json:"access"`
	// Cause is the build failure that the session is about.
	Cause string `json:"cause,omitzero"`
	// Text is what the agent last said in the turn that waits.
	Text string `json:"text"`
}

func (s *Service) approvals(ctx context.Context, c *registry.Call, in *approvalsInput) (Approvals, error) {
	prefix := strings.ToUpper(in.Prefix)
	page, more, total := s.inbox.find(func(p pending) bool {
		return (in.Repo == "" || in.Repo == p.repo) && (in.Session == "" || in.Session == p.session) && strings.HasPrefix(p.id, prefix) && c.Caller.Sees(p.repo)
	}, in.Cursor, in.Limit)
	out := Approvals{Total: total}
	if more {
		out.Cursor = page[len(page)-1].id
	}
	ids := make([]string, len(page))
	for i, p := range page {
		ids[i] = p.session
	}
	bySession, err := s.pendingOf(ctx, ids)
	if in.Context {
		out.Sessions = map[string]Asker{}
		for id, view := range bySession {
			out.Sessions[id] = Asker{view.Title, view.Access, view.Cause, view.Text}
		}
	}
	for _, p := range page {
		for _, a := range bySession[p.session].PendingApprovals { // it is absent if it was answered meanwhile
			if a.ID == p.id {
				out.Approvals = append(out.Approvals, a)
			}
		}
	}
	return out, err
}

// pendingOf reads some sessions, for their pending approvals.
func (s *Service) pendingOf(ctx context.Context, ids []string) (map[string]session.View, error) {
	var mu sync.Mutex
	found := map[string]session.View{}
	var loads errgroup.Group
	loads.SetLimit(8)
	for _, id := range ids {
		loads.Go(func() error {
			now, err := aggregate.View(ctx, s.store, id, func(st *turn.State) (session.View, error) { return st.View(), nil })
			if fault.HasCode(err, fault.CodeDamaged) { // one halted session must not hide the others' approvals
				slog.Error("a session's approvals are left out of a list", "error", err)
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			found[id] = now
			return err
		})
	}
	return found, loads.Wait()
}

type answerInput struct {
	ID       string         `json:"id" jsonschema:"required,pattern=^[A-Za-z0-9_-]+$,maxLength=64" jsonschema_description:"The approval's whole id."`
	Decision string         `json:"decision" jsonschema:"required,enum=approve,enum=deny" jsonschema_description:"Whether the call runs."`
	Reason   string         `json:"reason,omitzero" jsonschema:"maxLength=4096" jsonschema_description:"Why. The model is told the reason for a denial."`
	Input    jsontext.Value `json:"input,omitzero" jsonschema_description:"Arguments to run in place of the model's, whole."`
	Wait
}

func (in *answerInput) Canonicalise() error {
	if in.ID = strings.ToUpper(in.ID); in.Input != nil && in.Decision != string(session.Approve) {
		return fault.Invalid("input: edited arguments go with the decision approve")
	}
	return nil
}

// Answered is the result of approvals.answer.
type Answered struct {
	ID       string `json:"id"`
	Decision string `json:"decision"`
	Receipt
}

func (s *Service) answer(ctx context.Context, c *registry.Call, in *answerInput) (Answered, error) {
	id := s.sessionOf(in.ID)
	if id == "" {
		return Answered{}, fault.Missing("there is no approval %s", in.ID)
	}
	receipt, err := s.send(ctx, c, id, in.Wait, func(tx *turn.Tx) (event.Plan, error) {
		if err := tx.State.Steerable(c.Caller); err != nil {
			return event.Plan{}, err
		}
		answer := session.ApprovalAnswered{ID: in.ID, Decision: session.Decision(in.Decision), Reason: in.Reason}
		held, err := tx.State.Answerable(in.ID, tx.Now)
		if err != nil {
			return event.Plan{}, err
		}
		if in.Input != nil {
			answer.Input, answer.Basis, err = s.engine.Edit(ctx, &tx.State.State, held, in.Input)
		}
		// Whoever answers has been shown the warning, and expects the turn to go on.
		plan := held.Decide(answer)
		if tx.State.Hold.Work {
			plan.Events = append(tx.State.Release().Events, plan.Events...)
		}
		return plan, err
	})
	return Answered{in.ID, in.Decision, receipt}, err
}

func (s *Service) sessionOf(approval string) string {
	s.inbox.mu.Lock()
	p, ok := s.inbox.byID[approval]
	s.inbox.mu.Unlock()
	if ok {
		return p.session
	}
	minted := turn.MintedBy(approval)
	for id := range s.store.Heads {
		if minted(id) {
			return id
		}
	}
	return ""
}
