// Package githubin turns GitHub's workflow runs and pull requests into builds
// and their events. Webhooks and polls put news into a repository's inbox, and
// one worker for each repository takes it from there to the builds.
package githubin

import (
	"context"
	"sync"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/github"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
)

// Service follows the repositories that are on GitHub.
type Service struct {
	store    *aggregate.Store[*inbox, aggregate.None]
	builds   *builds.Service
	masker   *text.Masker
	repos    []*repo
	onIssues []func(repo string)
	started  time.Time
	// large bounds the big bodies that are in memory before their signatures have been checked.
	large chan struct{}
}

type repo struct {
	*github.Repo
	key    string
	secret []byte
	nudge  chan struct{}
}

// New adds the inboxes to a set that has not been loaded yet.
func New(set *aggregate.Set, b *builds.Service, masker *text.Masker, repos map[string]*github.Repo, getenv func(string) string) *Service {
	s := &Service{builds: b, masker: masker, started: time.Now(), large: make(chan struct{}, 2),
		store: aggregate.New[*inbox, aggregate.None](set, aggregate.Kind[*inbox]{
			Name: "githubin", Catalog: Catalog, New: newInbox, Indexed: true, Resident: true, Checkpoints: checkpoints,
		})}
	for _, r := range repos {
		s.repos = append(s.repos, &repo{r, repourl.Key(r.URL), []byte(getenv(r.Config.WebhookSecretEnv)), make(chan struct{}, 1)})
	}
	s.store.Observe(s.observe)
	return s
}

// observe tells the worker of news, whichever daemon stored it.
func (s *Service) observe(c aggregate.Commit[aggregate.None]) {
	for _, r := range s.repos {
		if r.key == c.ID {
			select {
			case r.nudge <- struct{}{}:
			default:
			}
		}
	}
}

// OnIssues registers f, before the first delivery, for each one about a repository's issues. It must be quick.
func (s *Service) OnIssues(f func(repo string)) { s.onIssues = append(s.onIssues, f) }

// Run polls, and works through the inboxes, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var all sync.WaitGroup
	for _, r := range s.repos {
		all.Go(func() { s.work(ctx, r) })
		all.Go(func() { s.watch(ctx, r) })
	}
	all.Wait()
}

// accept stores whatever is news in one commit, and with it the end of a poll, if there is one.
func (s *Service) accept(ctx context.Context, r *repo, runs []*Run, pulls []*Pull, polled *Polled) error {
	var full error
	err := s.store.Update(ctx, r.key, func(tx *aggregate.Tx[*inbox]) error {
		x := tx.State
		full = nil
		emit := func(news *Received) {
			if news != nil && len(x.Pending) >= maxPending {
				full = fault.Overloaded("%d events of %s are waiting, which is the limit; a later poll will fetch the rest", maxPending, r.URL)
			} else if news != nil {
				tx.Emit(event.Daemon, news)
			}
		}
		for _, run := range runs {
			emit(x.admitRun(run, s.builds.MarkOf(r.URL, run.Run)))
		}
		for _, p := range pulls {
			lacking := s.builds.Linked(r.URL, func(l builds.Link) bool { return l.Pull == p.Number && l.Lags(p.State) })
			emit(x.admitPull(p, len(lacking) > 0))
		}
		if full == nil && polled != nil && (x.Polled == nil || polled.Through > x.Polled.Through) {
			tx.Emit(event.Daemon, polled)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return full
}
