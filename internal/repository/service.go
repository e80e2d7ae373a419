package repository

import (
	"context"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/approvals"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
	"orchestrator/internal/wakes"
)

// Dispatcher is how the building of a repository's tickets stands.
type Dispatcher struct {
	Available bool `json:"available"`
	// Reason says why it is not available.
	Reason      string `json:"reason,omitzero"`
	Concurrency int    `json:"concurrency"`
	Running     int    `json:"running"`
	Queued      int    `json:"queued"`
	Ready       int    `json:"ready"`
}

// Harvest is how the turning of observations into tickets stands.
type Harvest struct {
	GateOpen  bool `json:"gateOpen"`
	Unclaimed int  `json:"unclaimed"`
	Running   bool `json:"running"`
}

// GitHub is how the connection to GitHub stands.
type GitHub struct {
	State  string `json:"state"`
	Reason string `json:"reason,omitzero"`
}

// Service serves the settings of every repository. Its fields are set before the first call.
type Service struct {
	Dispatcher func(ctx context.Context, repo string) Dispatcher
	Harvest    func(ctx context.Context, repo string) (Harvest, error)
	// GitHub returns nil for a repository that is not connected.
	GitHub func(ctx context.Context, repo string) *GitHub

	store  *aggregate.Store[*state, Summary]
	builds *builds.Service
}

// New adds the repositories to a set that has not been loaded yet.
func New(set *aggregate.Set, builds *builds.Service) *Service {
	return &Service{builds: builds, store: aggregate.New[*state, Summary](set, aggregate.Kind[*state]{
		Name: "source.repo", Catalog: Catalog, New: newState, Indexed: true,
	})}
}

// Wake lets the repositories' events wake sessions.
func (s *Service) Wake(w *wakes.Waker) {
	wakes.Follow(w, s.store, func(m Summary) (repo, build string) { return m.Repo, "" })
}

// Settings returns a repository's switches, without I/O.
func (s *Service) Settings(repo string) Settings {
	if head, ok := s.store.Head(repourl.Key(repo)); ok {
		return head.Summary.Settings
	}
	return defaults
}

// OnChange registers f, before the set is loaded, for each commit of a repository. It must not block.
func (s *Service) OnChange(f func(repo string)) {
	s.store.Observe(func(c aggregate.Commit[Summary]) { f(c.Summary.Repo) })
}

// DispatchFailed raises dispatch.failed, unless that is what was last said of the ticket.
func (s *Service) DispatchFailed(ctx context.Context, repo, ticket, message string) error {
	failure := &DispatchFailed{repo, ticket, text.Line(message, 400)}
	return s.store.Update(ctx, repourl.Key(repo), func(tx *aggregate.Tx[*state]) error {
		if tx.State.failures[ticket] != failure.Error {
			tx.Emit(event.Daemon, failure)
		}
		return nil
	})
}

const toolSettings = "repository.settings"

// Ops returns the repository.* operations.
func (s *Service) Ops() []*registry.Op {
	return []*registry.Op{
		registry.Define(registry.Spec{
			Name: "repository.status", Description: "Shows whether the repository takes new work, and how its dispatcher and harvest stand.",
			Returns: "`{intake, paused, autoMergeDefault, dispatcher, harvest, lastDispatchFailure}`, and `github: {state, reason}` if it is connected",
			Level:   access.Viewer, Hints: registry.Read, Tool: true,
		}, s.status),
		registry.Define(registry.Spec{
			Name: toolSettings, Description: "Turns intake of ready tickets, or auto-merge for new builds, on or off.",
			Returns: "`{intake, paused, autoMergeDefault}`",
			Level:   access.Operator, Hints: registry.Hints{Destructive: true}, Tool: true,
			Discriminator: "setting", Effects: []string{approvals.Override, "builds.control"},
		}, s.set),
		registry.Define(registry.Spec{
			Name: "repository.bulk_control", Description: "Pauses or resumes the whole repository: its queue, its intake and each active build.",
			Returns: "`{intake, paused, autoMergeDefault, done, skipped}`. A walk that stops partway fails with code `bulk-partial`, and `progress` also has `remaining`",
			Level:   access.Operator, Hints: registry.Hints{Destructive: true, Idempotent: true}, Tool: true,
			Discriminator: "action", Effects: []string{approvals.Override, "builds.control", toolSettings},
		}, s.bulk),
	}
}

// Status is the result of repository.status.
type Status struct {
	Settings
	Dispatcher          Dispatcher      `json:"dispatcher"`
	Harvest             Harvest         `json:"harvest"`
	LastDispatchFailure *DispatchFailed `json:"lastDispatchFailure"`
	GitHub              *GitHub         `json:"github,omitzero"`
}

func (s *Service) status(ctx context.Context, _ *registry.Call, in *registry.Repo) (Status, error) {
	out, err := aggregate.View(ctx, s.store, repourl.Key(in.Repo), func(st *state) (Status, error) {
		return Status{Settings: st.summary.Settings, LastDispatchFailure: st.lastFailure}, nil
	})
	if s.Dispatcher != nil {
		out.Dispatcher = s.Dispatcher(ctx, in.Repo)
	}
	if s.GitHub != nil {
		out.GitHub = s.GitHub(ctx, in.Repo)
	}
	if s.Harvest != nil && err == nil {
		out.Harvest, err = s.Harvest(ctx, in.Repo)
	}
	return out, err
}

type setInput struct {
	registry.Repo
	Setting Setting `json:"setting" jsonschema:"required,enum=intake,enum=auto-merge-default" jsonschema_description:"Which switch."`
	Enabled *bool   `json:"enabled,omitzero" jsonschema_description:"Its new value. Without this it is toggled."`
}

func (s *Service) set(ctx context.Context, call *registry.Call, in *setInput) (Settings, error) {
	return aggregate.Write(ctx, s.store, repourl.Key(in.Repo.Repo), call.Intent, func(tx *aggregate.Tx[*state]) (Settings, error) {
		plan, err := tx.State.set(in.Repo.Repo, in.Setting, in.Enabled, call.Intent.Actor)
		if err == nil {
			err = tx.Do(plan)
		}
		return tx.State.summary.Settings, err
	})
}
