// Package builds keeps one log per build: what its runner reports, and what
// operators ask of it. A build's status is a fold of that log.
package builds

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/event"
)

// Action is what an operator can ask of a build.
type Action string

// The actions of builds.control.
const (
	Pause        Action = "pause"
	CancelPause  Action = "cancel-pause"
	Resume       Action = "resume"
	AutoMergeOn  Action = "auto-merge-on"
	AutoMergeOff Action = "auto-merge-off"
	Abort        Action = "abort"
	Discard      Action = "discard"
)

// EventType is the type of the event that requests the action.
func (a Action) EventType() string { return "build." + string(a) + "-requested" }

// Requested records a control.
type Requested struct {
	Action Action `json:"action"`
	// Commit is what an auto-merge-on consented to.
	Commit string `json:"commit,omitzero"`
}

// EventType implements event.Payload.
func (r *Requested) EventType() string { return r.Action.EventType() }

// Resolution is a way to answer an escalation.
type Resolution string

// The resolutions of builds.answer.
const (
	Guidance     Resolution = "guidance"
	Retry        Resolution = "retry"
	Dismiss      Resolution = "dismiss"
	RoundCeiling Resolution = "review-round-ceiling"
	ReviseSpec   Resolution = "revise-spec"
)

// Answered closes the escalations that were open.
type Answered struct {
	EscalationIDs []string   `json:"escalationIds"`
	Resolution    Resolution `json:"resolution"`
	Text          string     `json:"text,omitzero"`
	Ceiling       int        `json:"ceiling,omitzero"`
	Body          string     `json:"body,omitzero"`
}

// EventType implements event.Payload.
func (*Answered) EventType() string { return "escalation.answered" }

// Catalog lists what operators and the daemon write. Every other type is a report, whose payload is open.
var Catalog = event.Extensible(
	request(Pause, "The runner is to pause, and report `build.paused`."),
	request(CancelPause, "A pause that had not taken hold is withdrawn."),
	request(Resume, "The runner is to go on, and report `build.resumed`."),
	request(AutoMergeOn, "The build may merge by itself once it is green."),
	request(AutoMergeOff, "The build must wait for consent before it merges."),
	request(Abort, "The runner is to stop, clean up, and report `build.aborted`."),
	request(Discard, "A queued build is dropped, at once."),
	event.Define[Answered]("The open escalations were answered.", event.Human, event.Agent),
	event.Define[Expired]("The artifacts stored before a time can no longer be read. It wakes nobody.", event.System),
	event.Define[Deleted]("The bytes of the expired artifacts were deleted. It wakes nobody.", event.System),
)

func request(a Action, doc string) event.Type {
	return event.Type{Name: a.EventType(), Doc: doc, Writers: []event.ActorKind{event.Human, event.Agent},
		New: func() event.Payload { return new(Requested) }}
}

// reserved reports whether an event of the type would read as an operator's word.
func reserved(eventType string) bool {
	return Catalog.Lists(eventType) || eventType == "approval.answered" || eventType == typeRerunWithdrawn ||
		strings.HasPrefix(eventType, "build.") && strings.HasSuffix(eventType, "-requested")
}

// The reported types that have a meaning.
const (
	TypeCreated        = "build.created"
	TypePhaseStarted   = "phase.started"
	TypePhaseCompleted = "phase.completed"
	TypePhaseFailed    = "phase.failed"
	TypeEscalation     = "escalation.raised"
	TypeObservation    = "observation.recorded"
	TypePROpened       = "pr.opened"
	TypePRConflicted   = "pr.conflicted"
	TypePRMerged       = "pr.merged"
	TypePRClosed       = "pr.closed"
	TypePaused         = "build.paused"
	TypeResumed        = "build.resumed"
	TypeAborted        = "build.aborted"
	TypeCompleted      = "build.completed"
)

// ReportType describes a known type of report.
type ReportType struct {
	Name string
	// Fields of the payload must be strings if they are there.
	Fields []string
	Doc    string
}

// ReportTypes are the known types of report. Others are stored, and change no status.
var ReportTypes = []ReportType{
	{TypeCreated, nil, "A build begins, or a finished one begins again. With `status: \"queued\"` or `queued: true` it is queued until its first phase."},
	{TypePhaseStarted, []string{"phase"}, "A phase began."},
	{TypePhaseCompleted, []string{"phase"}, "A phase passed."},
	{TypePhaseFailed, []string{"phase", "error", "cause"}, "A phase failed. The build is still running."},
	{TypeEscalation, []string{"id", "question"}, "The build is blocked until it is answered. With `kind: \"check\"` it cannot be dismissed."},
	{TypeObservation, []string{"summary"}, "Something worth a ticket was noticed."},
	{TypePROpened, nil, "The build has a pull request, with its `number` and `url`."},
	{TypePRConflicted, nil, "The pull request conflicts with its base."},
	{TypePRMerged, nil, "The pull request was merged."},
	{TypePRClosed, nil, "The pull request was closed."},
	{TypePaused, nil, "The runner has paused."},
	{TypeResumed, nil, "The runner has gone on."},
	{TypeAborted, nil, "The runner has stopped the build."},
	{TypeCompleted, []string{"outcome"}, "The build is done."},
}

// meta is stored beside a reported payload.
type meta struct {
	// Repo, Slug and Order are on a build's first event alone.
	Repo  string `json:"repo,omitzero"`
	Slug  string `json:"slug,omitzero"`
	Order int64  `json:"order,omitzero"`
	// Ticket, on the first event, marks a build of the daemon's own runner, and Progress is that runner's state.
	Ticket   string         `json:"ticket,omitzero"`
	Progress jsontext.Value `json:"progress,omitzero"`

	External *External `json:"external,omitzero"`
	Mirror   *mirror   `json:"mirror,omitzero"`
	// Quiet keeps the event from waking anybody.
	Quiet bool `json:"quiet,omitzero"`

	Commit    string   `json:"commit,omitzero"`
	Branch    string   `json:"branch,omitzero"`
	URL       string   `json:"url,omitzero"`
	Artifacts []upload `json:"artifacts,omitzero"`
}

// upload names one revision of an artifact.
type upload struct {
	Artifact
	Hash string `json:"hash"`
	at   time.Time
}

// Artifact describes one revision of one kind of a build's output.
type Artifact struct {
	Kind   string `json:"kind"`
	Rev    int    `json:"rev"`
	Size   int64  `json:"size"`
	Binary bool   `json:"binary,omitzero"`
	// Expired says that its bytes have been deleted.
	Expired bool `json:"expired,omitzero"`
}

func (u upload) blob() event.Blob { return event.Blob{Hash: u.Hash, Size: u.Size} }
