package builds

import (
	"context"
	"strings"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
)

// Expectation ties a decision to the build as its maker saw it.
type Expectation struct {
	Expected string `json:"expected,omitzero" jsonschema:"maxLength=128" jsonschema_description:"The basis from builds.get. If the build's has changed since, the call is a conflict."`
}

// ControlInput is the input of builds.control.
type ControlInput struct {
	Ref
	Action Action `json:"action" jsonschema:"required,enum=pause,enum=cancel-pause,enum=resume,enum=auto-merge-on,enum=auto-merge-off,enum=abort,enum=discard" jsonschema_description:"What to do. cancel-pause withdraws a pause that has not taken hold; discard is for queued builds only."`
	Expectation
}

// The kinds of ControlResult.
const (
	// KindRequested waits for the runner's acknowledgement.
	KindRequested = "requested"
	// KindApplied has taken effect.
	KindApplied = "applied"
	// KindAnswerRequired changed nothing: the build is blocked.
	KindAnswerRequired = "answer-required"
	// KindAnswered is the result of builds.answer.
	KindAnswered = "answered"
)

// ControlResult is the result of builds.control and builds.answer.
type ControlResult struct {
	Kind          string   `json:"kind"`
	Slug          string   `json:"slug"`
	Status        Status   `json:"status"`
	Seq           int64    `json:"seq,omitzero"`
	EscalationIDs []string `json:"escalationIds,omitzero"`
}

func (s *Service) control(ctx context.Context, call *registry.Call, in *ControlInput) (ControlResult, error) {
	out, err := s.operate(ctx, call, &in.Ref, in.Expected, func(b *Build) (event.Plan, error) { return b.control(in.Action, call.Intent.Actor) })
	if err == nil && in.Action == Discard && s.AfterDiscard != nil {
		s.AfterDiscard(ctx, in.Repo.Repo, in.Slug)
	}
	return out, err
}

const (
	maxAnswer = 16 << 10
	maxSpec   = 64 << 10
)

// AnswerInput is the input of builds.answer.
type AnswerInput struct {
	Ref
	Resolution Resolution `json:"resolution" jsonschema:"required,enum=guidance,enum=retry,enum=dismiss,enum=review-round-ceiling,enum=revise-spec" jsonschema_description:"guidance hands text to the step; retry runs it again; dismiss sets review findings aside, never a failed check; review-round-ceiling allows more rounds; revise-spec restarts with a new spec."`
	Text       string     `json:"text,omitzero" jsonschema_description:"The guidance, or the reason for another resolution. At most 16 KiB."`
	Ceiling    int        `json:"ceiling,omitzero" jsonschema:"minimum=1,maximum=100" jsonschema_description:"For review-round-ceiling only: the rounds to allow."`
	Body       string     `json:"body,omitzero" jsonschema_description:"For revise-spec only: the new spec, at most 64 KiB. By default the ticket's text."`
	Expectation
}

// Canonicalise checks that the fields go with the resolution.
func (in *AnswerInput) Canonicalise() error {
	switch {
	case len(in.Text) > maxAnswer:
		return fault.TooLarge("text", len(in.Text), maxAnswer)
	case len(in.Body) > maxSpec:
		return fault.TooLarge("body", len(in.Body), maxSpec)
	case in.Resolution == Guidance && strings.TrimSpace(in.Text) == "":
		return fault.Invalid("text: is required for %s", Guidance)
	case (in.Resolution == RoundCeiling) != (in.Ceiling != 0):
		return fault.Invalid("ceiling: is required for %s, and goes with no other resolution", RoundCeiling)
	case in.Resolution != ReviseSpec && in.Body != "":
		return fault.Invalid("body: goes only with %s; put other words in text", ReviseSpec)
	}
	return nil
}

func (s *Service) answer(ctx context.Context, call *registry.Call, in *AnswerInput) (ControlResult, error) {
	a := Answered{Resolution: in.Resolution, Text: in.Text, Ceiling: in.Ceiling, Body: in.Body}
	// The ticket's text goes into the answer, so that what is approved is what is built.
	if a.Resolution == ReviseSpec && strings.TrimSpace(a.Body) == "" && s.SpecOf != nil {
		run, err := s.Run(ctx, in.Repo.Repo, in.Slug)
		if err == nil && run.Ticket != "" {
			a.Body, err = s.SpecOf(ctx, in.Repo.Repo, run.Ticket)
		}
		if err != nil {
			return ControlResult{}, err
		}
	}
	return s.operate(ctx, call, &in.Ref, in.Expected, func(b *Build) (event.Plan, error) { return b.answer(a) })
}

// operate writes an operator's decision about a build that must exist.
func (s *Service) operate(ctx context.Context, call *registry.Call, ref *Ref, expected string, decide func(*Build) (event.Plan, error)) (ControlResult, error) {
	return aggregate.Write(ctx, s.store, ref.id(), call.Intent, func(tx *aggregate.Tx[*Build]) (ControlResult, error) {
		b := tx.State
		if b.seq == 0 {
			return ControlResult{}, ref.missing()
		}
		plan, err := decide(b)
		if err == nil && expected != "" && expected != b.basis() {
			err = fault.New(fault.Conflict, "the attempt, commit, questions or auto-merge of build %s changed after you read it, so nothing was done; look at it again", b.slug)
		}
		if err == nil {
			err = tx.Do(plan)
		}
		if err != nil {
			return ControlResult{}, err
		}
		out := ControlResult{Kind: KindApplied, Slug: b.slug, Status: b.Status(), Seq: b.seq}
		if len(plan.Events) == 0 {
			out.Kind, out.Seq, out.EscalationIDs = KindAnswerRequired, 0, b.escalationIDs()
		} else if a, ok := plan.Events[0].(*Answered); ok {
			out.Kind, out.EscalationIDs = KindAnswered, a.EscalationIDs
		} else if b.pending != nil && b.pending.Seq == b.seq {
			out.Kind = KindRequested
		}
		return out, nil
	})
}
