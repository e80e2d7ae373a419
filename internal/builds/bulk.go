package builds

import (
	"context"
	"math"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
)

// Target is one build's part in pausing or resuming a whole repository.
type Target struct {
	Slug   string `json:"slug"`
	Action Action `json:"action"`
	// PausedByPerson is the seq of the person's pause that the action undoes, or 0.
	PausedByPerson int64 `json:"pausedByPerson,omitzero"`
}

// forBulk is the build as a bulk action sees it. A merge may come to nothing, so it is no reason to leave the build out.
func (b *Build) forBulk() *Build {
	seen := *b
	seen.merging = false
	return &seen
}

// target returns what pausing or resuming everything means for this build, if anything.
func (b *Build) target(action Action) (Target, bool) {
	t := Target{Slug: b.slug, Action: action}
	if action == Resume && b.pendingAction() == Pause {
		t.Action = CancelPause
	}
	if action == Resume && b.pause != nil && b.pause.By.Kind == event.Human {
		t.PausedByPerson = b.pause.Seq
	}
	return t, b.misfit(t.Action) == "" && (t.Action != Resume || b.paused)
}

// Targets returns the active builds that Pause or Resume would change.
func (s *Service) Targets(ctx context.Context, repo string, action Action) (targets []Target, _ error) {
	rows, err := s.index.list(repo, "", math.MaxInt, Status.Active)
	for _, row := range rows {
		t, err := aggregate.View(ctx, s.store, ID(repo, row.Slug), func(b *Build) (Target, error) {
			if t, ok := b.forBulk().target(action); ok {
				return t, nil
			}
			return Target{}, nil
		})
		switch {
		case fault.HasCode(err, fault.CodeDamaged): // its visit fails, and the others go ahead
			targets = append(targets, Target{Slug: row.Slug, Action: action})
		case err != nil:
			return nil, err
		case t.Slug != "":
			targets = append(targets, t)
		}
	}
	return targets, err
}

// Visit asks the build for the target's action, unless the build has changed so that the target no longer describes it.
func (s *Service) Visit(ctx context.Context, intent aggregate.Intent, repo string, t Target) error {
	var merging bool
	_, err := s.operate(ctx, &registry.Call{Intent: intent}, &Ref{registry.Repo{Repo: repo}, t.Slug}, "", func(b *Build) (event.Plan, error) {
		merging, b = b.merging, b.forBulk()
		action := t.Action
		if action != Pause {
			now, _ := b.target(Resume)
			if now.PausedByPerson != t.PausedByPerson {
				return event.Plan{}, fault.Refused("build %s was paused or resumed by someone else meanwhile", b.slug)
			}
			action = now.Action
		}
		plan, err := b.control(action, intent.Actor)
		if err == nil && len(plan.Events) == 0 {
			err = fault.Refused("build %s is blocked; answer it, and then resume it", b.slug)
		}
		return plan, err
	})
	if err == nil && merging && t.Action == Pause {
		return fault.Refused("build %s is being merged at this moment; it pauses unless that try lands", t.Slug)
	}
	return err
}
