package session

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/modelerr"
)

// Limits are the budgets. Zero turns off any but the first.
type Limits struct {
	Steps            int
	WakeTurnsPerHour int
	TokensPerDay     int64
	CostPerDay       float64
}

// World is what a decision needs from outside the session.
type World struct {
	Now    time.Time
	Limits Limits
	// Spent is that of all sessions.
	Spent Spend
	// Pin is called if a turn starts.
	Pin func(*State) Pin
}

// dailyLimit returns the daily budget that is used up, if one is.
func (w World) dailyLimit() Limit {
	switch {
	case w.Spent.Day != Day(w.Now):
	case w.Limits.TokensPerDay > 0 && w.Spent.Tokens >= w.Limits.TokensPerDay:
		return TokenLimit
	case w.Limits.CostPerDay > 0 && w.Spent.Cost >= w.Limits.CostPerDay:
		return CostLimit
	}
	return ""
}

// Daily reports whether the limit is one that all sessions share, and that midnight lifts.
func (l Limit) Daily() bool { return l == TokenLimit || l == CostLimit }

// Work is I/O that a turn needs before it can go on.
type Work int

const (
	// Rest means that the session is idle, suspended or archived.
	Rest Work = iota
	// CallModel asks for the next step.
	CallModel
	// Assess asks what to do with the open calls: run, refuse or hold them.
	Assess
	// RunCall runs the first open call, which is recorded as started.
	RunCall
)

// Next decides what follows from the state alone. While it returns events, apply
// them and ask again; after that, the work is what is due.
func (s *State) Next(w World) ([]event.Payload, Work) {
	t := s.Turn
	switch due := s.dueMessages(w.Now); {
	case s.Archived, s.Hold.Work:
		return nil, Rest
	case due != nil && !s.Hold.Timers:
		return due, Rest
	case t == nil && (len(s.Unread) > 0 || s.Outage.due(w.Now) && !s.Hold.Timers):
		return one(s.started(s.trigger(), w)), Rest
	case t == nil:
		return nil, Rest
	}
	if expired := s.expired(w.Now); expired != nil {
		return expired, Rest
	}
	switch {
	case t.Suspended != nil && s.canResume(w):
		return one(&TurnResumed{Turn: t.Turn, Cause: t.Suspended.Cause}), Rest
	case t.Suspended != nil:
		return nil, Rest
	case len(t.Calls) > 0:
		return t.nextCall()
	case t.Answered:
		return one(&TurnCompleted{Turn: t.Turn, Usage: t.Usage}), Rest
	case t.Stuck != "":
		return s.Fail(modelerr.Internal, fmt.Sprintf("the model made the same failing call to %s %d times; post a message to steer it", t.Stuck, maxRepeats), t.Read), Rest
	}
	if stop := s.overBudget(w); stop != nil {
		return one(stop), Rest
	}
	return nil, CallModel
}

func one(p event.Payload) []event.Payload { return []event.Payload{p} }

// trigger is what the next turn would start for.
func (s *State) trigger() TriggerKind {
	switch {
	case len(s.Unread) == 0:
		return ByRetry
	case slices.ContainsFunc(s.Unread, func(in Input) bool { return !in.Wake }):
		return ByMessage
	}
	return ByWake
}

func (s *State) started(kind TriggerKind, w World) *TurnStarted {
	trigger := Trigger{Kind: kind}
	if kind != ByMessage || s.Parent != "" {
		trigger.Build = s.Build
	}
	return &TurnStarted{Turn: "t" + strconv.Itoa(s.Turns+1), Trigger: trigger, Pin: w.Pin(s)}
}

func (s *State) expired(now time.Time) (events []event.Payload) {
	for _, c := range s.pending {
		if !now.Before(c.Approval.ExpiresAt) {
			events = append(events, &ApprovalAnswered{ID: c.Approval.ID, Decision: Expired, Reason: "nobody answered in time"})
		}
	}
	return events
}

func (s *State) canResume(w World) bool {
	stop := s.Turn.Suspended
	// A stop whose time has passed always ends, if only to give way to a new one, or its timer would spin.
	return s.lifted() || stop.Limit.Daily() && w.dailyLimit() == "" || !stop.Until.IsZero() && !w.Now.Before(stop.Until)
}

// lifted reports that the log already has what a suspended turn was waiting for.
// The session then counts as running, since the commit that stored it may have
// found no worker free to resume the turn.
func (s *State) lifted() bool {
	switch t := s.Turn; t.Suspended.Limit {
	case StepLimit, WakeLimit:
		return s.messageWaiting()
	case TokenLimit, CostLimit:
		return false
	default:
		return len(t.Calls) == 0 || !t.Calls[0].Pending()
	}
}

func (s *State) overBudget(w World) *TurnSuspended {
	t := s.Turn
	stop := func(limit Limit, until time.Time) *TurnSuspended {
		return &TurnSuspended{Turn: t.Turn, Cause: Budget, Limit: limit, Until: until}
	}
	switch most := w.Limits.WakeTurnsPerHour; {
	case t.Steps >= max(w.Limits.Steps, 1):
		return stop(StepLimit, time.Time{})
	case !t.Admitted && most > 0 && len(s.WakeTurns) > most:
		return stop(WakeLimit, s.WakeTurns[len(s.WakeTurns)-1-most].Add(time.Hour))
	case w.dailyLimit() != "":
		return stop(w.dailyLimit(), time.Unix((Day(w.Now)+1)*86400, 0).UTC())
	}
	return nil
}

// nextCall looks only at the first open call, so that calls take effect in the model's order.
func (t *Turn) nextCall() ([]event.Payload, Work) {
	switch c := &t.Calls[0]; {
	case c.Unknown:
		return one(Failed(t.Turn, c.Call, unknownOutcome())), Rest
	case c.Started:
		return nil, RunCall
	case c.Approval == nil:
		return nil, Assess
	case c.Answer == nil:
		return one(&TurnSuspended{Turn: t.Turn, Cause: Approval}), Rest
	case c.Answer.Decision == Approve:
		return one(&ToolStarted{Turn: t.Turn, Call: c.Key, Tool: c.Tool}), Rest
	default:
		return one(Failed(t.Turn, c.Call, c.refusal())), Rest
	}
}

func refusalOf(a *ApprovalAnswered) *fault.Error {
	switch {
	case a.Decision == Expired:
		return fault.Refused("nobody answered the approval in time, so the call did not run").WithCode(fault.CodeExpired)
	case a.Reason == "":
		return fault.Refused("an operator denied the call, so it did not run").WithCode(fault.CodeDenied)
	}
	return fault.Refused("an operator denied the call, so it did not run. Their reason: %s", a.Reason).WithCode(fault.CodeDenied)
}

// Failed records a failure as a call's result.
func Failed(turn string, c chat.Call, failure *fault.Error) *ToolCompleted {
	body, _ := json.Marshal(failure) // its text is clean, so this cannot fail
	return &ToolCompleted{Turn: turn, Call: c.Key, Tool: c.Tool, Result: body}
}

const (
	// maxCrashes is how many workers may panic on a turn that makes no progress.
	maxCrashes = 3
	// maxRestarts is far higher, since a daemon's death is seldom this turn's fault.
	maxRestarts = 50
)

// TakeOver gives a running turn that has lost its worker to a new one, unless
// the turn keeps losing them.
func (s *State) TakeOver(cause Cause) []event.Payload {
	switch t := s.Turn; {
	case cause == Crash && t.Crashes+1 >= maxCrashes:
		return s.Fail(modelerr.Internal, fmt.Sprintf("the turn crashed its worker %d times; the daemon's log has the cause", maxCrashes), s.Seq)
	case t.Restarts >= maxRestarts:
		return s.Fail(modelerr.Internal, fmt.Sprintf("the turn was interrupted %d times without making progress", maxRestarts), s.Seq)
	}
	return one(&TurnResumed{Turn: s.Turn.Turn, Cause: cause})
}

// Fail ends the turn, which had read its input through the given seq.
func (s *State) Fail(kind modelerr.Kind, message string, through int64) []event.Payload {
	t := s.Turn
	return append(t.closeCalls("the turn failed"), &TurnFailed{Turn: t.Turn, Kind: kind, Error: message, Usage: t.Usage, Through: max(through, t.Read)})
}

// closeCalls gives each open call its one result, and leaves no approval to answer.
func (t *Turn) closeCalls(why string) (events []event.Payload) {
	for _, c := range t.Calls {
		failure := fault.Refused("%s, so the call did not run", why).WithCode(fault.CodeCancelled)
		switch {
		case c.Pending():
			events = append(events, &ApprovalAnswered{ID: c.Approval.ID, Decision: Deny, Reason: why})
			if c.Restored {
				failure = unknownOutcome()
			}
		case c.Answer != nil && c.Answer.Decision != Approve:
			failure = c.refusal()
		case c.Unknown:
			failure = unknownOutcome()
		case c.Started:
			failure = fault.Refused("%s while the call was running; check whether it took effect before you repeat it", why).WithCode(fault.CodeOutcomeUnknown)
		}
		events = append(events, Failed(t.Turn, c.Call, failure))
	}
	return events
}

// Writer is the actor of an event in a commit that the given actor caused: the
// cause itself for its own commands, and the agent or the daemon for what follows.
func (s *State) Writer(p event.Payload, cause event.Actor) event.Actor {
	switch p := p.(type) {
	case *StepCompleted, *ToolStarted, *ApprovalRequested:
		return s.Agent()
	case *ToolCompleted:
		if cause.Kind == event.Human {
			return event.Daemon
		}
		return s.Agent()
	case *TurnStarted, *TurnSuspended, *TurnCompleted, *TurnFailed, *Compacted:
		return event.Daemon
	case *ApprovalAnswered:
		if p.Decision == Expired {
			return event.Daemon
		}
	}
	return cause
}
