package githubout

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/github"
	"orchestrator/internal/registry"
)

const (
	maxReruns = 2
	completed = "completed"
)

// RerunInput is the input of builds.rerun.
type RerunInput struct{ builds.Ref }

// RerunResult is the result of builds.rerun.
type RerunResult struct {
	Slug    string `json:"slug"`
	Run     int64  `json:"run"`
	Attempt int    `json:"attempt"`
}

func (s *Service) rerun(ctx context.Context, call *registry.Call, in *RerunInput) (none RerunResult, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r, b, release, err := s.open(ctx, "builds.rerun", &in.Ref)
	if err != nil {
		return none, err
	}
	defer release()
	if b.External == nil {
		return none, fault.Refused("builds.rerun is for GitHub Actions runs, and build %s is not one", in.Slug)
	}
	id, key := ledgerID(in.Repo.Repo, "commit", b.Commit), cmp.Or(call.Intent.Key, call.NewID())
	mine, err := aggregate.View(ctx, s.store, id, func(l *ledger) (rerun, error) {
		if i := l.find(key); i >= 0 {
			return l.reruns[i], nil
		}
		return rerun{}, nil
	})
	if err != nil {
		return none, err
	}
	result := func() RerunResult { return RerunResult{in.Slug, mine.Run, mine.Attempt + 1} }
	if mine.done {
		return result(), nil
	}
	resumed := mine.Key != ""
	run, err := r.run(ctx, cmp.Or(mine.Run, b.External.Run))
	switch {
	case err != nil && resumed:
		return none, unknown("the rerun took place", r.Fault(err))
	case err != nil:
		return none, r.Fault(err)
	case resumed && mine.tookPlace(run):
		return result(), s.settle(ctx, id, &RerunSettled{Key: key})
	case !resumed:
		mine.RerunIntended = RerunIntended{Key: key, Run: b.External.Run, Attempt: run.GetRunAttempt()}
		_, err := aggregate.Write(ctx, s.store, id, intent(call, ""), func(tx *aggregate.Tx[*ledger]) (aggregate.None, error) {
			plan, err := tx.State.planRerun(in.Slug, b, run, mine.RerunIntended)
			if err == nil {
				err = tx.Do(plan)
			}
			return aggregate.None{}, err
		})
		if err != nil {
			return none, err
		}
	}
	if err := s.builds.NoteRerun(ctx, &in.Ref, call.Intent.Actor, mine.Attempt); err != nil {
		return none, err
	}
	unstarted, failure := r.askRerun(ctx, in.Slug, mine, resumed)
	if unstarted { // before the intent is settled, so that a call that resumes comes by here again
		if err := s.builds.WithdrawRerun(context.WithoutCancel(ctx), &in.Ref, call.Intent.Actor, mine.Attempt); err != nil {
			return none, err
		}
	}
	if fault.HasCode(failure, fault.CodeOutcomeUnknown) {
		return none, failure
	}
	return result(), cmp.Or(s.settle(ctx, id, &RerunSettled{Key: key, Refused: failure != nil}), failure)
}

func (r *remote) run(ctx context.Context, id int64) (*gh.WorkflowRun, error) {
	run, _, err := r.API.Actions.GetWorkflowRunByID(ctx, r.Owner, r.Name, id)
	return run, err
}

// tookPlace also counts a run that is going again, since it had ended when the intent was recorded.
func (m rerun) tookPlace(run *gh.WorkflowRun) bool {
	return run.GetRunAttempt() > m.Attempt || run.GetStatus() != completed
}

// askRerun fails with outcome-unknown, or else only if nothing was rerun.
// It also says whether GitHub was seen to have started no attempt.
func (r *remote) askRerun(ctx context.Context, slug string, mine rerun, resumed bool) (unstarted bool, _ error) {
	_, err := r.API.Actions.RerunFailedJobsByID(ctx, r.Owner, r.Name, mine.Run)
	if err == nil {
		return false, nil
	}
	// After a crash, a refusal can be due to our own first request.
	if github.InDoubt(err) || resumed {
		if run, failed := r.run(ctx, mine.Run); failed == nil && mine.tookPlace(run) {
			return false, nil
		} else if failed != nil || github.InDoubt(err) {
			return failed == nil, unknown("the rerun took place, so look at the build's attempt before you ask again", r.Fault(err))
		}
	}
	if github.Status(err) == http.StatusForbidden {
		return true, fault.Refused("build %s was not rerun: %s. GitHub refuses while a run is still running, after 30 days, and without write access to Actions. This does not count as a rerun",
			slug, fault.From(r.Fault(err)).Message)
	}
	return true, r.Fault(err)
}

// planRerun counts attempts, and not calls, so that asking again after a lost answer costs nothing.
func (l *ledger) planRerun(slug string, b builds.Subject, run *gh.WorkflowRun, next RerunIntended) (event.Plan, error) {
	used := map[RerunIntended]bool{}
	for _, r := range l.reruns {
		if r.Run != next.Run || r.Attempt != next.Attempt {
			used[RerunIntended{Run: r.Run, Attempt: r.Attempt}] = true
		} else if r.done {
			return event.Plan{}, fault.Refused("attempt %d of build %s has been rerun already; wait for the result", next.Attempt, slug)
		}
	}
	switch {
	case run.GetStatus() != completed:
		return event.Plan{}, fault.Refused("build %s is still running on GitHub, which reruns only a run that has ended. This does not count as a rerun", slug)
	case next.Attempt > b.External.Attempt:
		return event.Plan{}, fault.Refused("build %s has been rerun already, and attempt %d has yet to be recorded here; read its result first", slug, next.Attempt)
	case slices.Contains([]string{"success", "skipped", "neutral", "action_required"}, run.GetConclusion()):
		return event.Plan{}, fault.Refused("build %s ended with %s, so it has no failed jobs to rerun", slug, run.GetConclusion())
	case run.GetHeadSHA() != b.Commit: // the count is kept by commit, and a report can name any
		return event.Plan{}, fault.Refused("build %s was reported to be of commit %s, but GitHub ran it on %s", slug, b.Commit, run.GetHeadSHA())
	case len(used) >= maxReruns:
		return event.Plan{}, fault.Refused("commit %s has been rerun twice, which is the limit; treat the failure as real", b.Commit)
	}
	p := b.Proposal
	p.Preview.Summary = fmt.Sprintf("Run the failed jobs of build %s again on GitHub.", slug)
	p.Preview.Details = slices.Clone(p.Preview.Details)
	p.Preview.Show("Workflow", b.External.Workflow)
	p.Preview.Show("Rerun", fmt.Sprintf("%d of at most %d for this commit", len(used)+1, maxReruns))
	if b.External.Fork {
		p.Preview.Show("Fork", "The commit comes from a fork.")
	}
	p.Basis = event.BasisOf(b.Commit, strconv.FormatInt(next.Run, 10), strconv.Itoa(next.Attempt))
	return event.Plan{Events: []event.Payload{&next}, Proposal: p}, nil
}
