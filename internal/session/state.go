package session

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/chat"
	"orchestrator/internal/event"
)

// State is the fold of a session's events. Its JSON is part of a checkpoint.
type State struct {
	ID string
	Created
	Seq                  int64
	CreatedAt, UpdatedAt time.Time
	Archived             bool
	Hold                 Hold `json:",omitzero"`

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

	Schedules []Scheduled
	// StandingSchedules are those that the daemon last set from its config.
	StandingSchedules []Schedule
	Outage            Outage

	Turns       int
	Unread      []Input
	UnreadBytes int
	// LastMessage and Read are seqs: a person's message is waiting if the first is greater.
	LastMessage, Read int64
	WakeTurns         []time.Time // when those of the last hour began
	Answers           map[string]Answered
	Spend             Spend
	Rests             []int64 // the seqs after which it was not running
	// Build is the one that the latest wake was about.
	Build string
}

// Input is a message or a wake that no step has read.
type Input struct {
	Seq    int64
	Bytes  int
	Wake   bool
	Person bool
}

// Answered is how an approval ended.
type Answered struct {
	Decision Decision
	By       string
	Seq      int64
}

// Spend is what was used on one UTC day.
type Spend struct {
	Day    int64   `json:"day"`
	Tokens int64   `json:"tokens"`
	Cost   float64 `json:"cost,omitzero"`
}

// Day numbers the UTC day that t is in.
func Day(t time.Time) int64 { return t.Unix() / 86400 }

// Add counts more use, and forgets earlier days.
func (s *Spend) Add(more Spend) {
	if more.Day > s.Day {
		*s = more
	} else if more.Day == s.Day {
		s.Tokens += more.Tokens
		s.Cost += more.Cost
	}
}

// SpendOf is what one model call spent.
func SpendOf(u chat.Usage, at time.Time) Spend {
	spent := Spend{Day: Day(at), Tokens: u.InputTokens + u.OutputTokens}
	if u.Cost != nil {
		spent.Cost = *u.Cost
	}
	return spent
}

// Used returns the usage of an event that records a model call.
func Used(p event.Payload) (chat.Usage, bool) {
	switch p := p.(type) {
	case *StepCompleted:
		return p.Usage, true
	case *Compacted:
		return p.Usage, true
	}
	return chat.Usage{}, false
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

	Read     int64 // the last event that the turn is known to have taken in
	Steps    int   // since the step limit was last lifted
	Answered bool  // the last step made no calls
	Admitted bool  // past the wake limit
	// Takeovers since the turn last made progress.
	Restarts, Crashes int
	// Unattended says that the turn has input that no person is waiting on: a wake, or a scheduled message.
	Unattended bool
	// Failures counts each call that has failed since one last succeeded, by a hash of its tool and arguments.
	Failures map[string]int
	// Stuck is the tool whose call has failed too often.
	Stuck string
}

// Call is a call that has no result yet.
type Call struct {
	chat.Call
	Started  bool
	Approval *ApprovalRequested
	Answer   *ApprovalAnswered
	// A call that was open in a backup is Restored if it was waiting for a person, and Unknown if it was free to run.
	Restored, Unknown bool `json:",omitzero"`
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
	case *SplitSet:
		s.Split = p.Split
	case *SchedulesSet:
		s.schedule(p, e)
	case *Forked:
	case *Archived:
		s.Archived, s.Hold = true, Hold{}
	case *Held:
		s.hold(e.TS)
	case *Released:
		s.Hold = Hold{}
	case *MessagePosted:
		if p.Schedule == "" {
			s.LastMessage = e.Seq
		} else {
			s.fired(p.Schedule, e)
		}
		s.Unread, s.UnreadBytes = append(s.Unread, Input{Seq: e.Seq, Bytes: len(p.Text), Person: p.Schedule == ""}), s.UnreadBytes+len(p.Text)
	case *WakeQueued:
		s.Unread, s.WakeAfter = append(s.Unread, Input{Seq: e.Seq, Wake: true}), max(s.WakeAfter, p.Position)
		s.Build = p.Build
	case *TurnStarted:
		s.start(p, e)
	default:
		if s.Turn != nil {
			s.applyInTurn(s.Turn, e)
		}
	}
	if used, ok := Used(e.Payload); ok {
		s.Spend.Add(SpendOf(used, e.TS))
	}
	if s.Status() != Running {
		s.Rests = append(s.Rests, e.Seq)
	}
}

func (s *State) start(p *TurnStarted, e event.Event) {
	s.Turns++
	s.Turn = &Turn{TurnStarted: p, Epoch: e.Seq, Read: e.Seq, Admitted: p.Trigger.Kind != ByWake}
	s.Text, s.LastFailure = "", nil
	if p.Notes != nil {
		s.NotesRevision = p.Notes.Revision
	}
	if p.Trigger.Kind == ByWake {
		s.WakeTurns = append(slices.DeleteFunc(s.WakeTurns, func(t time.Time) bool { return e.TS.Sub(t) >= time.Hour }), e.TS)
	}
}

func (s *State) applyInTurn(t *Turn, e event.Event) {
	switch p := e.Payload.(type) {
	case *StepCompleted:
		s.step(t, p)
	case *Compacted:
		s.compacted(t, p)
	case *ToolStarted:
		if c := t.call(p.Call); c != nil {
			c.Started = true
		}
	case *ToolCompleted:
		t.count(p)
		t.Calls = slices.DeleteFunc(t.Calls, func(c Call) bool { return c.Key == p.Call })
		t.Restarts, t.Crashes = 0, 0
	case *ApprovalRequested:
		if c := t.call(p.Call); c != nil {
			c.Approval = p
		}
	case *ApprovalAnswered:
		if c := s.Held(p.ID); c != nil {
			c.Answer = p
		}
		if s.Answers == nil {
			s.Answers = map[string]Answered{}
		}
		s.Answers[p.ID] = Answered{p.Decision, e.Actor.ID, e.Seq}
	case *TurnSuspended:
		t.Suspended = p
	case *TurnResumed:
		s.resume(t, p, e)
	case *TurnCompleted:
		s.Turn = nil
	case *TurnCancelled:
		s.markRead(p.Through)
		s.Turn, s.Outage, s.Hold.Work = nil, Outage{}, s.Hold.Work && len(s.Unread) > 0
	case *TurnFailed:
		s.markRead(p.Through)
		s.Turn, s.LastFailure, s.Outage = nil, p, s.Outage.after(p, e.TS)
	}
}

func (s *State) step(t *Turn, p *StepCompleted) {
	s.Outage = Outage{}
	s.markRead(p.Through)
	if p.Text != "" {
		s.Text = p.Text
	}
	t.Calls = make([]Call, len(p.Calls))
	for i, c := range p.Calls {
		t.Calls[i].Call = c
	}
	t.Steps++
	t.Read, t.Answered, t.Admitted, t.Restarts, t.Crashes = max(t.Read, p.Through), len(p.Calls) == 0, true, 0, 0
	t.Usage.add(p.Usage)
	s.Usage.add(p.Usage)
	t.Usage.Steps++
	s.Usage.Steps++
}

// remembered is how many past answers and rests outlive a compaction.
const remembered = 256

// compacted also drops what would make a checkpoint grow with the session's age.
func (s *State) compacted(t *Turn, p *Compacted) {
	t.Usage.add(p.Usage)
	s.Usage.add(p.Usage)
	s.Rests = slices.Clone(s.Rests[max(0, len(s.Rests)-remembered):])
	if answers := slices.SortedFunc(maps.Values(s.Answers), func(a, b Answered) int { return cmp.Compare(b.Seq, a.Seq) }); len(answers) > remembered {
		maps.DeleteFunc(s.Answers, func(_ string, a Answered) bool { return a.Seq <= answers[remembered].Seq })
	}
}

// maxRepeats is how often one call may fail, with no success in between, before its turn ends.
const maxRepeats = 3

func (t *Turn) count(p *ToolCompleted) {
	c := t.call(p.Call)
	if p.OK || c == nil {
		t.Failures, t.Stuck = nil, ""
		return
	}
	arguments := jsontext.Value(c.Arguments)
	_ = arguments.Canonicalize() // text that is not JSON counts as it stands
	key := event.BasisOf(c.Tool, string(arguments))
	if t.Failures == nil {
		t.Failures = map[string]int{}
	}
	if t.Failures[key]++; t.Failures[key] >= maxRepeats {
		t.Stuck = c.Tool
	}
}

func (s *State) resume(t *Turn, p *TurnResumed, e event.Event) {
	switch {
	case p.Cause == Restart:
		t.Restarts++
	case p.Cause == Crash:
		t.Crashes++
	case t.Suspended == nil:
	case t.Suspended.Limit == StepLimit:
		t.Steps = 0
	case t.Suspended.Limit == WakeLimit && len(s.WakeTurns) > 0:
		// The turn counts against the hour in which it runs.
		t.Admitted, s.WakeTurns[len(s.WakeTurns)-1] = true, e.TS
	}
	t.Epoch, t.Suspended = e.Seq, nil
}

func (u *Usage) add(step chat.Usage) {
	u.InputTokens += step.InputTokens
	u.OutputTokens += step.OutputTokens
}

func (s *State) markRead(through int64) {
	s.Read = max(s.Read, through)
	for len(s.Unread) > 0 && s.Unread[0].Seq <= through {
		s.UnreadBytes -= s.Unread[0].Bytes
		s.Turn.Unattended = s.Turn.Unattended || !s.Unread[0].Person
		s.Unread = s.Unread[1:]
	}
}

func (s *State) messageWaiting() bool { return s.LastMessage > s.Read }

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
func (s *State) Size() int { return 1024 + 16*cap(s.Unread) + 8*cap(s.Rests) + 128*len(s.Answers) }

// Agent is the actor of what the session's model does.
func (s *State) Agent() event.Actor {
	return event.Actor{Kind: event.Agent, ID: s.Operator, Via: s.ID}
}
