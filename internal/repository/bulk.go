package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
)

type bulkInput struct {
	registry.Repo
	Action builds.Action `json:"action" jsonschema:"required,enum=pause,enum=resume" jsonschema_description:"pause also turns intake off, and resume turns it on."`
}

// Progress is the result of repository.bulk_control, and the progress of one that stopped partway.
type Progress struct {
	Settings
	// Done has the builds that were asked to pause or resume.
	Done      []string  `json:"done"`
	Skipped   []Skipped `json:"skipped"`
	Remaining []string  `json:"remaining,omitzero"`
}

// Skipped is a build that the action did not fit when its turn came.
type Skipped struct {
	Slug   string `json:"slug"`
	Reason string `json:"reason"`
}

// walk is stored as the result of the repository's commit, so that a repeat of the call visits the same builds.
type walk struct {
	Settings Settings        `json:"settings"`
	Targets  []builds.Target `json:"targets"`
}

// holdAll plans the repository's part of a bulk action, under the rules of all that it will do.
func (s *state) holdAll(in *bulkInput, targets []builds.Target, by event.Actor) event.Plan {
	plan := event.Plan{Events: []event.Payload{&Paused{in.Repo.Repo}}}
	plan.Preview.Summary = fmt.Sprintf("Pause the repository: hold its queue, turn intake off and pause %d active builds.", len(targets))
	plan.Effects = []string{toolSettings + ":" + string(Intake)}
	if in.Action == builds.Resume {
		plan.Events = []event.Payload{&Resumed{in.Repo.Repo}}
		plan.Preview.Summary = fmt.Sprintf("Resume the repository: release its queue, turn intake on and resume %d builds.", len(targets))
		undoes(&plan, by, "Stopped by", max(s.pausedByPerson, s.closedByPerson))
	}
	for _, t := range targets {
		if effect := "builds.control:" + string(t.Action); !slices.Contains(plan.Effects, effect) {
			plan.Effects = append(plan.Effects, effect)
		}
		undoes(&plan, by, "Build "+t.Slug+" was paused by", t.PausedByPerson)
	}
	plan.Preview.Show("Builds", text.Line(strings.Join(slugs(targets), ", "), 2000))
	return plan
}

func slugs(targets []builds.Target) (all []string) {
	for _, t := range targets {
		all = append(all, t.Slug)
	}
	return all
}

var errUnfinished = errors.New("the walk has not finished")

func (s *Service) bulk(ctx context.Context, call *registry.Call, in *bulkInput) (Progress, error) {
	id, plain := repourl.Key(in.Repo.Repo), aggregate.Intent{Actor: call.Intent.Actor, Key: call.Intent.Key}
	// finish stores the result of a keyed call, or returns the one that is stored.
	finish := func(out Progress, err error) (Progress, error) {
		if plain.Key == "" {
			return out, err
		}
		return aggregate.Write(ctx, s.store, id, aggregate.Intent{Key: plain.Key + "/done"}, func(*aggregate.Tx[*state]) (Progress, error) { return out, err })
	}
	if out, err := finish(Progress{}, errUnfinished); !errors.Is(err, errUnfinished) {
		return out, err
	}
	targets, err := s.builds.Targets(ctx, in.Repo.Repo, in.Action)
	if err != nil {
		return Progress{}, err
	}
	w, err := aggregate.Write(ctx, s.store, id, call.Intent, func(tx *aggregate.Tx[*state]) (walk, error) {
		err := tx.Do(tx.State.holdAll(in, targets, call.Intent.Actor))
		return walk{tx.State.summary.Settings, targets}, err
	})
	if err != nil {
		return Progress{}, err
	}
	if in.Action == builds.Pause { // a build may have started before the queue was held
		targets, err = s.builds.Targets(ctx, in.Repo.Repo, in.Action)
		for _, t := range targets {
			if !slices.Contains(w.Targets, t) {
				w.Targets = append(w.Targets, t)
			}
		}
	}
	out := Progress{Settings: w.Settings}
	for _, t := range w.Targets {
		switch failure := s.builds.Visit(ctx, plain, in.Repo.Repo, t); {
		case failure == nil:
			out.Done = append(out.Done, t.Slug)
		case fault.From(failure).Kind == fault.Refusal:
			out.Skipped = append(out.Skipped, Skipped{t.Slug, failure.Error()})
		default:
			out.Remaining, err = append(out.Remaining, t.Slug), cmp.Or(err, failure)
			if fault.HasCode(failure, fault.CodeUnavailable) {
				return out, partial(out, w.Targets, err)
			}
		}
	}
	if err != nil {
		return out, partial(out, w.Targets, err)
	}
	return finish(out, nil)
}

func partial(out Progress, targets []builds.Target, cause error) error {
	out.Remaining = append(out.Remaining, slugs(targets[len(out.Done)+len(out.Skipped)+len(out.Remaining):])...)
	failure := fault.Refused("the repository was set, but %d of %d builds were not reached; make the call again to finish. The cause: %s",
		len(out.Remaining), len(targets), fault.From(cause).Message).WithCode("bulk-partial")
	failure.Progress, _ = json.Marshal(&out) // plain values cannot fail
	return failure
}
