package builds

import (
	"context"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// Subject is a build as something that acts on its CI sees it.
type Subject struct {
	// External is nil unless the build mirrors a run.
	External *External
	Commit   string
	// PullRequest is 0 unless the daemon itself learnt the number: a reporter could name any.
	PullRequest int
	// Abort is the seq of the abort that has yet to take hold, or 0.
	Abort int64
	// Proposal shows the build, and lacks only a summary.
	Proposal event.Proposal
}

// Subject reads a build that must exist.
func (s *Service) Subject(ctx context.Context, ref *Ref) (Subject, error) {
	return view(ctx, s, ref, func(b *Build) (Subject, error) {
		out := Subject{External: b.external, Commit: b.commit, Proposal: b.plan("").Proposal}
		if b.external != nil {
			out.PullRequest = b.external.PullRequest
		} else if b.ticket != "" && b.pr != nil {
			out.PullRequest = int(b.pr.Number)
		}
		if b.pendingAction() == Abort {
			out.Abort = b.pending.Seq
		}
		return out, nil
	})
}

// NoteRerun records on the build that an attempt's rerun is about to be asked for, unless it says so already.
func (s *Service) NoteRerun(ctx context.Context, ref *Ref, by event.Actor, attempt int) error {
	return s.noteIf(ctx, ref, by, &event.Open{Type: typeRerunRequested, Value: []byte("{}")},
		func(b *Build) bool { return b.mirror.Attempt == attempt && b.rerunOf != attempt })
}

// WithdrawRerun undoes NoteRerun, so that the next attempt is somebody else's and can wake.
func (s *Service) WithdrawRerun(ctx context.Context, ref *Ref, by event.Actor, attempt int) error {
	return s.noteIf(ctx, ref, by, &event.Open{Type: typeRerunWithdrawn, Value: []byte("{}"), Meta: []byte(`{"quiet":true}`)},
		func(b *Build) bool { return b.rerunOf == attempt })
}

func (s *Service) noteIf(ctx context.Context, ref *Ref, by event.Actor, note *event.Open, due func(*Build) bool) error {
	return s.store.Update(ctx, ref.id(), func(tx *aggregate.Tx[*Build]) error {
		if due(tx.State) {
			tx.Emit(by, note)
		}
		return nil
	})
}

func (b *Build) noEqual(what string) error {
	return fault.Refused("build %s is a GitHub Actions run, and GitHub has no equal for %s; use builds.control with abort, builds.rerun or builds.comment", b.slug, what)
}
