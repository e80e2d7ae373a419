// Package session is a session's closed event catalog, its reducer and its
// decisions. It does no I/O: time, ids and model replies come in as arguments.
package session

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/access"
	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/modelerr"
)

// Catalog is every type that a session's log can hold, and who may write it.
// That no agent may write approval.answered or message.posted is what keeps a
// model from consenting for itself.
var Catalog = event.Closed(
	event.Define[Created]("The session began.", event.Human, event.System),
	event.Define[WakeSet]("The globs that wake the session were replaced.", event.Human, event.System),
	event.Define[Forked]("The session took another's history, up to one of its events.", event.Human),
	event.Define[SplitSet]("The session now does, or does not, hand each cause of failure to a child.", event.System),
	event.Define[SchedulesSet]("The session's scheduled messages were replaced.", event.Human, event.System),
	event.Define[Archived]("The session became read-only.", event.Human, event.System),
	event.Define[Held]("The session came from a backup with work to do, and waits for an operator.", event.System),
	event.Define[Released]("An operator let a held session go on.", event.Human),
	event.Define[MessagePosted]("Someone sent a message, or a schedule did.", event.Human, event.System),
	event.Define[WakeQueued]("An attention event matched the session's globs.", event.System),
	event.Define[TurnStarted]("A turn began, and pinned what its requests are made from.", event.System),
	event.Define[StepCompleted]("The model answered one request.", event.Agent),
	event.Define[ToolStarted]("A call that writes or waits is about to run.", event.Agent),
	event.Define[ToolCompleted]("A call has its one result.", event.Agent, event.System),
	event.Define[ApprovalRequested]("A rule held a call for a person.", event.Agent),
	event.Define[ApprovalAnswered]("A held call was decided, by a person or by its timer.", event.Human, event.System),
	event.Define[Compacted]("The history up to `through` gave way to a summary.", event.System),
	event.Define[TurnSuspended]("The turn is waiting, and costs nothing meanwhile.", event.System),
	event.Define[TurnResumed]("A worker took the turn up again; any earlier worker is shut out.", event.Human, event.System),
	event.Define[TurnCompleted]("The model gave its answer.", event.System),
	event.Define[TurnCancelled]("Someone stopped the turn.", event.Human, event.System),
	event.Define[TurnFailed]("The turn ended without an answer.", event.System),
)

// Created is the first event of every session.
type Created struct {
	Repo     string       `json:"repo"`
	Title    string       `json:"title,omitzero"`
	Operator string       `json:"operator"`
	Access   access.Level `json:"access"`
	// Split hands each cause of failure to a child session.
	Split bool `json:"split,omitzero"`
	// A child has its parent, its cause, and the commit that failed.
	Parent string `json:"parent,omitzero"`
	Cause  string `json:"cause,omitzero"`
	Commit string `json:"commit,omitzero"`
}

// Forked holds the messages themselves, so that it outlives the session that they came from.
type Forked struct {
	From     string         `json:"from"`
	Seq      int64          `json:"seq"`
	Messages []chat.Message `json:"messages"`
}

// SplitSet changes Created.Split.
type SplitSet struct {
	Split bool `json:"split"`
}

// SchedulesSet replaces the schedules.
type SchedulesSet struct {
	Schedules []Schedule `json:"schedules"`
}

// Compacted replaces the history up to an event with a summary.
type Compacted struct {
	Through int64  `json:"through"`
	Summary string `json:"summary"`
	Turn    string `json:"turn"`
	Charge
	Usage chat.Usage `json:"usage"`
	// Error is why the model gave no summary, in which case Summary is an excerpt.
	Error string `json:"error,omitzero"`
}

// Charge says what a model call is accounted to.
type Charge struct {
	Model string `json:"model,omitzero"`
	Build string `json:"build,omitzero"`
	// Failure is how the call failed, if it did.
	Failure string `json:"failure,omitzero"`
	// Attempts are the calls that failed since the last event that had a Charge.
	Attempts []chat.Attempt `json:"attempts,omitempty"`
}

// WakeSet replaces the globs. They apply to events stored after position Since.
type WakeSet struct {
	Globs []string `json:"globs"`
	Since uint64   `json:"since"`
}

// Archived ends a session's log.
type Archived struct{}

// MessagePosted is input from a person, now or through the schedule that it names.
type MessagePosted struct {
	Text     string `json:"text"`
	Schedule string `json:"schedule,omitzero"`
}

// WakeQueued is input from a build or a repository.
type WakeQueued struct {
	Build      string         `json:"build,omitzero"`
	Event      event.Stored   `json:"event"`
	BuildState jsontext.Value `json:"buildState,omitzero"`
	// Position is where the event is in the log. Wakes arrive in that order, so
	// the latest position is all it takes to drop a repeat.
	Position uint64 `json:"position"`
}

// TriggerKind says what started a turn.
type TriggerKind string

// The triggers.
const (
	ByMessage TriggerKind = "message"
	ByWake    TriggerKind = "wake"
	ByRetry   TriggerKind = "retry"
)

// Trigger is why a turn started.
type Trigger struct {
	Kind TriggerKind `json:"kind"`
	// Build is the one that the turn is about, as far as is known.
	Build string `json:"build,omitzero"`
}

// TurnStarted opens a turn.
type TurnStarted struct {
	Turn    string  `json:"turn"`
	Trigger Trigger `json:"trigger"`
	Pin
}

// Pin is what a turn's requests need besides the conversation, so that none of
// their bytes come from live state.
type Pin struct {
	Model chat.Model `json:"model"`
	Skill event.Blob `json:"skill"`
	Tools event.Blob `json:"tools"`
	// Notes is left out while they are the same as in the turn before.
	Notes *Notes `json:"notes,omitzero"`
}

// Notes is one revision of the repository's notes.
type Notes struct {
	Revision int64  `json:"revision"`
	Document string `json:"document"`
	ByAgent  bool   `json:"byAgent,omitzero"`
}

// StepCompleted is one reply of the model.
type StepCompleted struct {
	Turn  string      `json:"turn"`
	Text  string      `json:"text"`
	Calls []chat.Call `json:"calls"`
	Usage chat.Usage  `json:"usage"`
	// Through is the last event that the request was made from.
	Through   int64      `json:"through"`
	Echo      *chat.Echo `json:"echo,omitzero"`
	Truncated bool       `json:"truncated,omitzero"`
	Charge
	// Substitute is the model that answered, if it is not the one that the turn pinned.
	Substitute *chat.Model `json:"substitute,omitzero"`
}

// ToolStarted is stored before the call runs.
type ToolStarted struct {
	Turn string `json:"turn"`
	Call string `json:"call"`
	Tool string `json:"tool"`
}

// ToolCompleted holds a call's result, which is the failure body when not OK.
type ToolCompleted struct {
	Turn       string          `json:"turn"`
	Call       string          `json:"call"`
	Tool       string          `json:"tool"`
	OK         bool            `json:"ok"`
	Result     jsontext.Value  `json:"result"`
	DurationMs int64           `json:"durationMs,omitzero"`
	Verdicts   []event.Verdict `json:"verdicts,omitzero"`
}

// ApprovalRequested holds one call, with exactly the input that would run.
type ApprovalRequested struct {
	Turn      string         `json:"turn"`
	ID        string         `json:"id"`
	Call      string         `json:"call"`
	Tool      string         `json:"tool"`
	Input     jsontext.Value `json:"input"`
	Preview   event.Preview  `json:"preview"`
	ExpiresAt time.Time      `json:"expiresAt"`
	Rule      string         `json:"rule"`
	Basis     string         `json:"basis,omitzero"`
}

// Decision is the answer to an approval.
type Decision string

// The decisions.
const (
	Approve Decision = "approve"
	Deny    Decision = "deny"
	Expired Decision = "expired"
)

// ApprovalAnswered decides a held call. Input and Basis are set if it was edited.
type ApprovalAnswered struct {
	ID       string         `json:"id"`
	Decision Decision       `json:"decision"`
	Reason   string         `json:"reason"`
	Input    jsontext.Value `json:"input,omitzero"`
	Basis    string         `json:"basis,omitzero"`
}

// Cause says why a turn was suspended or resumed.
type Cause string

// A turn is suspended for Approval or Budget, and resumed for any of these.
const (
	Approval Cause = "approval"
	Budget   Cause = "budget"
	Restart  Cause = "restart"
	Crash    Cause = "crash"
	// Restore is in no event. It is how a Hold shows.
	Restore Cause = "restore"
)

// Limit is the config key of a budget.
type Limit string

// The budgets.
const (
	StepLimit  Limit = "max_steps"
	TokenLimit Limit = "max_tokens_per_day"
	CostLimit  Limit = "max_cost_per_day"
	WakeLimit  Limit = "max_wake_turns_per_hour"
)

// TurnSuspended parks a turn. A budget names its Limit, and Until if time lifts it.
type TurnSuspended struct {
	Turn  string    `json:"turn"`
	Cause Cause     `json:"cause"`
	Limit Limit     `json:"limit,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// TurnResumed starts a new epoch of the turn.
type TurnResumed struct {
	Turn  string `json:"turn"`
	Cause Cause  `json:"cause"`
}

// Usage sums model calls.
type Usage struct {
	InputTokens  int64 `json:"inputTokens"`
	OutputTokens int64 `json:"outputTokens"`
	Steps        int   `json:"steps"`
}

// TurnCompleted ends a turn whose last step made no calls.
type TurnCompleted struct {
	Turn  string `json:"turn"`
	Usage Usage  `json:"usage"`
}

// TurnCancelled ends a turn. Input after Through is still unread.
type TurnCancelled struct {
	Turn    string `json:"turn"`
	Usage   Usage  `json:"usage"`
	Through int64  `json:"through"`
	// Charge has the model calls that were cut short or had failed, as attempts.
	Charge
}

// TurnFailed ends a turn. Input after Through is still unread.
type TurnFailed struct {
	Turn    string        `json:"turn"`
	Kind    modelerr.Kind `json:"kind"`
	Error   string        `json:"error"`
	Usage   Usage         `json:"usage"`
	Through int64         `json:"through"`
	// Charge is set if it was a model call that failed.
	Charge
	// RetryAt is when the session will try again by itself, if it will.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

func (*Created) EventType() string           { return "session.created" }
func (*WakeSet) EventType() string           { return "session.wake-set" }
func (*Forked) EventType() string            { return "session.forked" }
func (*SplitSet) EventType() string          { return "session.split-set" }
func (*SchedulesSet) EventType() string      { return "session.schedules-set" }
func (*Compacted) EventType() string         { return "conversation.compacted" }
func (*Archived) EventType() string          { return "session.archived" }
func (*MessagePosted) EventType() string     { return "message.posted" }
func (*WakeQueued) EventType() string        { return "wake.queued" }
func (*TurnStarted) EventType() string       { return "turn.started" }
func (*StepCompleted) EventType() string     { return "step.completed" }
func (*ToolStarted) EventType() string       { return "tool.started" }
func (*ToolCompleted) EventType() string     { return "tool.completed" }
func (*ApprovalRequested) EventType() string { return "approval.requested" }
func (*ApprovalAnswered) EventType() string  { return "approval.answered" }
func (*TurnSuspended) EventType() string     { return "turn.suspended" }
func (*TurnResumed) EventType() string       { return "turn.resumed" }
func (*TurnCompleted) EventType() string     { return "turn.completed" }
func (*TurnCancelled) EventType() string     { return "turn.cancelled" }
func (*TurnFailed) EventType() string        { return "turn.failed" }
