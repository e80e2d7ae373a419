package builds

import (
	"context"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
)

// MaxReport is the limit on the size of a builds.report request.
const MaxReport = 32 << 20

// Service serves the builds of every repository.
type Service struct {
	// AfterReport, if set before the first call, runs once a report is on disk and before its reply.
	AfterReport func(ctx context.Context)
	// SpecOf, if set before the first call, returns a ticket's present text.
	SpecOf func(ctx context.Context, repo, ticket string) (string, error)
	// AfterDiscard, if set before the first call, runs once a discard is on disk and before its reply.
	AfterDiscard func(ctx context.Context, repo, slug string)

	log    *eventlog.Log
	store  *aggregate.Store[*Build, Summary]
	masker *text.Masker
	index  index
}

// New adds the builds to a set that has not been loaded yet.
func New(set *aggregate.Set, masker *text.Masker) *Service {
	s := &Service{log: set.Log, masker: masker, index: index{repos: map[string]*shelf{}}}
	s.store = aggregate.New[*Build, Summary](set, aggregate.Kind[*Build]{
		Name: "source.build", Catalog: Catalog, Indexed: true, New: func(string) *Build { return new(Build) },
	})
	s.store.Observe(s.index.observe)
	return s
}

// Store is the builds' aggregates, for those who follow them.
func (s *Service) Store() *aggregate.Store[*Build, Summary] { return s.store }

// ID is a build's id in the store, given its normalised repository.
func ID(repo, slug string) string { return repourl.Key(repo) + "-" + slug }

// Ref is embedded in the input of an operation on one build.
type Ref struct {
	registry.Repo
	Slug string `json:"slug" jsonschema:"required,maxLength=128,pattern=^[A-Za-z0-9_-]+$" jsonschema_description:"The build's name."`
}

func (r *Ref) id() string { return ID(r.Repo.Repo, r.Slug) }

func (r *Ref) missing() error {
	return fault.Missing("there is no build %s in %s; builds.list with scope all shows the builds", r.Slug, r.Repo.Repo)
}

// view reads a build that must exist.
func view[R any](ctx context.Context, s *Service, ref *Ref, read func(*Build) (R, error)) (R, error) {
	return aggregate.View(ctx, s.store, ref.id(), func(b *Build) (none R, _ error) {
		if b.seq == 0 {
			return none, ref.missing()
		}
		return read(b)
	})
}

// Ops returns the builds.* operations.
func (s *Service) Ops() []*registry.Op {
	return []*registry.Op{
		registry.Define(registry.Spec{
			Name: "builds.list", Description: "Lists builds, newest first.",
			Returns: "`{builds, cursor}`", Level: access.Viewer, Hints: registry.Read, Tool: true,
		}, s.list),
		registry.Define(registry.Spec{
			Name:        "builds.get",
			Description: "Shows a build's status, last failure, open escalations, artifacts and when its runner last reported.",
			Returns:     "`{slug, status, outcome, phase, attempt, ticket, commit, branch, url, pending, autoMerge, runner, lastFailure, pr, artifacts, escalations, seq}`",
			Level:       access.Viewer, Hints: registry.Read, Tool: true,
		}, s.get),
		registry.Define(registry.Spec{
			Name: "builds.events", Description: "Reads a build's events in order, and can wait for the next one.",
			Returns: "`{events, cursor, more}`; a reporter gets only controls and answers",
			Level:   access.Viewer, Reporters: true, Hints: registry.Read, Tool: true, Waits: true,
		}, s.events),
		registry.Define(registry.Spec{
			Name: "builds.artifact", Description: "Reads or searches a build's log or other output. By default it returns the end of the log.",
			Returns: "`{meta, content}` for text, else `{meta, contentBase64}`", Level: access.Viewer, Hints: registry.Read, Tool: true,
		}, s.artifact),
		registry.Define(registry.Spec{
			Name: "builds.control", Description: "Asks a build's runner to pause, resume or abort it, sets auto-merge, or discards a queued build.",
			Returns: "`{kind, slug, status, seq}`, where `kind` is `requested` or `applied`; `answer-required` has `escalationIds`",
			Level:   access.Operator, Hints: registry.Hints{Destructive: true}, Tool: true,
			Discriminator: "action", Effects: []string{effectOverride},
		}, s.control),
		registry.Define(registry.Spec{
			Name: "builds.answer", Description: "Answers all the open escalations of a blocked build, so that it goes on.",
			Returns: "`{kind, slug, status, seq, escalationIds}`",
			Level:   access.Operator, Hints: registry.Hints{Destructive: true}, Tool: true,
			Discriminator: "resolution", Effects: []string{"builds.control"},
		}, s.answer),
		registry.Define(registry.Spec{
			Name: "builds.report", Description: "Records an event of a build, with its artifacts. The first event creates the build.",
			Returns: "`{seq, status, requested}`, where `requested` is a control that the runner has yet to acknowledge",
			Level:   access.Operator, Reporters: true, MaxInput: MaxReport,
		}, s.report),
	}
}
