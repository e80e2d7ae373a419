package session

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/glob"
)

// Limits on what people send.
const (
	MaxMessage     = 256 << 10
	maxUnread      = 20_000
	maxUnreadBytes = 16 << 20
)

// Readable fails unless the session exists and the caller reaches its repository.
func (s *State) Readable(caller access.Principal) error {
	if !s.Exists() {
		return fault.Missing("there is no session %s", s.ID)
	}
	return caller.Reach(s.Repo)
}

// Steerable fails unless the caller may act for the session. That takes the
// session's own level, or a message would borrow access that its sender lacks.
func (s *State) Steerable(caller access.Principal) error {
	if err := s.Readable(caller); err != nil {
		return err
	}
	return caller.Require(s.Access, "session "+s.ID)
}

// Writable is Steerable for a session that is not archived.
func (s *State) Writable(caller access.Principal) error {
	if err := s.Steerable(caller); err != nil {
		return err
	}
	if s.Archived {
		return fault.Refused("session %s is archived, and so read-only; start a new one", s.ID).WithCode("archived")
	}
	return nil
}

func plan(summary string, events ...event.Payload) event.Plan {
	return event.Plan{Events: events, Proposal: event.Proposal{Preview: event.Preview{Summary: summary}}}
}

// Create starts the session. Its globs apply to events after position since.
func (s *State) Create(c Created, globs []string, since uint64) (event.Plan, error) {
	if s.Exists() {
		return event.Plan{}, fault.Conflicts("session %s already exists", s.ID)
	}
	p := plan("Create session "+s.ID+" on "+c.Repo+".", &c)
	if len(globs) > 0 {
		p.Events = append(p.Events, &WakeSet{Globs: globs, Since: since})
	}
	return p, nil
}

// Post stores a message. Given a repository, it first creates a missing session.
func (s *State) Post(caller access.Principal, repo, text string) (event.Plan, error) {
	if len(text) > MaxMessage {
		return event.Plan{}, fault.TooLarge("the message", len(text), MaxMessage)
	}
	if strings.TrimSpace(text) == "" {
		return event.Plan{}, fault.Invalid("text: the message is empty")
	}
	message := &MessagePosted{Text: text}
	if !s.Exists() && repo == "" {
		return event.Plan{}, fault.Missing("there is no session %s; give repo to create it", s.ID)
	}
	if !s.Exists() {
		return plan("Create session "+s.ID+" and post the message.", &Created{Repo: repo, Operator: caller.Name, Access: access.Operator}, message), nil
	}
	if err := s.Writable(caller); err != nil {
		return event.Plan{}, err
	}
	if repo != "" && repo != s.Repo {
		return event.Plan{}, fault.Conflicts("session %s is on %s, not %s", s.ID, s.Repo, repo)
	}
	if len(s.Unread) >= maxUnread && s.messageWaiting() || s.UnreadBytes+len(text) > maxUnreadBytes {
		return event.Plan{}, fault.Overloaded("session %s has reached its limit of unread input (%d items or %s); let it catch up",
			s.ID, maxUnread, fault.Bytes(maxUnreadBytes))
	}
	return plan("Post the message to session "+s.ID+".", message), nil
}

// SetGlobs replaces the globs, for events after position since.
func (s *State) SetGlobs(globs []string, since uint64) event.Plan {
	summary := fmt.Sprintf("Wake session %s on %q from now on.", s.ID, globs)
	if slices.Equal(globs, s.Globs) {
		return plan(summary)
	}
	return plan(summary, &WakeSet{Globs: globs, Since: since})
}

// Cancel stops the turn and closes its approvals. With nothing to stop it does nothing.
func (s *State) Cancel(w World) event.Plan {
	summary := "Cancel the turn of session " + s.ID + "."
	switch t := s.Turn; {
	case t != nil:
		return plan(summary, append(t.closeCalls("the turn was cancelled"), &TurnCancelled{Turn: t.Turn, Usage: t.Usage, Through: t.Read})...)
	case len(s.Unread) > 0 || !s.Outage.RetryAt.IsZero(): // still waiting for a worker, or for its retry
		start := s.started(s.trigger(), w)
		return plan(summary, start, &TurnCancelled{Turn: start.Turn, Through: s.Seq})
	}
	return plan("Session " + s.ID + " has no turn to cancel.")
}

// Archive cancels any turn and makes the session read-only.
func (s *State) Archive(w World) event.Plan {
	if s.Archived {
		return plan("Session " + s.ID + " is already archived.")
	}
	return plan("Archive session "+s.ID+", cancelling any turn.", append(s.Cancel(w).Events, &Archived{})...)
}

// Resume goes on after a budget stop, a failure or a restore.
func (s *State) Resume(w World) (event.Plan, error) {
	t := s.Turn
	switch {
	case s.Hold.on():
		return s.Release(), nil
	case s.Status() == Idle && s.LastFailure != nil:
		return plan("Retry the failed turn of session "+s.ID+".", s.started(ByRetry, w)), nil
	case s.Status() != Suspended:
		return event.Plan{}, fault.Refused("session %s is %s, with no budget stop or failure to go on from", s.ID, s.Status())
	case t.Suspended.Cause == Approval:
		return event.Plan{}, fault.Refused("session %s is waiting for approval %s; approve or deny it", s.ID, t.Calls[0].Approval.ID)
	case w.dailyLimit() != "":
		return event.Plan{}, fault.Refused("%s is used up until midnight UTC; to go on sooner, raise it, restart the daemon and resume again", w.dailyLimit())
	}
	return plan("Continue the turn of session "+s.ID+" past "+string(t.Suspended.Limit)+".", &TurnResumed{Turn: t.Turn, Cause: Budget}), nil
}

// Answerable returns the call that an approval holds, or why it can no longer be answered.
func (s *State) Answerable(id string, now time.Time) (Call, error) {
	first, answered := s.Answers[id]
	if c := s.Held(id); c != nil && now.Before(c.Approval.ExpiresAt) {
		return *c, nil
	} else if c != nil { // its timer is about to say so
		first, answered = Answered{Decision: Expired}, true
	}
	if !answered {
		return Call{}, fault.Missing("there is no approval %s", id)
	}
	late := fault.Conflicts("approval %s was already answered by %s: %s", id, first.By, first.Decision)
	if first.Decision == Expired {
		late = fault.Conflicts("approval %s has expired, and its call did not run", id)
	}
	late.Decision = string(first.Decision)
	return Call{}, late
}

// Decide answers the approval of a call that is Answerable.
func (c Call) Decide(a ApprovalAnswered) event.Plan {
	verb := "Deny: "
	if a.Decision == Approve {
		verb = "Approve: "
	}
	return plan(verb+c.Approval.Preview.Summary, &a)
}

// Wake queues the wakes that the session does not have yet, and did not cause.
func (s *State) Wake(wakes []*WakeQueued) (events []event.Payload) {
	for _, w := range wakes {
		own := w.Event.Actor.Kind == event.Agent && w.Event.Actor.Via == s.ID
		if !s.Archived && !own && w.Position > s.WakeAfter && glob.MatchAny(s.Globs, w.Event.Type) {
			events = append(events, w)
		}
	}
	return events
}
