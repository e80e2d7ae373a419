package tickets

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
)

// Service serves the tickets of every repository.
type Service struct {
	// Exclusive, if set before the first call, extends a linked repository's turn to the other daemons.
	Exclusive func(ctx context.Context, name string) (release func(), _ error)
	// BuildOf, if set before the first call, finds the build that last claimed
	// a ticket, or returns nil. It runs under the tickets' lock, so it must not block.
	BuildOf func(repo, slug string) *Build
	// Failures, if set before the first call, makes build failures occurrences of their cause's ticket.
	Failures Failures

	store  *aggregate.Store[*board, aggregate.None]
	states States
	// mirrors has the boards of the repositories in links.
	mirrors *aggregate.Store[*board, aggregate.None]
	links   map[string]*link
}

// New adds the tickets to a set that has not been loaded yet. The states must
// pass Validate, as the zero States does.
func New(set *aggregate.Set, states States) *Service {
	return &Service{states: states, store: aggregate.New[*board, aggregate.None](set, aggregate.Kind[*board]{
		Name: "tickets", Catalog: Catalog, New: newBoard, Indexed: true, Resident: true, CacheBytes: 64 << 20,
	}), links: map[string]*link{}, mirrors: aggregate.New[*board, aggregate.None](set, aggregate.Kind[*board]{
		Name: "issues", Catalog: MirrorCatalog, New: newMirror, Indexed: true, Resident: true, CacheBytes: 64 << 20,
	})}
}

// Ops returns the tickets.* operations.
func (s *Service) Ops() []*registry.Op {
	const returns = "`{ticket, blockers, build}`"
	write := func(name, description string, hints registry.Hints, discriminator string, effects ...string) registry.Spec {
		return registry.Spec{Name: name, Description: description, Returns: returns, Level: access.Operator, Tool: true,
			Hints: hints, Discriminator: discriminator, Effects: effects}
	}
	replaces := registry.Hints{Destructive: true, Idempotent: true}
	create := write(toolCreate, "Files a ticket, or adds an occurrence to the open ticket that has the same cause.", registry.Hints{}, "state", toolMove)
	create.Returns += ", and `filed`, which is false for an occurrence"
	return []*registry.Op{
		registry.Define(registry.Spec{
			Name: "tickets.list", Description: "Lists the tickets in one state, newest first.",
			Returns: "`{states, tickets, triageState, readyState, cursor}`", Level: access.Viewer, Hints: registry.Read, Tool: true,
		}, s.list),
		registry.Define(registry.Spec{
			Name: "tickets.get", Description: "Shows a ticket with its occurrences, blockers and build.",
			Returns: returns, Level: access.Viewer, Hints: registry.Read, Tool: true,
		}, s.get),
		registry.Define(create, s.create),
		registry.Define(write("tickets.update", "Replaces a ticket's title, body or labels. It never changes the state.", replaces, "", toolMove), s.update),
		registry.Define(write(toolMove, "Moves a ticket to another state.", replaces, "state"), s.move),
		registry.Define(write("tickets.block", "Makes a ticket wait until other tickets are done.", registry.Hints{Idempotent: true}, ""), s.block),
		registry.Define(write("tickets.unblock", "Stops a ticket from waiting for other tickets.", replaces, "", toolMove), s.unblock),
	}
}

// ListResult is the result of tickets.list.
type ListResult struct {
	Cursor      string   `json:"cursor,omitzero"`
	States      []string `json:"states"`
	TriageState string   `json:"triageState"`
	ReadyState  string   `json:"readyState"`
	Tickets     []Ticket `json:"tickets"`
}

// listedBody is how much of each body a model gets in a list.
const listedBody = 512

func (s *Service) list(ctx context.Context, call *registry.Call, in *ListInput) (out ListResult, err error) {
	var role Role
	if !strings.EqualFold(in.State, anyState) {
		if role, err = s.states.role(in.State); err != nil {
			return out, err
		}
	}
	if err := s.refresh(ctx, in.Repo.Repo); err != nil {
		return out, err
	}
	found, err := aggregate.View(ctx, s.storeOf(in.Repo.Repo), repourl.Key(in.Repo.Repo), func(b *board) ([]Ticket, error) {
		before := Number(math.MaxInt32)
		if in.Cursor != "" {
			last, _ := b.find(in.Cursor)
			if last == nil {
				return nil, fault.Invalid("cursor: %.40q is not from a page of this repository's tickets; leave it out to start again", in.Cursor)
			}
			before = last.number
		}
		return desk{b, s.states}.list(before, in.Limit+1, role, in.Labels), nil
	})
	for i := range found {
		if t := &found[i]; call.ByAgent() && len(t.Body) > listedBody {
			t.Body = text.Cut(t.Body, listedBody) + "… (cut; get the ticket to read all of it)"
		}
	}
	page, more := registry.Fit(call, found, in.Limit)
	out = ListResult{States: s.states.Names(), TriageState: s.states.Name(Triage), ReadyState: s.states.Name(Ready), Tickets: page}
	if more {
		out.Cursor = page[len(page)-1].ID
	}
	return out, err
}

func (s *Service) get(ctx context.Context, _ *registry.Call, in *Ref) (Result, error) {
	if err := s.refresh(ctx, in.Repo.Repo, in.ID); err != nil {
		return Result{}, err
	}
	return aggregate.View(ctx, s.storeOf(in.Repo.Repo), repourl.Key(in.Repo.Repo), func(b *board) (Result, error) {
		t, err := b.find(in.ID)
		if err != nil {
			return Result{}, err
		}
		return s.result(in.Repo.Repo, b, t), nil
	})
}

func (s *Service) result(repo string, b *board, t *ticket) Result {
	out := desk{b, s.states}.result(t)
	if s.BuildOf != nil && t.build != "" {
		out.Build = s.BuildOf(repo, t.build)
	}
	return out
}

func (s *Service) create(ctx context.Context, call *registry.Call, in *CreateInput) (Result, error) {
	role, err := s.states.role(in.State)
	if err != nil {
		return Result{}, err
	}
	var own string
	if s.Failures != nil && call.ByAgent() {
		own = s.Failures.CauseOf(call.Intent.Actor.Via)
	}
	return s.write(ctx, call, request{repo: in.Repo.Repo, input: in, ids: in.BlockedBy, labels: in.Labels, cause: cmp.Or(own, in.Cause)}, func(d desk) (decision, error) {
		c := Created{Title: in.Title, Body: in.Body, Labels: in.Labels, State: role, Cause: cmp.Or(own, in.Cause)}
		tally, err := s.tally(ctx, in.Repo.Repo, c.Cause)
		if err != nil {
			return decision{}, err
		}
		if open := d.byCause[c.Cause]; len(open) > 0 && tally.Last > 0 && call.ByAgent() {
			return d.known(d.at(open[0])), nil
		}
		if from := d.uncounted(c.Cause, tally); from < tally.Last {
			c.Failure = from + 1
		}
		return d.create(c, in.BlockedBy)
	})
}

func (s *Service) update(ctx context.Context, call *registry.Call, in *UpdateInput) (Result, error) {
	return s.edit(ctx, call, in.ID, request{repo: in.Repo.Repo, input: in, labels: in.Labels}, func(d desk, t *ticket) (decision, error) {
		return d.update(t, Updated{Title: in.Title, Body: in.Body, Labels: in.Labels}), nil
	})
}

func (s *Service) move(ctx context.Context, call *registry.Call, in *MoveInput) (Result, error) {
	role, err := s.states.role(in.State)
	if err != nil {
		return Result{}, err
	}
	return s.edit(ctx, call, in.ID, request{repo: in.Repo.Repo, input: in}, func(d desk, t *ticket) (decision, error) { return d.move(t, role), nil })
}

func (s *Service) block(ctx context.Context, call *registry.Call, in *BlockInput) (Result, error) {
	return s.edit(ctx, call, in.ID, request{repo: in.Repo.Repo, input: in, ids: in.BlockerIDs}, func(d desk, t *ticket) (decision, error) { return d.block(t, in.BlockerIDs) })
}

func (s *Service) unblock(ctx context.Context, call *registry.Call, in *BlockInput) (Result, error) {
	return s.edit(ctx, call, in.ID, request{repo: in.Repo.Repo, input: in, ids: in.BlockerIDs}, func(d desk, t *ticket) (decision, error) { return d.unblock(t, in.BlockerIDs) })
}

// edit is write for a ticket that must exist.
func (s *Service) edit(ctx context.Context, call *registry.Call, id string, r request, decide func(desk, *ticket) (decision, error)) (Result, error) {
	r.ids = append([]string{id}, r.ids...)
	return s.write(ctx, call, r, func(d desk) (decision, error) {
		t, err := d.find(id)
		if err != nil {
			return decision{}, err
		}
		return decide(d, t)
	})
}

func (s *Service) write(ctx context.Context, call *registry.Call, r request, decide func(desk) (decision, error)) (Result, error) {
	if l := s.links[r.repo]; l != nil {
		return l.write(ctx, call, r, decide)
	}
	return s.commit(ctx, call.Intent, r.repo, decide)
}

func (s *Service) commit(ctx context.Context, intent aggregate.Intent, repo string, decide func(desk) (decision, error)) (Result, error) {
	return aggregate.Write(ctx, s.storeOf(repo), repourl.Key(repo), intent, func(tx *aggregate.Tx[*board]) (Result, error) {
		d, err := decide(desk{tx.State, s.states})
		if err == nil {
			err = tx.Do(d.Plan)
		}
		if err == nil { // a ticket that is filed or reopened takes the failures that came meanwhile
			err = s.catchUp(ctx, tx, repo, tx.State.at(d.ticket).cause)
		}
		if err != nil {
			return Result{}, err
		}
		out := s.result(repo, tx.State, tx.State.at(d.ticket))
		out.Note = d.note
		if d.counted {
			out.Filed = new(false)
			out.Note = fmt.Sprintf("Nothing was filed: %s is open with the same cause, and already counts each failure. Update it to add findings.", out.Ticket.ID)
			return out, nil
		}
		if len(d.Events) == 0 {
			out.Note = "Nothing changed: the ticket was already that way."
			return out, nil
		}
		switch d.Events[0].(type) {
		case *Created:
			out.Filed = new(true)
		case *Recurred:
			out.Filed = new(false)
			out.Note = fmt.Sprintf("Nothing was filed: %s is open with the same cause, and now has %d occurrences.", out.Ticket.ID, out.Ticket.OccurrenceCount)
		}
		return out, nil
	})
}
