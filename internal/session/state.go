package session

import (
	"slices"
	"time"

	"orchestrator/internal/chat"
	"orchestrator/internal/event"
)

// State is the fold of a session's events.
type State struct {
	ID string
	Created
	Seq                  int64
	CreatedAt, UpdatedAt time.Time
	Archived             bool

	Globs []string
	// StandingGlobs are the globs that the daemon last set from its config.
	StandingGlobs []string
	// WakeAfter is the log position up to which no event wakes the session again.
	WakeAfter uint64

	Turn          *Turn // nil between turns
	Text          string
	LastFailure   *TurnFailed
	Usage         Usage
	NotesRevision int64

	turns       int
	unread      []input
	unreadBytes int
	// lastMessage and read are seqs: a message is waiting if the first is greater.
	lastMessage, read int64
	wakeTurns         []time.Time // when those of the last hour began
	answers           map[string]Answered
	spend             Spend
	rests             []int64 // the seqs after which it was not running
}

type input struct {
	seq   int64
	bytes int
}

// Answered is how an approval ended.
type Answered struct {
	Decision Decision
	By       string
}

// Spend is the tokens used on one UTC day.
type Spend struct {
	Day    int64 `json:"day"`
	Tokens int64 `json:"tokens"`
}

// Day numbers the UTC day that t is in.
func Day(t time.Time) int64 { return t.Unix() / 86400 }

// Add counts tokens used at a time, and forgets earlier days.
func (s *Spend) Add(day, tokens int64) {
	if day > s.Day {
		*s = Spend{Day: day}
	}
	if day == s.Day {
		s.Tokens += tokens
	}
}

// Turn is the turn in progress.
type Turn struct {
	*TurnStarted
	// Epoch is the seq of the event that gave the turn to its present worker.
	Epoch     int64
	Suspended *TurnSuspended
	// Calls are the last step's calls that have no result yet, in the model's order.
	Calls []Call
	Usage Usage

	read     int64 // the last event that the turn is known to have taken in
	steps    int   // since the step limit was last lifted
	answered bool  // the last step made no calls
	admitted bool  // past the wake limit
	// Takeovers since the turn last made progress.
	restarts, crashes int
}

// Call is a call that has no result yet.
type Call struct {
	chat.Call
	Started  bool
	Approval *ApprovalRequested
	Answer   *ApprovalAnswered
}

// Pending reports whether the call is waiting for a person.
func (c *Call) Pending() bool { return c.Approval != nil && c.Answer == nil }

// Exists reports whether the session has been created.
func (s *State) Exists() bool { return s.Seq > 0 }

// Apply folds in the next event.
func (s *State) Apply(e event.Event) {
	s.Seq, s.UpdatedAt = e.Seq, e.TS
	switch p := e.Payload.(type) {
	case *Created:
		s.Created, s.CreatedAt = *p, e.TS
	case *WakeSet:
		s.Globs, s.WakeAfter = p.Globs, max(s.WakeAfter, p.Since)
		if e.Actor.Kind == event.System {
			s.StandingGlobs = p.Globs
		}
	case *Archived:
		s.Archived = true
	case *MessagePosted:
		s.lastMessage = e.Seq
		s.unread, s.unreadBytes = append(s.unread, input{e.Seq, len(p.Text)}), s.unreadBytes+len(p.Text)
	case *WakeQueued:
		s.unread, s.WakeAfter = append(s.unread, input{seq: e.Seq}), max(s.WakeAfter, p.Position)
	case *TurnStarted:
		s.start(p, e)
	default:
		if s.Turn != nil {
			s.applyInTurn(s.Turn, e)
		}
	}
	if s.Status() != Running {
		s.rests = append(s.rests, e.Seq)
	}
}

func (s *State) start(p *TurnStarted, e event.Event) {
	s.turns++
	s.Turn = &Turn{TurnStarted: p, Epoch: e.Seq, read: e.Seq, admitted: p.Trigger.Kind != ByWake}
	s.Text, s.LastFailure = "", nil
	if p.Notes != nil {
		s.NotesRevision = p.Notes.Revision
	}
	if p.Trigger.Kind == ByWake {
		s.wakeTurns = append(slices.DeleteFunc(s.wakeTurns, func(t time.Time) bool { return e.TS.Sub(t) >= time.Hour }), e.TS)
	}
}

func (s *State) applyInTurn(t *Turn, e event.Event) {
	switch p := e.Payload.(type) {
	case *StepCompleted:
		s.step(t, p, e.TS)
	case *ToolStarted:
		if c := t.call(p.Call); c != nil {
			c.Started = true
		}
	case *ToolCompleted:
		t.Calls = slices.DeleteFunc(t.Calls, func(c Call) bool { return c.Key == p.Call })
		t.restarts, t.crashes = 0, 0
	case *ApprovalRequested:
		if c := t.call(p.Call); c != nil {
			c.Approval = p
		}
	case *ApprovalAnswered:
		if c := s.Held(p.ID); c != nil {
			c.Answer = p
		}
		if s.answers == nil {
			s.answers = map[string]Answered{}
		}
		s.answers[p.ID] = Answered{p.Decision, e.Actor.ID}
	case *TurnSuspended:
		t.Suspended = p
	case *TurnResumed:
		s.resume(t, p, e)
	case *TurnCompleted:
		s.Turn = nil
	case *TurnCancelled:
		s.markRead(p.Through)
		s.Turn = nil
	case *TurnFailed:
		s.markRead(p.Through)
		s.Turn, s.LastFailure = nil, p
	}
}

func (s *State) step(t *Turn, p *StepCompleted, at time.Time) {
	s.markRead(p.Through)
	if p.Text != "" {
		s.Text = p.Text
	}
	t.Calls = make([]Call, len(p.Calls))
	for i, c := range p.Calls {
		t.Calls[i].Call = c
	}
	t.steps++
	t.read, t.answered, t.admitted, t.restarts, t.crashes = max(t.read, p.Through), len(p.Calls) == 0, true, 0, 0
	t.Usage.add(p.Usage)
	s.Usage.add(p.Usage)
	s.spend.Add(Day(at), p.Usage.InputTokens+p.Usage.OutputTokens)
}

func (s *State) resume(t *Turn, p *TurnResumed, e event.Event) {
	switch {
	case p.Cause == Restart:
		t.restarts++
	case p.Cause == Crash:
		t.crashes++
	case t.Suspended == nil:
	case t.Suspended.Limit == StepLimit:
		t.steps = 0
	case t.Suspended.Limit == WakeLimit && len(s.wakeTurns) > 0:
		// The turn counts against the hour in which it runs.
		t.admitted, s.wakeTurns[len(s.wakeTurns)-1] = true, e.TS
	}
	t.Epoch, t.Suspended = e.Seq, nil
}

func (u *Usage) add(step chat.Usage) {
	u.InputTokens += step.InputTokens
	u.OutputTokens += step.OutputTokens
	u.Steps++
}

func (s *State) markRead(through int64) {
	s.read = max(s.read, through)
	for len(s.unread) > 0 && s.unread[0].seq <= through {
		s.unreadBytes -= s.unread[0].bytes
		s.unread = s.unread[1:]
	}
}

func (s *State) messageWaiting() bool { return s.lastMessage > s.read }

func (t *Turn) call(key string) *Call {
	if i := slices.IndexFunc(t.Calls, func(c Call) bool { return c.Key == key }); i >= 0 {
		return &t.Calls[i]
	}
	return nil
}

// Held returns the call that is waiting on the approval, or nil.
func (s *State) Held(approval string) *Call {
	for _, c := range s.pending {
		if c.Approval.ID == approval {
			return c
		}
	}
	return nil
}

func (s *State) pending(yield func(int, *Call) bool) {
	if s.Turn == nil {
		return
	}
	for i := range s.Turn.Calls {
		if c := &s.Turn.Calls[i]; c.Pending() && !yield(i, c) {
			return
		}
	}
}

// Size is roughly the bytes that the state holds, less the text that it shares with the conversation.
func (s *State) Size() int { return 1024 + 16*cap(s.unread) + 8*cap(s.rests) + 128*len(s.answers) }

// Agent is the actor of what the session's model does.
func (s *State) Agent() event.Actor {
	return event.Actor{Kind: event.Agent, ID: s.Operator, Via: s.ID}
}
