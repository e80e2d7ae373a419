package githubin

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"time"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/github"
	"orchestrator/internal/wakes"
)

const (
	perPage = 100
	// maxPages bounds how far a poll goes back after downtime.
	maxPages = 10
	// maxFollowed bounds the runs, and the pull requests, that one poll asks for singly.
	maxFollowed = 30
)

// watch polls now and then on a timer. No URL has a time or a cursor in it, so an idle poll is all 304s.
func (s *Service) watch(ctx context.Context, r *repo) {
	if wakes.Retry(ctx, func() error { return s.begin(ctx, r) }) != nil {
		return
	}
	for said := ""; ; {
		err := s.pollRuns(ctx, r)
		if err == nil {
			err = s.pollPulls(ctx, r)
		}
		if err == nil {
			said = ""
		} else if why := s.why(r, err); why != said && ctx.Err() == nil {
			said = why
			slog.Warn("GitHub could not be polled", "repo", r.URL, "error", why)
		}
		select {
		case <-time.After(r.Config.Poll.Duration):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) begin(ctx context.Context, r *repo) error {
	return s.store.Update(ctx, r.key, func(tx *aggregate.Tx[*inbox]) error {
		if tx.State.Began.IsZero() {
			tx.Emit(event.Daemon, &Began{s.started.UTC()})
		}
		return nil
	})
}

func (s *Service) pollRuns(ctx context.Context, r *repo) error {
	was, err := aggregate.View(ctx, s.store, r.key, func(x *inbox) (inbox, error) { return inbox{Began: x.Began, Polled: x.Polled}, nil })
	if err != nil {
		return err
	}
	next := *cmp.Or(was.Polled, &Polled{})
	seen, err := s.listRuns(ctx, r, func(run *Run) bool {
		if was.Polled == nil {
			return run.Updated.Before(was.Began)
		}
		return run.Run <= was.Polled.Through
	})
	if err != nil {
		return err
	}
	for _, run := range seen {
		next.Through = max(next.Through, run.Run)
		if h := &next.History; was.Polled == nil && run.Stage == builds.Concluded && run.Updated.Before(was.Began) {
			if h.Run = max(h.Run, run.Run); run.Updated.After(h.Updated) {
				h.Updated = run.Updated
			}
		}
	}
	unfollowed := s.follow(ctx, r, seen)
	runs := slices.SortedFunc(maps.Values(seen), func(a, b *Run) int { return cmp.Compare(a.Run, b.Run) })
	runs = slices.DeleteFunc(runs, func(run *Run) bool {
		return run.Stage == builds.Concluded && run.Run <= next.History.Run && !run.Updated.After(next.History.Updated) &&
			s.builds.MarkOf(r.URL, run.Run) == builds.Mark{}
	})
	return cmp.Or(s.accept(ctx, r, runs, nil, &next), unfollowed)
}

// listRuns pages back until a page ends in a run that is old.
func (s *Service) listRuns(ctx context.Context, r *repo, old func(*Run) bool) (map[int64]*Run, error) {
	seen := map[int64]*Run{}
	options := &gh.ListWorkflowRunsOptions{ListOptions: gh.ListOptions{PerPage: perPage}}
	for range maxPages {
		page, resp, err := r.API.Actions.ListRepositoryWorkflowRuns(ctx, r.Owner, r.Name, options)
		if err != nil {
			return nil, err
		}
		reached := false
		for _, w := range page.WorkflowRuns {
			if run := s.runOf(w, nil); run != nil {
				seen[run.Run], reached = run, old(run)
			}
		}
		if options.Page = resp.NextPage; reached || options.Page == 0 {
			return seen, nil
		}
	}
	slog.Warn("a poll stopped paging, so older runs are not recorded", "repo", r.URL, "runs", len(seen))
	return seen, nil
}

// follow adds the runs whose builds await news, and that the list has left behind.
func (s *Service) follow(ctx context.Context, r *repo, seen map[int64]*Run) error {
	awaited := s.builds.Linked(r.URL, func(l builds.Link) bool { return l.Awaited && seen[l.Run] == nil })
	for _, b := range awaited[:min(len(awaited), maxFollowed)] {
		w, _, err := r.API.Actions.GetWorkflowRunByID(ctx, r.Owner, r.Name, b.Link.Run)
		if gone(err) { // ending the build is what stops the asking
			err = s.builds.MirrorDeleted(ctx, r.URL, b.Link.Run)
		} else if run := s.runOf(w, nil); err == nil && run != nil {
			seen[run.Run] = run
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pollPulls asks about the builds' open pull requests. No webhook tells of a conflict that a push to the base makes.
func (s *Service) pollPulls(ctx context.Context, r *repo) error {
	var open []int
	known := map[int]bool{}
	for _, b := range s.builds.Linked(r.URL, func(l builds.Link) bool {
		return l.PullState == builds.PullOpen || l.PullState == builds.PullConflicted
	}) {
		if n := int(b.Link.Pull); !known[n] {
			known[n], open = true, append(open, n)
		}
	}
	var found []*gh.PullRequest
	if len(open) > maxFollowed {
		closed, _, err := r.API.PullRequests.List(ctx, r.Owner, r.Name,
			&gh.PullRequestListOptions{State: "closed", Sort: "updated", Direction: "desc", ListOptions: gh.ListOptions{PerPage: perPage}})
		if err != nil {
			return err
		}
		found, open = closed, open[:maxFollowed]
	}
	for _, n := range open {
		pr, _, err := r.API.PullRequests.Get(ctx, r.Owner, r.Name, n)
		if err != nil && !gone(err) {
			return err
		}
		found = append(found, pr)
	}
	var pulls []*Pull
	for _, pr := range found {
		if p := s.pullOf(pr, false); p != nil && known[pr.GetNumber()] {
			pulls = append(pulls, p)
		}
	}
	return s.accept(ctx, r, nil, pulls, nil)
}

func gone(err error) bool {
	return github.Status(err) == http.StatusNotFound || github.Status(err) == http.StatusGone
}
