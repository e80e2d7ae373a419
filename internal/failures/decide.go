package failures

import (
	"slices"

	"github.com/tidwall/sjson"

	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/session"
	"orchestrator/internal/tickets"
)

const (
	// maxQueue bounds the causes that wait for a child; those on the default branch have twice the room.
	// One that finds no room is still recorded, and tries again when it recurs.
	maxQueue = 1000
	// maxWaiting bounds the escalations that wait for one child. The rest go to its parent.
	maxWaiting = 20
)

// report is a build event, with all that deciding on it needs from outside the ledger.
type report struct {
	build    string
	position uint64
	scene    builds.Scene
	wake     *session.WakeQueued
	// parents are the sessions that split, and that it would wake.
	parents []string

	// A report that is neither a pass nor a failure is an escalation.
	passed  bool
	failure *Recorded
	ticket  tickets.Standing
	// gaveUp has the children whose last turn failed for good, and live those that can take a wake.
	gaveUp, live []string
}

func (l *ledger) decide(r report) (events []event.Payload) {
	switch {
	case r.passed:
		if r.scene.Commit != "" && !slices.Contains(l.Commits.Values[trial(r.scene.Commit, r.scene.Command)].Passed, r.scene.Phase) {
			events = append(events, &Passed{r.scene.Commit, r.scene.Phase, r.scene.Command, r.position})
		}
	case r.failure != nil:
		events = append(events, r.failure)
		for _, parent := range r.parents {
			if why, wake := l.news(r, parent); wake {
				f := r.failure
				if k := l.child(slot{f.Cause, parent}); k != nil && k.Session != "" && f.Seen.Commit != "" {
					why += "; a sandbox stays where it was, so give sandbox.reset this build's commit before you reproduce it"
				}
				events = append(events, &Assigned{f.Cause, parent, explained(r.wake, why), f.Seen.Commit, f.Default, r.ticket.Closure})
			}
		}
	default:
		last := l.Builds.Values[r.build]
		// The runner escalates a failed setup in the same commit.
		if last.Seq != r.scene.Failure && (!last.Setup || last.Seq != r.wake.Event.Seq-1) {
			return nil
		}
		for _, parent := range r.parents {
			k := l.child(slot{last.Cause, parent})
			if k != nil && len(k.Waiting) < maxWaiting && (len(k.Waiting) > 0 || slices.Contains(r.live, k.Session)) {
				events = append(events, &Assigned{Cause: last.Cause, Parent: parent, Wake: r.wake})
			}
		}
	}
	return events
}

// news says whether a failure is worth a model call, and why if it is no new cause.
func (l *ledger) news(r report, parent string) (why string, wake bool) {
	const reached = "this cause has now reached the default branch"
	f := r.failure
	c, k := l.Causes[f.Cause], l.child(slot{f.Cause, parent})
	switch {
	case r.scene.Cancelled, len(l.Queue) >= 2*maxQueue, len(l.Queue) >= maxQueue && !f.Default:
		return "", false
	case k == nil && !r.ticket.Open:
		return "", true
	case k == nil:
		return reached, f.Default && c != nil && !c.Default
	case f.Default && !k.Default:
		return reached, true
	case r.ticket.Open:
		return "", false
	case r.ticket.Closure > k.Closure:
		return "this cause is back, though its ticket " + r.ticket.Ticket + " was closed", true
	}
	return "this cause is back, and the last turn on it failed", len(k.Waiting) == 0 && slices.Contains(r.gaveUp, k.Session)
}

func explained(w *session.WakeQueued, why string) *session.WakeQueued {
	if why == "" {
		return w
	}
	out := *w
	out.BuildState, _ = sjson.SetBytes(slices.Clone(w.BuildState), "recurrence", why) // only a bad path can fail
	return &out
}
