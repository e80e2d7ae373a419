package harvest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/model"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
	"orchestrator/internal/tickets"
)

const (
	// parallelRepos bounds the runs in progress across repositories.
	parallelRepos = 4
	// shownTickets is how many of each open state's newest tickets the model sees.
	shownTickets = 100
	modelTimeout = 15 * time.Minute
)

var author = event.Actor{Kind: event.Agent, ID: access.Service, Via: "harvest"}

func (s *Service) nudge(repo string) {
	s.mu.Lock()
	s.pending[repo] = true
	s.mu.Unlock()
	select {
	case s.nudged <- struct{}{}:
	default:
	}
}

// Run carries out runs until ctx ends, with at most one worker for each repository.
func (s *Service) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	busy, done := map[string]bool{}, make(chan string, parallelRepos)
	for {
		s.mu.Lock()
		for repo := range s.pending {
			if len(busy) < parallelRepos && !busy[repo] {
				delete(s.pending, repo)
				busy[repo] = true
				workers.Go(func() { s.work(ctx, repo); done <- repo })
			}
		}
		s.mu.Unlock()
		select {
		case <-s.nudged:
		case repo := <-done:
			delete(busy, repo)
		case <-ctx.Done():
			return
		}
	}
}

// work takes one step, waiting out a store that does not answer. The step's commit asks for the next.
func (s *Service) work(ctx context.Context, repo string) {
	forever := backoff.NewExponentialBackOff(backoff.WithMaxElapsedTime(0), backoff.WithMaxInterval(10*time.Second))
	err := backoff.Retry(func() error {
		err := s.step(ctx, repo)
		if err != nil && !passing(err) {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(forever, ctx))
	if err != nil && ctx.Err() == nil {
		slog.Error("the harvest cannot go on", "repo", repo, "error", err)
	}
}

func passing(err error) bool {
	return fault.HasCode(err, fault.CodeUnavailable) || fault.HasCode(err, fault.CodeOverloaded)
}

func (s *Service) step(ctx context.Context, repo string) error {
	id := repourl.Key(repo)
	if m := s.summary(repo); m.Running == "" {
		if !m.due(s.observed(repo)) {
			return nil
		}
		return s.claim(ctx, repo)
	}
	r, err := aggregate.View(ctx, s.store, id, func(st *state) (copied run, _ error) {
		if r := st.find(st.summary.Running); r != nil {
			copied = *r
			copied.went = maps.Clone(r.went)
		}
		return copied, nil
	})
	if err != nil || r.ID == "" {
		return err
	}
	var outcome event.Payload
	switch next := r.next(); {
	case r.proposals == nil && s.hold(repo):
		return nil
	case r.proposals == nil:
		outcome, err = s.propose(ctx, repo, &r)
	case next >= 0:
		outcome, err = s.file(ctx, repo, &r, next)
	default:
		outcome = &Completed{r.ID, r.Tickets}
	}
	if ctx.Err() != nil || passing(err) {
		return errors.Join(err, ctx.Err())
	} else if err != nil {
		outcome = s.failure(repo, &r, err)
	}
	return s.store.Update(ctx, id, func(tx *aggregate.Tx[*state]) error {
		// An append that timed out may have landed since.
		if now := tx.State.find(r.ID); now != nil && now.Status == running && now.Attempts == r.Attempts &&
			len(now.proposals) == len(r.proposals) && len(now.went) == len(r.went) {
			tx.Emit(event.Daemon, outcome)
		}
		return nil
	})
}

func (s *Service) failure(repo string, r *run, err error) *Failed {
	return &Failed{Run: r.ID, Error: text.Line(s.Masker.Scrub(err.Error()), 500), Observed: s.observed(repo)}
}

func (s *Service) claim(ctx context.Context, repo string) error {
	read, err := s.unclaimed(ctx, repo)
	if err != nil {
		return err
	}
	return s.store.Update(ctx, repourl.Key(repo), func(tx *aggregate.Tx[*state]) error {
		if p, refusal := tx.State.start(repo, read); refusal == nil && tx.State.summary.due(s.observed(repo)) {
			tx.Emit(event.Daemon, p.Events...)
		}
		return nil
	})
}

func (s *Service) propose(ctx context.Context, repo string, r *run) (event.Payload, error) {
	open, err := s.openTickets(ctx, repo)
	if err != nil {
		return nil, fmt.Errorf("list the open tickets: %w", err)
	}
	req, err := request(r.claim, open)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, modelTimeout)
	defer cancel()
	a, err := s.Route.Complete(ctx, model.Always(req), nil)
	failed := func(why string, err error) *Failed {
		f := s.failure(repo, r, fmt.Errorf("%s: %w", why, err))
		f.Usage, f.Model, f.Failure, f.Attempts = a.Usage, a.Last.Model, a.Last.Failure, a.Earlier
		return f
	}
	if err != nil {
		return failed("ask the model", err), nil
	}
	proposals, err := proposalsOf(a.Reply, len(r.claim), open, s.Masker)
	if err != nil {
		return failed("the model's answer cannot be used", err), nil
	}
	return &Proposed{r.ID, proposals, a.Usage, a.Last.Model, a.Earlier}, nil
}

// file names no state, so the ticket goes to triage. The key makes a repeat after a crash return the same ticket.
func (s *Service) file(ctx context.Context, repo string, r *run, i int) (event.Payload, error) {
	p := r.proposals[i]
	in := tickets.CreateInput{Repo: registry.Repo{Repo: repo}, Title: unmarked(p.Title), Body: unmarked(ticketBody(p, r.ID, r.claim)),
		Labels: []string{"harvest"}, Cause: p.Cause}
	out, err := call[tickets.Result](ctx, s, "tickets.create", in, fmt.Sprintf("harvest/%s/%d", r.ID, i))
	if err != nil {
		return nil, fmt.Errorf("file %q: %w", p.Title, err)
	}
	return &Filed{r.ID, i, out.Ticket.ID, out.Filed != nil && *out.Filed}, nil
}

func (s *Service) openTickets(ctx context.Context, repo string) (open []tickets.Ticket, _ error) {
	for _, role := range []tickets.Role{tickets.Triage, tickets.Ready, tickets.Doing} {
		in := tickets.ListInput{Repo: registry.Repo{Repo: repo}, State: s.States.Name(role)}
		for in.Limit = shownTickets; in.Limit > 0; {
			page, err := call[tickets.ListResult](ctx, s, "tickets.list", in, "")
			if err != nil {
				return nil, err
			}
			if open = append(open, page.Tickets...); page.Cursor == "" {
				break
			}
			in.Cursor, in.Limit = page.Cursor, in.Limit-len(page.Tickets)
		}
	}
	return open, nil
}

func call[R any](ctx context.Context, s *Service, op string, input any, key string) (result R, _ error) {
	data, err := json.Marshal(input)
	if err != nil {
		return result, err
	}
	out, failure := s.Registry.Call(ctx, registry.Request{Op: op, Input: data, Key: key, Actor: author, Plumbing: true,
		Caller: access.Principal{Name: access.Service, Level: access.Operator}})
	if failure != nil {
		return result, failure
	}
	err = json.Unmarshal(out, &result)
	return result, err
}
