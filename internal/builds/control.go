package builds

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

const (
	// effectOverride marks an agent's undoing of what a person decided.
	effectOverride  = "override"
	effectAutoMerge = "builds.control:" + string(AutoMergeOn)
)

// summaries take the build's slug and status.
var summaries = map[Action]string{
	Pause:        "Pause build %s, which is %s.",
	CancelPause:  "Withdraw the request to pause build %s, which is %s.",
	Resume:       "Resume build %s, which is %s.",
	AutoMergeOn:  "Let build %s, which is %s, merge by itself once it is green.",
	AutoMergeOff: "Stop build %s, which is %s, from merging by itself.",
	Abort:        "Abort build %s, which is %s.",
	Discard:      "Discard build %s, which is %s.",
}

// control plans a request. Resuming a blocked build plans no event, since only an answer can.
func (b *Build) control(action Action, by event.Actor) (event.Plan, error) {
	if b.external != nil && action != Abort {
		return event.Plan{}, b.noEqual(string(action))
	}
	if why := b.misfit(action); why != "" {
		return event.Plan{}, fault.Refused("%s does not fit build %s, which is %s%s", action, b.slug, b.Status(), why)
	}
	if action == Resume && b.Status() == Blocked {
		return b.plan(fmt.Sprintf("Change nothing: build %s is blocked, and needs an answer to go on.", b.slug), string(Blocked)), nil
	}
	request, summary := &Requested{Action: action}, fmt.Sprintf(summaries[action], b.slug, b.Status())
	var plan event.Plan
	switch {
	case action == AutoMergeOn:
		request.Commit = b.commit
		plan = b.plan(summary, b.commit)
	case (action == Resume || action == CancelPause) && b.pause != nil:
		plan = b.plan(summary, strconv.FormatInt(b.pause.Seq, 10))
		plan.Preview.Show("Paused by", b.pause.By.Describe())
		if by.Kind == event.Agent && b.pause.By.Kind == event.Human {
			plan.Effects = []string{effectOverride}
		}
	default:
		plan = b.plan(summary)
	}
	plan.Events = []event.Payload{request}
	return plan, nil
}

// misfit ends the sentence that refuses the action, or is empty if the action fits.
func (b *Build) misfit(action Action) string {
	status, pending := b.Status(), b.pendingAction()
	switch {
	case status.Finished():
		return "; a finished build takes no controls"
	case b.external != nil && action != Abort:
		return " on GitHub Actions, where a run can only be aborted"
	case b.merging:
		return " and being merged at this moment"
	case action == Discard && status == Queued:
		return ""
	case pending == Abort:
		return " with an abort already requested; if its runner is gone, a person can end it by reporting " + TypeAborted
	case action == Discard:
		return "; only a queued build can be discarded, so use abort"
	case action == pending && (action != Resume || status != Blocked):
		return fmt.Sprintf(" with a %s already requested", pending)
	case action == Pause && b.paused && pending != Resume:
		return "; it has already paused"
	case action == CancelPause && pending != Pause:
		return "; no pause is waiting to take hold, and one that has is undone by resume"
	case action == Resume && status != Paused && status != Blocked:
		return "; it has not paused, and a pause that is only requested is undone by cancel-pause"
	}
	return ""
}

// controls lists the actions that fit, without those that would leave the build as it is.
func (b *Build) controls() []Action {
	idle := map[Action]bool{Resume: b.Status() == Blocked, AutoMergeOn: b.autoMerge, AutoMergeOff: !b.autoMerge}
	return slices.DeleteFunc([]Action{Pause, CancelPause, Resume, AutoMergeOn, AutoMergeOff, Abort, Discard},
		func(a Action) bool { return idle[a] || b.misfit(a) != "" })
}

// resolutions lists the answers that the open escalations can take.
func (b *Build) resolutions() []Resolution {
	return slices.DeleteFunc([]Resolution{Guidance, Retry, Dismiss, RoundCeiling, ReviseSpec}, func(r Resolution) bool {
		return b.refusal(&Answered{Resolution: r, Ceiling: math.MaxInt}) != nil
	})
}

// plan shows the build under a summary. It goes stale with the facts, or if the slug
// has come to mean another attempt or commit, and not as the build makes progress.
func (b *Build) plan(summary string, facts ...string) event.Plan {
	p := event.Preview{Summary: summary}
	p.Show("Phase", b.phase)
	p.Show("Branch", b.branch)
	p.Show("Commit", b.commit)
	if f := b.failure; f != nil {
		p.Show("Failed phase", f.Phase)
		p.Show("Failure", text.Line(f.Error, 300))
	}
	for _, e := range b.escalations {
		p.Show("Question "+e.ID, shorten(e.Question, 1024))
	}
	if b.pr != nil {
		p.Show("Pull request", b.pr.URL)
	}
	p.Show("Link", b.url)
	return event.Plan{Proposal: event.Proposal{Preview: p, Basis: event.BasisOf(append(facts, b.startCommit, strconv.Itoa(b.number))...)}}
}

// basis stands for what a person decides on. A build's mere progress leaves it as it is.
func (b *Build) basis() string {
	facts := []string{strconv.Itoa(b.number), b.commit, strconv.FormatBool(b.autoMerge)}
	for _, e := range b.escalations {
		facts = append(facts, e.ID, e.Question)
	}
	return event.BasisOf(facts...)
}

func (b *Build) escalationIDs() (ids []string) {
	for _, e := range b.escalations {
		ids = append(ids, e.ID)
	}
	return ids
}

// refusal says why the answer does not fit the open escalations, if it does not.
func (b *Build) refusal(a *Answered) error {
	if b.external != nil {
		return b.noEqual("the answer " + string(a.Resolution))
	}
	if len(b.escalations) == 0 {
		return fault.Refused("build %s is %s, and has no open escalation to answer", b.slug, b.Status())
	}
	for _, e := range b.escalations {
		if a.Resolution == Dismiss && e.Kind == KindCheck {
			return fault.Refused("escalation %s of build %s is a failed check, which cannot be dismissed; answer with guidance or retry", e.ID, b.slug)
		}
		if a.Resolution == RoundCeiling && b.ticket != "" {
			if e.Rounds == 0 {
				return fault.Refused("escalation %s of build %s did not come from running out of rounds; answer with guidance or retry", e.ID, b.slug)
			} else if a.Ceiling <= e.Rounds {
				return fault.Refused("build %s has had %d rounds, so a ceiling of %d allows no more", b.slug, e.Rounds, a.Ceiling)
			}
		}
	}
	return nil
}

// answer plans an answer to all the open escalations.
func (b *Build) answer(a Answered) (event.Plan, error) {
	if err := b.refusal(&a); err != nil {
		return event.Plan{}, err
	}
	var facts []string
	for _, e := range b.escalations {
		facts = append(facts, e.ID, e.Question)
	}
	if b.ticket != "" {
		facts = append(facts, a.Body) // it may be the ticket's text, which can change
	}
	// Words given to a build that merges by itself reach the base branch unreviewed.
	merges := b.autoMerge && (a.Text != "" || a.Resolution == ReviseSpec)
	plan := b.plan(a.summary(b.slug), append(facts, strconv.FormatBool(merges))...)
	plan.Preview.Show("Answer", a.Text)
	plan.Preview.Show("New spec", a.Body)
	if merges {
		plan.Effects = []string{effectAutoMerge}
		plan.Preview.Show("Auto-merge", "on: the result will merge without another approval")
	}
	a.EscalationIDs = b.escalationIDs()
	plan.Events = []event.Payload{&a}
	return plan, nil
}

func (a *Answered) summary(slug string) string {
	switch {
	case a.Resolution == Guidance:
		return fmt.Sprintf("Give blocked build %s guidance and let it go on.", slug)
	case a.Resolution == Retry:
		return fmt.Sprintf("Have blocked build %s run its step again.", slug)
	case a.Resolution == Dismiss:
		return fmt.Sprintf("Set aside the findings that block build %s.", slug)
	case a.Resolution == RoundCeiling:
		return fmt.Sprintf("Allow blocked build %s up to %d review rounds.", slug, a.Ceiling)
	case a.Body == "":
		return fmt.Sprintf("Restart blocked build %s with its ticket's text as the spec.", slug)
	}
	return fmt.Sprintf("Restart blocked build %s with a new spec.", slug)
}
