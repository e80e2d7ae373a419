package runner

import (
	"cmp"
	"fmt"
	"strings"

	"orchestrator/internal/builds"
	"orchestrator/internal/config"
	"orchestrator/internal/text"
)

const (
	artifactLog      = "log"
	artifactSpec     = "spec"
	artifactGuidance = "guidance"

	outcomeMerged = "merged"

	maxStarts    = 10
	maxChases    = 20
	maxConflicts = 50
)

type verb int

const (
	wait verb = iota
	// acknowledge takes in a pause, a resume or an answer.
	acknowledge
	runStep
	publish
	merge
	cleanUp
)

// move is what a build needs next.
type move struct {
	verb verb
	step int
	// recheck runs a check on a commit that it has not seen, and drops what it changes.
	recheck bool
}

func (s *state) next() move {
	switch {
	case s.Status.Finished():
		return move{verb: cleanUp}
	case s.at.Landing: // the base may have the commit already
		return move{verb: merge}
	case s.Pending == builds.Abort:
		return move{verb: cleanUp}
	case s.Pending != "", s.Answer != nil:
		return move{verb: acknowledge}
	case s.Status == builds.Paused, s.Status == builds.Blocked, len(s.steps) == 0:
		return move{verb: wait}
	case !s.at.Through:
		return move{verb: runStep, step: max(0, s.find(s.at.Next))}
	}
	for i, step := range s.steps {
		if r := s.at.Steps[step.Name]; s.isCheck(i) && r.Passed != s.at.Commit && (!r.Dismissed || !step.Review) {
			return move{verb: runStep, step: i, recheck: true}
		}
	}
	switch {
	case s.at.Verified != s.at.Commit:
		return move{verb: publish}
	case s.AutoMerge:
		return move{verb: merge}
	}
	return move{verb: wait}
}

func (s *state) acknowledge() {
	switch {
	case s.Pending == builds.Pause:
		s.emit(builds.TypePaused, builds.Facts{})
	case s.Pending == builds.Resume:
		s.emit(builds.TypeResumed, builds.Facts{})
	case s.Answer != nil:
		s.answered(s.Answer)
	}
}

func (s *state) answered(a *builds.Answered) {
	s.emit(builds.TypeAnswerApplied, builds.Facts{Resolution: a.Resolution})
	why, failed := s.at.Block, s.find(s.at.Failed)
	s.at.Block, s.at.Starts, s.at.Chases, s.at.Verified = "", 0, 0, ""
	switch {
	case a.Resolution == builds.ReviseSpec:
		s.attach(artifactSpec, a.Body)
		s.restart(progress{})
	case a.Resolution == builds.Guidance:
		s.attach(artifactGuidance, a.Text)
		s.at.Guided = true
		switch {
		case why == byConflict, why == byLoss:
			s.restart(progress{Guided: true, FailureLog: s.at.FailureLog})
		case why == byStep && failed >= 0:
			s.goTo(cmp.Or(s.steps[failed].OnFail, s.at.Failed))
		case s.at.Through: // no step is left to read it, and the work must not merge without it
			s.goTo("")
		}
	case a.Resolution == builds.Retry && s.at.Unmerged != "": // the fault may be the base's, and mended since
		s.at.Commit, s.at.Unmerged = s.at.Unmerged, ""
	case why != byStep || failed < 0: // what was being tried is tried again
	case a.Resolution == builds.Dismiss:
		s.edit(s.at.Failed, func(r *record) { r.Dismissed = true })
		s.passed(failed)
	case a.Resolution == builds.RoundCeiling:
		s.edit(s.at.Failed, func(r *record) { r.Ceiling = a.Ceiling })
		s.goRound(s.steps[failed])
	}
}

// restart drops the work, so that the steps begin again on the present base.
func (s *state) restart(from progress) {
	from.Offered, from.Parcel = s.at.Offered, s.at.Parcel // the next parcel replaces it
	s.at = from
	s.lapse()
}

// lapse withdraws consent that was given to a commit which is being replaced.
func (s *state) lapse() {
	if s.Consent != "" {
		s.emit(builds.TypeConsentLapsed, builds.Facts{Commit: s.Consent})
	}
}

func (s *state) goTo(step string) { s.at.Next, s.at.Through = step, false }

// goRound goes back to a failed step's on_fail, if it has a round left.
func (s *state) goRound(step config.Step) bool {
	r := s.at.Steps[step.Name]
	if step.OnFail == "" || r.Rounds >= cmp.Or(r.Ceiling, step.MaxRounds) {
		return false
	}
	s.edit(step.Name, func(r *record) { r.Rounds++ })
	s.goTo(step.OnFail)
	return true
}

func (s *state) passed(i int) {
	if s.at.Failed == s.steps[i].Name || s.at.Failed == "" {
		s.at.Failed, s.at.FailureLog = "", 0
	}
	if s.at.Through = s.at.Through || i == len(s.steps)-1; !s.at.Through {
		s.at.Next = s.steps[i+1].Name
	}
}

// begin records that a step starts, on base if it is the first. It returns false if the step must not run.
func (s *state) begin(m move, base string) bool {
	name := s.steps[m.step].Name
	if s.at.Starts++; s.at.Starts > maxStarts {
		s.escalate(byTrouble, builds.Facts{Question: fmt.Sprintf("Step %s was interrupted %d times, so it may be what stops the daemon. Answer with retry to run it again.", name, maxStarts)})
		return false
	}
	if s.at.Commit == "" {
		s.at.Commit, s.at.Base = base, base
	}
	s.emit(builds.TypePhaseStarted, builds.Facts{Phase: name, Recheck: m.recheck})
	return true
}

// result is how a command ended.
type result struct {
	// failure is empty if it passed.
	failure string
	// verdict says that it ran to its end, so that a review's failure is its findings.
	verdict      bool
	log, commit  string
	observations []string
}

func (s *state) ended(m move, out result) {
	step := s.steps[m.step]
	wrote := out.commit != s.at.Commit
	s.at.Commit, s.at.Starts, s.at.Verified = out.commit, 0, ""
	s.edit(step.Name, func(r *record) { r.Wrote, r.Dismissed, r.Passed = r.Wrote || wrote, false, "" })
	for _, summary := range out.observations {
		s.emit(builds.TypeObservation, builds.Facts{Phase: step.Name, Summary: summary})
	}
	if wrote {
		s.at.Unmerged = ""
		s.lapse()
	}
	if out.failure == "" {
		s.emitLog(builds.TypePhaseCompleted, builds.Facts{Phase: step.Name, Recheck: m.recheck}, out.log)
		s.edit(step.Name, func(r *record) { r.Passed = out.commit })
		s.passed(m.step)
		return
	}
	facts, again := builds.Facts{Phase: step.Name, Recheck: m.recheck, Error: out.failure}, s.goRound(step)
	if again {
		facts.Next = step.OnFail
	}
	s.at.Failed, s.at.FailureLog = step.Name, s.emitLog(builds.TypePhaseFailed, facts, out.log)
	if again {
		return
	}
	ask := builds.Facts{Phase: step.Name}
	answers := "guidance, retry"
	if step.OnFail != "" {
		ask.Rounds = s.at.Steps[step.Name].Rounds
		answers += fmt.Sprintf(", review-round-ceiling (it has had %d)", ask.Rounds)
	}
	if step.Review && out.verdict {
		ask.Kind = builds.KindReview
		answers += ", dismiss"
	}
	ask.Question = fmt.Sprintf("Step %s failed: %s. Answer with %s or revise-spec.%s", step.Name, out.failure, answers, ending(out.log))
	s.escalate(byStep, ask)
}

func ending(log string) string {
	if log = strings.TrimSpace(log); log == "" {
		return ""
	}
	return " Its log ends:\n" + text.Tail(log, 600)
}

func (s *state) escalate(why block, ask builds.Facts) {
	s.at.Block, s.at.Landing = why, false
	ask.ID, ask.Kind = fmt.Sprint("escalation-", s.Seq+int64(len(s.entries))+1), cmp.Or(ask.Kind, builds.KindCheck)
	s.emit(builds.TypeEscalation, ask)
}

func (s *state) setupFailed(out result) {
	if len(s.at.Steps) == 0 {
		s.at.Commit = "" // no work is lost, and the mend may be a commit to the base
	}
	s.emitLog(builds.TypeSetupFailed, builds.Facts{Error: out.failure}, cmp.Or(out.log, out.failure+"\n"))
	s.escalate(byTrouble, builds.Facts{Question: fmt.Sprintf("The workspace could not be set up: %s. Mend that, and answer with retry.%s", out.failure, ending(out.log))})
}

func (s *state) troubled(doing string, err error) {
	s.escalate(byTrouble, builds.Facts{Question: fmt.Sprintf("The build is green, but %s failed: %s. Mend that, and answer with retry.", doing, text.Line(err.Error(), 1000))})
}

func (s *state) lost(why error) {
	s.escalate(byLoss, builds.Facts{Question: fmt.Sprintf("Commit %s was made by another daemon, or on another disk, and %s. "+
		"Answer with guidance or revise-spec to do it again on the present base, or with retry once the daemon that has it leads.", s.at.Commit, text.Line(why.Error(), 600))})
}

func (s *state) published(pr builds.PullRequest) {
	if s.PR == nil || s.PR.State != "open" {
		s.emit(builds.TypePROpened, builds.Facts{Commit: s.at.Commit, Number: pr.Number, URL: pr.URL})
	}
	s.emit(builds.TypeVerified, builds.Facts{Commit: s.at.Commit})
	s.at.Verified, s.at.Offered, s.at.Unmerged = s.at.Commit, s.at.Commit, ""
}

func (s *state) landing() {
	if !s.at.Landing {
		s.at.Landing = true
		s.emit(builds.TypeMerging, builds.Facts{Commit: s.at.Commit})
	}
}

// landed takes in what came of trying to merge.
func (s *state) landed(l Landing) {
	s.at.Landing = false
	switch {
	case l.Merged:
		s.emit(builds.TypePRMerged, builds.Facts{Commit: s.at.Commit})
		s.emit(builds.TypeCompleted, builds.Facts{Outcome: outcomeMerged})
	case l.Held && s.Pending == builds.Pause:
		s.acknowledge()
	case l.Held: // the pause was withdrawn meanwhile
		s.at.Landing = true
	case len(l.Conflicts) > 0:
		files := l.Conflicts[:min(len(l.Conflicts), maxConflicts)]
		list := strings.Join(files, "\n")
		s.at.Failed = ""
		s.at.FailureLog = s.emitLog(builds.TypePRConflicted, builds.Facts{Base: l.Base, Files: files}, "The work conflicted with the base branch in:\n"+list+"\n")
		s.escalate(byConflict, builds.Facts{Question: "The work conflicts with the base branch. Answer with guidance or revise-spec to do it again " +
			"on the present base, or with retry to try the merge again. The conflicts are in:\n" + text.Cut(list, 1000)})
	case s.at.Chases >= maxChases:
		s.troubled("merging", fmt.Errorf("the base branch moved %d times while it was being verified", maxChases))
	default:
		s.at.Chases++
		s.at.Commit, s.at.Unmerged, s.at.Base = l.Updated, s.at.Commit, l.Base
		s.emit(builds.TypeBaseMerged, builds.Facts{Base: l.Base, Commit: l.Updated})
	}
}

func (s *state) aborted() {
	if s.PR != nil {
		s.emit(builds.TypePRClosed, builds.Facts{})
	}
	s.emit(builds.TypeAborted, builds.Facts{})
}
