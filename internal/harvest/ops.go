package harvest

import (
	"context"
	"slices"
	"sync"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/model"
	"orchestrator/internal/registry"
	"orchestrator/internal/repository"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
	"orchestrator/internal/tickets"
	"orchestrator/internal/usage"
	"orchestrator/internal/wakes"
)

// Config is what the harvest works with.
type Config struct {
	Builds *builds.Service
	// Registry has the tickets' operations.
	Registry *registry.Registry
	States   tickets.States
	Route    model.Route
	Budget   usage.Budget
	Masker   *text.Masker
}

// Service serves the harvest of every repository.
type Service struct {
	Config
	store  *aggregate.Store[*state, Summary]
	nudged chan struct{}

	// mu is taken under the locks of aggregates, and so never around them.
	mu      sync.Mutex
	tallies map[string]*tally
	pending map[string]bool
	held    map[string]*time.Timer
}

// New adds the harvest to a set that has not been loaded yet.
func New(set *aggregate.Set, c Config) *Service {
	s := &Service{Config: c, nudged: make(chan struct{}, 1), tallies: map[string]*tally{}, pending: map[string]bool{}, held: map[string]*time.Timer{}}
	s.store = aggregate.New[*state, Summary](set, aggregate.Kind[*state]{Name: "source.harvest", Catalog: Catalog, New: newState, Indexed: true})
	s.store.Observe(func(c aggregate.Commit[Summary]) { s.nudge(c.Summary.Repo) })
	s.store.Observe(s.charge)
	c.Builds.Store().Observe(s.observe)
	return s
}

// Wake lets the harvest's events wake sessions.
func (s *Service) Wake(w *wakes.Waker) {
	wakes.Follow(w, s.store, func(m Summary) (repo, build string) { return m.Repo, "" })
}

func (s *Service) summary(repo string) Summary {
	head, _ := s.store.Head(repourl.Key(repo))
	return head.Summary
}

func (s *Service) standing(repo string, m Summary) repository.Harvest {
	return repository.Harvest{GateOpen: !m.GateClosed, Unclaimed: s.observed(repo) - m.Claimed, Running: m.Running != ""}
}

// Standing is the harvest's part of repository.status.
func (s *Service) Standing(_ context.Context, repo string) (repository.Harvest, error) {
	return s.standing(repo, s.summary(repo)), nil
}

// Ops returns harvest.status and harvest.control.
func (s *Service) Ops() []*registry.Op {
	return []*registry.Op{
		registry.Define(registry.Spec{
			Name: "harvest.status", Description: "Shows unclaimed observations, the harvest's runs and the tickets that they proposed.",
			Returns: "`{gateOpen, unclaimed, running, observations, runs}`", Level: access.Viewer, Hints: registry.Read, Tool: true,
		}, s.status),
		registry.Define(registry.Spec{
			Name: "harvest.control", Description: "Opens or closes the gate for automatic harvest runs, starts a run now, or retries a failed one.",
			Returns: "`{gateOpen, unclaimed, running, run}`", Level: access.Operator, Tool: true, Discriminator: "action",
		}, s.control),
	}
}

// Status is the result of harvest.status.
type Status struct {
	repository.Harvest
	// Runs are newest first.
	Runs []Run `json:"runs"`
	// Observations are those that the next run would claim.
	Observations []Observation `json:"observations"`
}

func (s *Service) status(ctx context.Context, _ *registry.Call, in *registry.Repo) (Status, error) {
	read, err := s.unclaimed(ctx, in.Repo)
	if err != nil {
		return Status{}, err
	}
	return aggregate.View(ctx, s.store, repourl.Key(in.Repo), func(st *state) (Status, error) {
		out := Status{Harvest: s.standing(in.Repo, st.summary), Observations: st.stillUnclaimed(read)}
		for _, r := range slices.Backward(st.runs) {
			out.Runs = append(out.Runs, r.show())
		}
		return out, nil
	})
}

// ControlInput is the input of harvest.control.
type ControlInput struct {
	registry.Repo
	Action string `json:"action" jsonschema:"required,enum=toggle-gate,enum=run" jsonschema_description:"toggle-gate opens or closes the gate; run starts a run, whatever the gate."`
	Run    string `json:"run,omitzero" jsonschema:"maxLength=64" jsonschema_description:"With run: the id of a failed run to retry, such as H-1."`
}

// Canonicalise refuses a run that the action would ignore.
func (in *ControlInput) Canonicalise() error {
	if in.Run != "" && in.Action != "run" {
		return fault.Invalid("run: goes only with the action run")
	}
	return nil
}

// ControlResult is the result of harvest.control.
type ControlResult struct {
	repository.Harvest
	// Run names the run in progress.
	Run string `json:"run,omitzero"`
}

func (s *Service) control(ctx context.Context, call *registry.Call, in *ControlInput) (ControlResult, error) {
	repo := in.Repo.Repo
	decide := func(st *state) (event.Plan, error) { return st.toggle(repo), nil }
	if in.Run != "" {
		decide = func(st *state) (event.Plan, error) { return st.retry(in.Run) }
	} else if in.Action == "run" {
		read, err := s.unclaimed(ctx, repo)
		if err != nil {
			return ControlResult{}, err
		}
		decide = func(st *state) (event.Plan, error) { return st.start(repo, read) }
	}
	return aggregate.Write(ctx, s.store, repourl.Key(repo), call.Intent, func(tx *aggregate.Tx[*state]) (ControlResult, error) {
		p, err := decide(tx.State)
		if err == nil {
			err = tx.Do(p)
		}
		return ControlResult{s.standing(repo, tx.State.summary), tx.State.summary.Running}, err
	})
}
