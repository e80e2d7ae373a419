package session

import (
	"slices"
	"time"

	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// Held stops a session that came from a backup with work to do, since that work may have been done after the backup was taken.
type Held struct {
	BackupAt time.Time `json:"backupAt"`
}

// Released ends a hold.
type Released struct{}

func (*Held) EventType() string     { return "session.held" }
func (*Released) EventType() string { return "session.released" }

// Hold is what waits for an operator. Schedules and retries wait under either.
type Hold struct {
	// Work is a turn or unread input. Without it, a new message is answered as usual.
	Work bool
	// Timers says that a schedule or a retry had come due.
	Timers bool
}

func (h Hold) on() bool { return h.Work || h.Timers }

// RestoredWarning goes with each approval that was pending in a backup.
const RestoredWarning = "Check whether the call ran after the backup was taken, before you approve it."

func (s *State) hold(now time.Time) {
	s.Hold.Work = s.Turn != nil || len(s.Unread) > 0
	s.Hold.Timers = s.Outage.due(now) || slices.ContainsFunc(s.Schedules, func(each Scheduled) bool { return !each.Next.IsZero() && !now.Before(each.Next) })
	if s.Turn == nil {
		return
	}
	for i := range s.Turn.Calls {
		c := &s.Turn.Calls[i]
		c.Restored, c.Unknown = c.Pending(), c.Approval == nil || c.Answer != nil && c.Answer.Decision == Approve
	}
}

// Release lets a held session go on.
func (s *State) Release() event.Plan {
	if !s.Hold.on() {
		return plan("Session " + s.ID + " is not held.")
	}
	return plan("Let session "+s.ID+" go on from where the backup left it.", &Released{})
}

// unknownOutcome is the result of a call that was open in a backup, and is not run from it.
func unknownOutcome() *fault.Error {
	return fault.Refused("the daemon was restored from a backup in which this call was open, so it may or may not have run; " +
		"check whether it took effect before you repeat it").WithCode(fault.CodeOutcomeUnknown)
}

// refusal is the result of a call that was denied, or whose approval expired.
func (c *Call) refusal() *fault.Error {
	failure := refusalOf(c.Answer)
	if c.Restored {
		failure.Message += " (the daemon was restored from a backup, though, and the call may have been approved and run after that was taken)"
	}
	return failure
}

// shown is a pending call's preview.
func (c *Call) shown() event.Preview {
	p := c.Approval.Preview
	if c.Restored {
		p.Summary = "From a backup, and may have been answered and run already: " + p.Summary
		p.Details = slices.Concat([]event.Detail{{Name: "Restored", Value: RestoredWarning}}, p.Details)
	}
	return p
}
