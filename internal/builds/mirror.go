package builds

import (
	"context"
	"slices"
	"strconv"

	"orchestrator/internal/aggregate"
)

// The states of a pull request.
const (
	PullOpen       = "open"
	PullConflicted = "conflicted"
	PullMerged     = "merged"
	PullClosed     = "closed"
)

// RunSlug names the build that mirrors a run.
func RunSlug(run int64) string { return "gh-" + strconv.FormatInt(run, 10) }

// Sighting is one attempt of a workflow run, as it stood at some time.
type Sighting struct {
	External
	Stage                        Stage
	Commit, Branch, URL, PullURL string
	// Command is the same for the runs that do the same work on a commit.
	Command string
	// Default says whether it ran on the default branch, if that is known.
	Default    *bool
	Conclusion string
	// Error, Cause and Log are those of a red attempt.
	Error, Cause, Log string
	// Muted keeps all the build's events from waking anybody, and Quiet those of this sighting.
	Muted, Quiet bool
}

// Red reports whether a run's or a job's conclusion is a failure.
func Red(conclusion string) bool {
	return conclusion == "failure" || conclusion == "timed_out" || conclusion == "startup_failure"
}

// MarkOf returns the latest that has been recorded of a run.
func (s *Service) MarkOf(repo string, run int64) Mark {
	head, _ := s.store.Head(ID(repo, RunSlug(run)))
	return head.Summary.Link.Mark
}

// Linked returns a repository's builds whose links are wanted, newest first.
func (s *Service) Linked(repo string, wanted func(Link) bool) (found []*Summary) {
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	if shelf := s.index.repos[repo]; shelf != nil {
		for _, b := range shelf.builds {
			if wanted(b.Link) {
				found = append(found, new(*b))
			}
		}
	}
	slices.SortFunc(found, func(a, b *Summary) int { return byAge(b, a) })
	return found
}

// Mirror brings a run's build up to a sighting, in one commit. One that is no news writes nothing.
func (s *Service) Mirror(ctx context.Context, repo string, r Sighting) error {
	slug := RunSlug(r.Run)
	id, mark := ID(repo, slug), Mark{r.Attempt, r.Stage}
	return s.store.Update(ctx, id, func(tx *aggregate.Tx[*Build]) error {
		b := tx.State
		if !mark.After(b.mirror.Mark) {
			return nil
		}
		if r.PullRequest == 0 && b.external != nil { // GitHub lists only the open ones
			r.PullRequest = b.external.PullRequest
		}
		ours := b.rerunOf > 0 && r.Attempt == b.rerunOf+1 || b.pendingAction() == Abort && r.Attempt == b.mirror.Attempt
		facts := meta{Commit: r.Commit, Branch: r.Branch, URL: r.URL, External: &r.External, Mirror: &mirror{mark, r.Muted, r.Default}}
		for _, entry := range b.catchUp(r) {
			var m meta
			if entry.Facts.Outcome != superseded {
				m, facts = facts, meta{}
			}
			m.Repo, m.Slug = repo, slug
			m.Quiet = r.Muted || r.Quiet || ours || r.Conclusion == "cancelled" || entry.Facts.Outcome == superseded
			if b.seq == 0 {
				m.Order = s.index.nextOrder(tx.Now)
			}
			if err := s.enter(ctx, tx, id, entry, m); err != nil {
				return err
			}
		}
		return nil
	})
}

// superseded is the outcome of an attempt whose end was never heard.
const superseded = "superseded"

// catchUp lists the events between what the build knows and a later sighting.
func (b *Build) catchUp(r Sighting) (entries []Entry) {
	add := func(eventType string, f Facts) { entries = append(entries, Entry{Type: eventType, Facts: f}) }
	known := b.mirror.Stage
	if r.Attempt > b.mirror.Attempt {
		if known != 0 && !b.stage.Finished() {
			add(TypeCompleted, Facts{Outcome: superseded})
		}
		add(TypeCreated, Facts{Queued: r.Stage == Waiting, Command: r.Command})
		known = Waiting
	}
	if b.pr == nil && r.PullRequest > 0 {
		add(TypePROpened, Facts{Number: int64(r.PullRequest), URL: r.PullURL})
	}
	if known < Working && r.Stage >= Working {
		add(TypePhaseStarted, Facts{Phase: r.Workflow})
	}
	switch {
	case r.Stage != Concluded:
		return entries
	case r.Conclusion == "cancelled":
		add(TypeAborted, Facts{})
		return entries
	case r.Conclusion == "success":
		add(TypePhaseCompleted, Facts{Phase: r.Workflow})
	case Red(r.Conclusion):
		entries = append(entries, Entry{TypePhaseFailed, Facts{Phase: r.Workflow, Error: r.Error, Cause: r.Cause}, map[string]string{"log": r.Log}})
	}
	add(TypeCompleted, Facts{Outcome: r.Conclusion})
	return entries
}

// Lags reports whether the build has yet to record that its pull request is in a state.
func (l Link) Lags(state string) bool {
	// The runner says for itself when it has resolved a conflict.
	resolving := l.Own && l.PullState == PullConflicted && state == PullOpen
	return l.PullState != state && l.PullState != PullMerged && !resolving
}

// MirrorPull records a pull request's state on each of its builds. At most one
// of the events can wake: that of the runner's build, or else of the newest.
func (s *Service) MirrorPull(ctx context.Context, repo string, pr PullRequest, quiet bool) error {
	all := s.Linked(repo, func(l Link) bool { return l.Pull == pr.Number })
	loud := slices.IndexFunc(all, func(b *Summary) bool { return b.Link.Own })
	if loud < 0 {
		loud = slices.IndexFunc(all, func(b *Summary) bool { return !b.Link.Muted })
	}
	entry := Entry{Type: "pr." + pr.State, Facts: Facts{Number: pr.Number, URL: pr.URL}}
	if pr.State == PullOpen {
		entry.Type = TypePROpened
	}
	for i, build := range all {
		if !build.Link.Lags(pr.State) {
			continue
		}
		id := ID(repo, build.Slug)
		err := s.store.Update(ctx, id, func(tx *aggregate.Tx[*Build]) error {
			b := tx.State
			// A runner that is merging or closing records the result itself.
			busy := b.ticket != "" && !b.stage.Finished() && (b.merging || b.pendingAction() == Abort)
			if l := b.link(); busy || l.Pull != pr.Number || !l.Lags(pr.State) {
				return nil
			}
			return s.enter(ctx, tx, id, entry, meta{Quiet: quiet || i != loud})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// MirrorDeleted quietly ends the attempt that a build awaits of a run that GitHub no longer has.
func (s *Service) MirrorDeleted(ctx context.Context, repo string, run int64) error {
	r, err := aggregate.View(ctx, s.store, ID(repo, RunSlug(run)), func(b *Build) (r Sighting, _ error) {
		if b.link().Awaited {
			r = Sighting{External: *b.external, Stage: Concluded, Conclusion: "deleted", Default: b.mirror.Default, Muted: b.mirror.Muted, Quiet: true}
			r.Attempt = max(r.Attempt, b.rerunOf+1)
		}
		return r, nil
	})
	if err != nil || r.Run == 0 {
		return err
	}
	return s.Mirror(ctx, repo, r)
}
