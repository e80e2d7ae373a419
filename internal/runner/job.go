package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"orchestrator/internal/builds"
	"orchestrator/internal/checkout"
	"orchestrator/internal/fault"
	"orchestrator/internal/text"
	"orchestrator/internal/tickets"
)

// job is one move of one build.
type job struct {
	*Runner
	tickets.Claim
	move
	cancel context.CancelFunc
}

func (j *job) branch() string { return branchPrefix + strings.TrimPrefix(j.Build, slugPrefix) }

func titleOf(spec string) string {
	first, _, _ := strings.Cut(strings.TrimSpace(spec), "\n")
	return text.Line(first, 72)
}

// load returns the claim's build, which it creates if the claim is all there is so far.
func (j *job) load(ctx context.Context) (*state, error) {
	run, err := j.Builds.Run(ctx, j.repo, j.Build)
	if err == nil && run.Seq == 0 {
		if err = j.Builds.Advance(ctx, j.repo, j.Build, j.create); err == nil {
			run, err = j.Builds.Run(ctx, j.repo, j.Build)
		}
	}
	if err != nil {
		return nil, err
	}
	if run.Ticket != j.Ticket { // somebody else's build has the slug, so the claim is given up
		run = builds.Run{Status: builds.Aborted}
	}
	return stateOf(run, j.Source.Repo.Steps)
}

func (j *job) create(run builds.Run) (builds.Advance, error) {
	if run.Seq > 0 {
		return builds.Advance{}, nil
	}
	set := j.Repository.Settings(j.repo)
	return builds.Advance{Ticket: j.Ticket, Branch: j.branch(), Entries: []builds.Entry{{
		Type:      builds.TypeCreated,
		Facts:     builds.Facts{Ticket: j.Ticket, Queued: set.Paused || !j.room(runStep), AutoMerge: set.AutoMergeDefault},
		Artifacts: map[string]string{artifactSpec: j.Spec},
	}}}, nil
}

// record commits a decision about a build that has not finished.
func (j *job) record(ctx context.Context, decide func(*state)) error {
	if err := ctx.Err(); err != nil {
		return err // what was cut short has no result
	}
	return j.Builds.Advance(ctx, j.repo, j.Build, func(run builds.Run) (builds.Advance, error) {
		s, err := stateOf(run, j.Source.Repo.Steps)
		if err != nil || run.Status.Finished() {
			return builds.Advance{}, err
		}
		decide(s)
		return s.advance()
	})
}

// commence records the start of the move, unless a control has come in since it
// was chosen. It returns the state to work from, or nil.
func (j *job) commence(ctx context.Context, begin func(*state) bool) (from *state, _ error) {
	err := j.record(ctx, func(s *state) {
		if from = nil; s.next() == j.move && begin(s) {
			from = s
		}
	})
	if err != nil {
		return nil, err
	}
	return from, nil
}

func (j *job) do(ctx context.Context) error {
	s, err := j.load(ctx)
	if err != nil || s.next() != j.move {
		return err
	}
	if j.verb != cleanUp {
		if err := j.recall(ctx, s.at); err != nil {
			return j.unrecalled(ctx, err)
		}
	}
	change := Change{Ticket: j.Ticket, Title: titleOf(j.Spec), Branch: j.branch(), Commit: s.at.Commit, Offered: s.at.Offered}
	switch j.verb {
	case runStep:
		return j.runStep(ctx, s)
	case publish:
		return j.publish(ctx, change)
	case merge:
		return j.merge(ctx, change)
	default:
		return j.cleanUp(ctx, s)
	}
}

// unrecalled blocks a build whose commit cannot be had, unless the store is at fault.
func (j *job) unrecalled(ctx context.Context, why error) error {
	if fault.HasCode(why, fault.CodeUnavailable) {
		return why
	}
	_, err := j.commence(ctx, func(s *state) bool {
		if errors.Is(why, errLost) {
			s.lost(why)
		} else {
			s.setupFailed(failure("fetching the work", why))
		}
		return false
	})
	return err
}

func (j *job) runStep(ctx context.Context, s *state) (err error) {
	unready := func(out result) error { return j.record(ctx, func(s *state) { s.setupFailed(out) }) }
	var base string
	if s.at.Commit == "" {
		if _, base, err = j.Source.Base(ctx); err != nil {
			return unready(failure("finding the base branch", err))
		}
	}
	if s, err = j.commence(ctx, func(s *state) bool { return s.begin(j.move, base) }); s == nil {
		return err
	}
	in, err := j.inputs(ctx, s.at)
	if err != nil {
		return err
	}
	w := j.workspace()
	if at, _ := j.workspaces.LoadAndDelete(j.Build); at != s.at.Commit {
		if out := w.create(ctx, s.at.Commit); out.failure != "" {
			return unready(out)
		}
	}
	out, clean := w.step(ctx, s.steps[j.step], s.at.Commit, in)
	if clean {
		j.workspaces.Store(j.Build, out.commit)
	}
	return j.recordWork(ctx, s.at, out.commit, "", func(s *state) { s.ended(j.move, out) })
}

// recordWork is record for a decision that may take the build on to a new commit.
func (j *job) recordWork(ctx context.Context, from progress, commit, base string, decide func(*state)) error {
	p, err := j.carry(ctx, from, commit, base)
	if err != nil {
		return err
	}
	unused := p
	err = j.record(ctx, func(s *state) {
		decide(s)
		if unused = p; s.at.Commit == commit {
			unused, s.at.Parcel = s.at.Parcel, p
		}
		from = s.at
	})
	if err == nil {
		j.shed(ctx, unused, from.Parcel)
	}
	return err
}

func failure(doing string, err error) result {
	return result{failure: fmt.Sprintf("%s: %s", doing, text.Line(err.Error(), 1000))}
}

func (j *job) inputs(ctx context.Context, at progress) (in inputs, err error) {
	in.spec, err = j.Builds.Read(ctx, j.repo, j.Build, artifactSpec, 0)
	if err == nil && at.Guided {
		in.guidance, err = j.Builds.Read(ctx, j.repo, j.Build, artifactGuidance, 0)
	}
	if err == nil && at.FailureLog > 0 {
		in.failure, err = j.Builds.Read(ctx, j.repo, j.Build, artifactLog, at.FailureLog)
	}
	return in, err
}

func (j *job) publish(ctx context.Context, c Change) error {
	pr, err := j.Forge.Publish(ctx, c)
	return j.record(ctx, func(s *state) {
		if err != nil {
			s.troubled("publishing", err)
		} else {
			s.published(pr)
		}
	})
}

// merge first commits to merging, under the lock that controls take. After that
// they are refused, so none is acknowledged and then overtaken. Only a pause of the
// whole repository gets in, and stops every later try.
func (j *job) merge(ctx context.Context, c Change) error {
	s, err := j.commence(ctx, func(s *state) bool { s.landing(); return true })
	if s == nil {
		return err
	}
	c.Held = s.Pending == builds.Pause
	l, err := j.Forge.Merge(ctx, c)
	if err != nil {
		return j.record(ctx, func(s *state) { s.troubled("merging", err) })
	}
	if l.Merged {
		if err := j.Tracker.Settle(ctx, j.repo, j.Claim, true); err != nil {
			return err
		}
	}
	return j.recordWork(ctx, s.at, l.Updated, l.Base, func(s *state) { s.landed(l) })
}

// cleanUp releases the claim last, so that a crash on the way brings it back here.
func (j *job) cleanUp(ctx context.Context, s *state) error {
	j.workspaces.Delete(j.Build)
	// Litter is no reason to keep a build from ending.
	litter := errors.Join(checkout.RemoveTree(j.workspace().root), j.Forge.Close(ctx, j.branch()))
	if errors.Is(litter, ErrLater) {
		return litter
	} else if litter != nil && ctx.Err() == nil {
		slog.Warn("a build's workspace, pull request or branch was left behind", "repo", j.repo, "build", j.Build, "error", litter)
	}
	if s.Outcome != outcomeMerged {
		if err := j.Tracker.Settle(ctx, j.repo, j.Claim, false); err != nil {
			return err
		}
	}
	if !s.Status.Finished() {
		if err := j.record(ctx, (*state).aborted); err != nil {
			return err
		}
	}
	j.shed(ctx, s.at.Parcel, parcel{})
	if err := ctx.Err(); err != nil {
		return err
	}
	return j.Tracker.Release(ctx, j.repo, j.Claim)
}
