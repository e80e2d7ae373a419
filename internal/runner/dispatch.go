package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"orchestrator/internal/builds"
	"orchestrator/internal/checkout"
	"orchestrator/internal/jail"
	"orchestrator/internal/repository"
	"orchestrator/internal/text"
	"orchestrator/internal/tickets"
)

const (
	slugPrefix   = "build-"
	branchPrefix = "orchestrator/"
	// maxQueued leaves further tickets in ready, where they can still be edited.
	maxQueued = 100
	// retryAfter is the rest after the store has failed.
	retryAfter = 5 * time.Second
)

// Tracker is where tickets come from. tickets.Service says what each method does.
type Tracker interface {
	OnChange(repo string, f func())
	Backlog(ctx context.Context, repo string) (tickets.Backlog, error)
	Claim(ctx context.Context, repo, id, build string) (tickets.Claim, bool, error)
	Settle(ctx context.Context, repo string, c tickets.Claim, merged bool) error
	Release(ctx context.Context, repo string, c tickets.Claim) error
}

// Config is what a Runner works with.
type Config struct {
	Source *checkout.Source
	Forge  Forge
	// Jail is nil where there is no isolation, and NoJail then says why.
	Jail       *jail.Jail
	NoJail     error
	Tracker    Tracker
	Builds     *builds.Service
	Repository *repository.Service
	Masker     *text.Masker
	Getenv     func(string) string
	// Dir is where the workspaces go.
	Dir string
	// Shared says that another daemon may take the builds over, so their commits go to the store too.
	Shared bool
	// Fence comes before each command.
	Fence func(context.Context) error
}

// Runner builds one repository's tickets. The open claims are its whole list of
// work, so a start after a crash is like any other.
type Runner struct {
	Config
	repo   string
	kicks  chan struct{}
	status atomic.Pointer[repository.Dispatcher]
	// workspaces maps a slug to the commit that its workspace is known to be clean at.
	// It starts empty, so a workspace from an earlier time as the lead is never trusted.
	workspaces sync.Map
	// recalling is held while a commit is looked for and brought here.
	recalling chan struct{}

	// Only Run's goroutine uses these. A build that waits has no job.
	jobs    map[string]*job
	ended   chan *job
	workers sync.WaitGroup
}

// New follows the repository's logs, so it comes before they are loaded.
func New(c Config) *Runner {
	r := &Runner{Config: c, repo: c.Source.Repo.URL, kicks: make(chan struct{}, 1), recalling: make(chan struct{}, 1), jobs: map[string]*job{}, ended: make(chan *job)}
	r.status.Store(r.idle())
	c.Tracker.OnChange(r.repo, r.kick)
	c.Builds.OnChange(r.repo, slugPrefix, r.kick)
	c.Repository.OnChange(func(repo string) {
		if repo == r.repo {
			r.kick()
		}
	})
	return r
}

func (r *Runner) kick() {
	select {
	case r.kicks <- struct{}{}:
	default:
	}
}

// NoSteps is the status of a repository whose tickets are not built.
var NoSteps = repository.Dispatcher{Reason: "the repository has no [[repos.steps]] in the config"}

func (r *Runner) idle() *repository.Dispatcher {
	switch repo := r.Source.Repo; {
	case len(repo.Steps) == 0:
		return new(NoSteps)
	case r.Jail == nil:
		return &repository.Dispatcher{Concurrency: repo.Concurrency, Reason: fmt.Sprint("steps cannot run without isolation: ", r.NoJail)}
	default:
		return &repository.Dispatcher{Concurrency: repo.Concurrency, Available: true}
	}
}

// Status says how things stood after the latest change.
func (r *Runner) Status() repository.Dispatcher { return *r.status.Load() }

// Run works until ctx ends. Steps that it kills then run again at the next start.
func (r *Runner) Run(ctx context.Context) {
	defer r.workers.Wait()
	r.workers.Go(func() { r.Gather(ctx) })
	for {
		var retry <-chan time.Time
		if err := r.pass(ctx); err != nil && ctx.Err() == nil {
			slog.Error("dispatching will be tried again", "repo", r.repo, "error", err)
			retry = time.After(retryAfter)
		}
		select {
		case <-ctx.Done():
			return
		case j := <-r.ended:
			delete(r.jobs, j.Build)
		case <-r.kicks:
		case <-retry:
		}
	}
}

// pass gives each claimed build what it needs, oldest first, and then claims more.
func (r *Runner) pass(ctx context.Context) error {
	backlog, err := r.Tracker.Backlog(ctx, r.repo)
	if err != nil {
		return err
	}
	status := r.idle()
	status.Ready = len(backlog.Ready)
	defer func() {
		status.Running = r.count(runStep)
		r.status.Store(status)
	}()
	tend := func(c tickets.Claim) {
		queued, failed := r.tend(ctx, c)
		if err = errors.Join(err, failed); queued {
			status.Queued++
		}
	}
	for _, c := range backlog.Claims {
		tend(c)
	}
	for _, id := range backlog.Ready {
		if set := r.Repository.Settings(r.repo); !set.Intake || set.Paused || len(r.Source.Repo.Steps) == 0 || status.Queued >= maxQueued {
			break
		}
		if !status.Available {
			return errors.Join(err, r.Repository.DispatchFailed(ctx, r.repo, id, status.Reason))
		}
		// No reporter can guess the slug, and so take it first.
		c, ok, failed := r.Tracker.Claim(ctx, r.repo, id, slugPrefix+strings.TrimPrefix(id, "#")+"-"+strings.ToLower(rand.Text()[:8]))
		if failed != nil {
			return errors.Join(err, failed)
		} else if ok {
			status.Ready--
			tend(c)
		}
	}
	return err
}

func (r *Runner) count(v verb) (n int) {
	for _, j := range r.jobs {
		if j.verb == v {
			n++
		}
	}
	return n
}

// room says whether a job may start. Only steps run side by side; merges above all go one at a time.
func (r *Runner) room(v verb) bool {
	if v == runStep {
		return r.Jail != nil && r.count(v) < r.Source.Repo.Concurrency
	}
	return r.count(v) == 0
}

// tend starts or stops a claim's job, and says whether its build is left in the queue.
func (r *Runner) tend(ctx context.Context, c tickets.Claim) (queued bool, _ error) {
	j := &job{Runner: r, Claim: c}
	s, err := j.load(ctx)
	if err != nil {
		return false, err
	}
	j.move = s.next()
	if busy := r.jobs[c.Build]; busy != nil {
		if j.verb == cleanUp && (busy.verb == runStep || busy.verb == publish) {
			busy.cancel()
		}
		return false, nil
	}
	switch held := s.Status == builds.Queued && j.verb == runStep && r.Repository.Settings(r.repo).Paused; {
	case j.verb == acknowledge:
		if err := j.record(ctx, (*state).acknowledge); err != nil {
			return false, err
		}
		return r.tend(ctx, c) // at once, so that it keeps its place
	case j.verb == wait, held, !r.room(j.verb):
		return s.Status == builds.Queued, nil
	}
	r.start(ctx, j)
	return false, nil
}

func (r *Runner) start(ctx context.Context, j *job) {
	work, cancel := context.WithCancel(ctx)
	j.cancel, r.jobs[j.Build] = cancel, j
	r.workers.Go(func() {
		defer cancel()
		if err := j.do(work); err != nil && work.Err() == nil {
			slog.Error("a build will be tried again", "repo", r.repo, "build", j.Build, "error", err)
			select {
			case <-time.After(retryAfter):
			case <-work.Done():
			}
		}
		select {
		case r.ended <- j:
		case <-ctx.Done():
		}
	})
}

// Discarded returns a discarded build's ticket to triage ahead of the clean-up, which would do so too.
func (r *Runner) Discarded(ctx context.Context, slug string) error {
	backlog, err := r.Tracker.Backlog(ctx, r.repo)
	if i := slices.IndexFunc(backlog.Claims, func(c tickets.Claim) bool { return c.Build == slug }); i >= 0 {
		return r.Tracker.Settle(ctx, r.repo, backlog.Claims[i], false)
	}
	return err
}
