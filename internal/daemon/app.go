package daemon

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/approvals"
	"orchestrator/internal/builds"
	"orchestrator/internal/chat"
	"orchestrator/internal/cluster"
	"orchestrator/internal/config"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/feed"
	"orchestrator/internal/holds"
	"orchestrator/internal/httpface"
	"orchestrator/internal/model"
	"orchestrator/internal/notes"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
	"orchestrator/internal/text"
	"orchestrator/internal/tickets"
	"orchestrator/internal/tokens"
	"orchestrator/internal/turn"
	"orchestrator/internal/verify"
	"orchestrator/internal/wakes"
	"orchestrator/skills"
)

// app is everything between the faces and the log.
type app struct {
	set      *aggregate.Set
	registry *registry.Registry
	feed     *feed.Hub
	model    model.Pool
	tokens   *tokens.Service
	engine   *turn.Engine
	waker    *wakes.Waker
	sessions *sessions.Service
	masker   *text.Masker
	builds   *builds.Service
	tickets  *tickets.Service
	notes    *notes.Service
	verifier *verify.Verifier
	holds    *holds.Service
	// repos are the configured repositories, or else the checkout that the daemon started in.
	repos []config.Repo
	// held is the approval rules, once work has started.
	held approvals.Policy
	githubParts
	sourceParts
	sandboxParts
	repositoryParts
	usageParts
	failureParts

	// loads run in order once the indexes are read; jobs then run until the daemon stops.
	loads []func(context.Context) error
	jobs  []func(context.Context)
	// leadJobs run on one daemon of a cluster, from when it takes the lead, with the indexes up to date.
	leadJobs []func(context.Context)
	// node is nil unless other daemons may share the store.
	node *cluster.Node
	// mounts add routes to the HTTP face.
	mounts []func(*httpface.Face)
}

// assemble connects the parts, and neither reads nor writes the log.
func assemble(ctx context.Context, log *eventlog.Log, o Options) (*app, error) {
	cfg := o.Config
	skill, err := skills.Operate(cfg.Orchestrator.Skill)
	if err != nil {
		return nil, err
	}
	masker := Masker(cfg, o.Getenv, o.Environ)
	a := &app{node: o.node, set: aggregate.NewSet(log), feed: new(feed.Hub), model: modelPool(cfg, o.Getenv)}
	a.registry, a.tokens = registry.New(a.set, masker), tokens.New(a.set)

	a.notes = notes.New(a.set)
	var fence func(context.Context) error
	if a.node != nil {
		fence = a.node.Fence
	}
	a.engine = turn.New(a.set, turn.Config{
		Registry: a.registry, Fallback: fallbackModel(cfg), Window: a.model.Window,
		Turns: a.route(cfg, chat.TaskTurn, cfg.Routes.Turn), Compactions: a.route(cfg, chat.TaskCompaction, cfg.Routes.Compaction),
		Skill: masker.Scrub(skill), Masker: masker, Feed: a.feed, Fence: fence,
		Principal: a.tokens.Principal,
		Notes: func(ctx context.Context, repo string) (session.Notes, error) {
			n, err := a.notes.Current(ctx, repo)
			return session.Notes{Revision: n.Revision, Document: masker.Mask(n.Document), ByAgent: n.Author.Kind == event.Agent}, err
		},
		Limits: session.Limits{Steps: cfg.Orchestrator.MaxSteps, WakeTurnsPerHour: cfg.Orchestrator.MaxWakeTurnsPerHour,
			TokensPerDay: cfg.Orchestrator.MaxTokensPerDay, CostPerDay: cfg.Orchestrator.MaxCostPerDay},
		ApprovalTimeout: cfg.Orchestrator.ApprovalTimeout.Duration,
	})
	a.waker = wakes.New(a.set, a.engine)
	a.sessions = sessions.New(a.engine, a.waker)
	a.tokens.SessionsOf = a.sessions.Of
	a.loads = append(a.loads, a.tokens.Load)

	a.masker, a.builds, a.tickets = masker, builds.New(a.set, masker), tickets.New(a.set, ticketStates(cfg))
	a.builds.AfterReport = a.awaitWakes
	wakes.Follow(a.waker, a.builds.Store(), func(m builds.Summary) (repo, build string) { return m.Repo, m.Slug })

	a.registry.Add(slices.Concat(a.tokens.Ops(), a.sessions.Ops(), a.notes.Ops(), a.builds.Ops(), a.tickets.Ops())...)

	a.repos, a.registry.Shadowed = served(ctx, o), map[string]bool{}
	for _, repo := range a.repos {
		a.registry.Shadowed[repo.URL] = repo.Mode == config.ModeShadow
	}
	for _, wire := range []func(context.Context, Options) error{a.wireTelemetry, a.wireOpenAPI, a.wireCluster, a.wireVerify, a.wireBackup, a.wireGitHub, a.wireSources, a.wireSandbox, a.wireRepository,
		a.holding(holds.Builds, a.wireRunner), a.holding(holds.Harvest, a.wireHarvest), a.wireMCP,
		a.wireFailures, a.wireNotify, a.wireUsage, a.wireRetention,
		a.wireKnowledge, a.wireAudit, a.wireScripts, a.wireMCPServers, a.wireLookups,
		a.holding(holds.GitHub, a.wireGitHubIn), a.holding(holds.GitHub, a.wireGitHubOut), a.holding(holds.GitHub, a.wireGitHubIssues), a.wireVerifiers, a.wireConsole} {
		if err := wire(ctx, o); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func served(ctx context.Context, o Options) []config.Repo {
	if len(o.Config.Repos) > 0 || o.describing {
		return o.Config.Repos
	}
	if repo, ok := config.Checkout(ctx, o.WorkDir); ok {
		return []config.Repo{repo}
	}
	return nil
}

// awaitWakes lets a reporter that asks about a session next find it already
// woken. The report is on disk by now, so running out of time loses nothing.
func (a *app) awaitWakes(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = a.waker.CatchUp(ctx)
}

// stand makes the standing sessions: those of the config, or else one for the checkout that the daemon started in.
func (a *app) stand(ctx context.Context, o Options) error {
	standing := func(repo config.Repo) sessions.Standing {
		return sessions.Standing{Globs: o.Config.Orchestrator.Wake, Split: repo.Split == nil || *repo.Split, Schedules: repo.Schedules}
	}
	for _, repo := range o.Config.Repos {
		if repo.Session != "" {
			id, err := a.sessions.Stand(ctx, repo.Session, repo.URL, standing(repo))
			if err != nil {
				return err
			}
			slog.Info("serving", "repo", repo.URL, "session", id)
		}
	}
	if len(o.Config.Repos) > 0 || len(a.repos) == 0 {
		return nil
	}
	repo := a.repos[0]
	id, err := a.sessions.Stand(ctx, "oncall", repo.URL, standing(repo))
	if err != nil && fault.From(err).Kind == fault.Conflict {
		// The default data directory may already serve another checkout.
		id, err = a.sessions.Stand(ctx, "oncall-"+repourl.Key(repo.URL)[:8], repo.URL, standing(repo))
	}
	slog.Info("serving this checkout", "repo", repo.URL, "session", id)
	return err
}

func (a *app) rules(cfg *config.Config) (policy approvals.Policy, inert []string) {
	var tools []approvals.Tool
	for _, op := range a.registry.Ops() {
		if op.Tool {
			tools = append(tools, approvals.Tool{Name: op.Name, Discriminator: op.Discriminator, Qualifiers: op.Qualifiers(), Held: op.Held})
		}
	}
	policy.Default, inert = approvals.Parse(cfg.Orchestrator.Approvals, tools)
	policy.Repos = map[string]approvals.Rules{}
	for _, repo := range cfg.Repos {
		if repo.Approvals != nil {
			rules, more := approvals.Parse(repo.Approvals, tools)
			policy.Repos[repo.URL], inert = rules, append(inert, more...)
		}
	}
	return policy, inert
}

// describe assembles the parts with no log behind them, for what they declare.
func describe(cfg *config.Config) (*app, error) {
	plain := *cfg
	plain.Orchestrator.Skill = ""
	return assemble(context.Background(), nil, Options{Config: &plain, describing: true, Getenv: func(string) string { return "" }})
}

// Inert says which of a config's approval rules match nothing, and why.
// The error is one that would stop a daemon from starting.
func Inert(cfg *config.Config) ([]string, error) {
	a, err := describe(cfg)
	if err != nil {
		return nil, err
	}
	_, inert := a.rules(cfg)
	return inert, nil
}

// Operations returns every operation of a daemon with the default config. They cannot be called.
func Operations() []*registry.Op {
	a, _ := describe(config.Default()) // only what a config adds can fail
	return a.registry.Ops()
}

// Masker masks the secrets that a daemon with this config and environment knows.
func Masker(cfg *config.Config, getenv func(string) string, environ []string) *text.Masker {
	secrets := text.SecretsFromEnv(environ)
	for _, name := range slices.Concat(cfg.SecretVariables(), cfg.StepEnv()) {
		secrets = append(secrets, getenv(name))
	}
	return text.NewMasker(secrets...)
}
