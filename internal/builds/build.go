package builds

import (
	"cmp"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"orchestrator/internal/event"
	"orchestrator/internal/text"
)

// Status is where a build stands.
type Status string

// The statuses of a build.
const (
	Queued  Status = "queued"
	Running Status = "running"
	Paused  Status = "paused"
	Blocked Status = "blocked"
	Done    Status = "done"
	Aborted Status = "aborted"
)

// Active reports whether a build has started and not finished.
func (s Status) Active() bool { return s == Running || s == Paused || s == Blocked }

// Finished reports whether a build is over.
func (s Status) Finished() bool { return s == Done || s == Aborted }

// The fold keeps the start of long texts; the events have all of them.
const (
	maxName = 128 // characters
	maxText = 2 << 10
)

// Escalation is a question that blocks a build.
type Escalation struct {
	ID       string `json:"id"`
	Question string `json:"question"`
	Kind     string `json:"kind,omitzero"`
	Seq      int64  `json:"seq"`
	// Rounds is how often the failed step has already gone back to its on_fail step.
	Rounds int `json:"rounds,omitzero"`
}

// Failure is a failed phase.
type Failure struct {
	Phase string    `json:"phase"`
	Error string    `json:"error"`
	Cause string    `json:"cause,omitzero"`
	Seq   int64     `json:"seq"`
	At    time.Time `json:"at"`
}

// PullRequest is a build's pull request. Its State is open, conflicted, merged or closed.
type PullRequest struct {
	State  string `json:"state"`
	Number int64  `json:"number,omitzero"`
	URL    string `json:"url,omitzero"`
}

// Request is a control, with who asked for it.
type Request struct {
	Action Action      `json:"action"`
	By     event.Actor `json:"by"`
	Seq    int64       `json:"seq"`
	At     time.Time   `json:"at"`
}

// Build is the fold of one build's log.
type Build struct {
	// command is a checksum of what the attempt runs, or 0 if it did not say.
	command uint32

	repo, slug          string
	order, seq          int64
	created, updated    time.Time
	heard               time.Time // of the latest report
	commit, branch, url string
	pr                  *PullRequest
	artifacts           map[string][]upload // by kind, oldest first
	oldest              time.Time           // of the artifacts that have not expired
	undeleted           []event.Blob        // of those that have, until their bytes are gone
	uploads             int
	observations        int
	attempt
	dispatched
	mirrored
}

// attempt is what a new build.created starts afresh. Its pointers' targets and
// its slice's elements never change, so results may share them.
type attempt struct {
	number      int
	startCommit string
	// stage is the status apart from pauses and escalations.
	stage          Status
	paused         bool
	outcome, phase string
	escalations    []Escalation
	failure        *Failure
	pending        *Request // not yet acknowledged by the runner
	pause          *Request // the pause that nobody has undone
	autoMerge      bool
}

// Status says where the build stands.
func (b *Build) Status() Status {
	switch {
	case len(b.escalations) > 0:
		return Blocked
	case b.paused:
		return Paused
	}
	return b.stage
}

func (b *Build) pendingAction() Action {
	if b.pending == nil {
		return ""
	}
	return b.pending.Action
}

// Size implements aggregate.State.
func (b *Build) Size() int {
	return 1024 + 2*maxText + maxText*len(b.escalations) + 160*b.uploads + len(b.progress)
}

// Apply implements aggregate.State.
func (b *Build) Apply(e event.Event) {
	switch p := e.Payload.(type) { // no news of the build, so not an update
	case *Expired:
		b.seq = e.Seq
		b.applyExpired(p)
		return
	case *Deleted:
		b.seq, b.undeleted = e.Seq, nil
		return
	}
	b.seq, b.updated = e.Seq, e.TS
	switch e.Type {
	case typeRerunRequested:
		b.rerunOf = b.mirror.Attempt
	case typeRerunWithdrawn:
		b.rerunOf = 0
	}
	switch p := e.Payload.(type) {
	case *Requested:
		b.applyRequest(&Request{Action: p.Action, By: e.Actor, Seq: e.Seq, At: e.TS})
	case *Answered:
		b.escalations = nil
		if b.ticket != "" {
			b.unapplied = p
		}
	case *event.Open:
		b.heard = e.TS
		if e.Type == TypeObservation {
			b.observations++
		}
		b.applyMeta(e)
		facts := gjson.ParseBytes(p.Value)
		b.applyReport(e, facts)
		b.applyRun(e, facts)
	}
}

func (b *Build) applyRequest(r *Request) {
	switch r.Action {
	case Pause:
		b.pending, b.pause = r, r
	case CancelPause:
		b.pending, b.pause = nil, nil
	case Resume:
		b.pending, b.pause = r, nil
	case Abort:
		b.pending = r
	case AutoMergeOn, AutoMergeOff:
		b.autoMerge, b.consent = r.Action == AutoMergeOn, ""
		if b.autoMerge && b.green {
			b.consent = b.commit
		}
	case Discard:
		b.finish(Aborted, "discarded")
	}
}

func (b *Build) applyMeta(e event.Event) {
	var m meta
	if len(e.Meta) == 0 || json.Unmarshal(e.Meta, &m) != nil {
		return
	}
	if e.Seq == 1 {
		b.repo, b.slug, b.order, b.created, b.ticket = m.Repo, m.Slug, m.Order, e.TS, m.Ticket
	}
	b.external = cmp.Or(m.External, b.external)
	if m.Mirror != nil {
		b.mirror = *m.Mirror
	}
	if m.Progress != nil {
		b.progress = m.Progress
	}
	b.commit, b.branch, b.url = cmp.Or(m.Commit, b.commit), cmp.Or(m.Branch, b.branch), cmp.Or(m.URL, b.url)
	for _, u := range m.Artifacts {
		if b.artifacts == nil {
			b.artifacts = map[string][]upload{}
		}
		u.at = e.TS
		b.noteKept(e.TS)
		b.artifacts[u.Kind] = append(b.artifacts[u.Kind], u)
		b.uploads++
	}
}

func (b *Build) applyReport(e event.Event, p gjson.Result) {
	if e.Seq == 1 || e.Type == TypeCreated && b.stage.Finished() {
		b.attempt = attempt{number: max(b.number+1, b.mirror.Attempt), stage: Running}
		if e.Type == TypeCreated && (p.Get("status").Str == string(Queued) || p.Get("queued").Type == gjson.True) {
			b.stage = Queued
		}
	}
	if e.Seq == 1 || e.Type == TypeCreated {
		b.command = crc32.ChecksumIEEE([]byte(p.Get("command").Str))
		b.startCommit = b.commit
	}
	// These facts often arrive after the end, and are worth having then too.
	switch e.Type {
	case TypePhaseFailed:
		b.failure = &Failure{Phase: cmp.Or(nameAt(p, "phase"), b.phase), Error: textAt(p, "error"), Cause: textAt(p, "cause"), Seq: e.Seq, At: e.TS}
	case TypePROpened:
		b.pr = nil
		b.applyPR(PullOpen, p)
	case TypePRConflicted, TypePRMerged, TypePRClosed:
		b.applyPR(strings.TrimPrefix(e.Type, "pr."), p)
	}
	if b.stage.Finished() {
		return
	}
	switch e.Type {
	case TypePhaseStarted, TypePhaseCompleted, TypePhaseFailed:
		b.stage, b.phase = Running, cmp.Or(nameAt(p, "phase"), b.phase)
	case TypeEscalation:
		raised := Escalation{ID: escalationID(p, e.Seq), Question: textAt(p, "question"), Kind: nameAt(p, "kind"), Seq: e.Seq,
			Rounds: int(p.Get("rounds").Int())}
		b.escalations = slices.DeleteFunc(slices.Clone(b.escalations), func(x Escalation) bool { return x.ID == raised.ID })
		b.escalations = append(b.escalations, raised)
	case TypePaused:
		b.paused = true
		b.acknowledge(Pause)
	case TypeResumed:
		b.paused = false
		b.acknowledge(Resume)
		if b.pendingAction() != Pause {
			b.pause = nil
		}
	case TypeAborted:
		b.finish(Aborted, string(Aborted))
	case TypeCompleted:
		b.finish(Done, nameAt(p, "outcome"))
	}
}

// escalationID is the reporter's id, or else one made from the event's seq.
func escalationID(p gjson.Result, seq int64) string {
	return cmp.Or(nameAt(p, "id"), "escalation-"+strconv.FormatInt(seq, 10))
}

func (b *Build) applyPR(state string, p gjson.Result) {
	was := cmp.Or(b.pr, &PullRequest{})
	b.pr = &PullRequest{State: state, Number: cmp.Or(p.Get("number").Int(), was.Number), URL: cmp.Or(textAt(p, "url"), was.URL)}
}

func (b *Build) acknowledge(a Action) {
	if b.pendingAction() == a {
		b.pending = nil
	}
}

func (b *Build) finish(stage Status, outcome string) {
	b.stage, b.outcome = stage, outcome
	b.paused, b.escalations, b.pending, b.pause = false, nil, nil, nil
}

func nameAt(p gjson.Result, field string) string { return text.Line(p.Get(field).Str, maxName) }

// textAt copies, so that the fold does not hold on to the whole payload.
func textAt(p gjson.Result, field string) string {
	return strings.Clone(shorten(p.Get(field).Str, maxText))
}

// shorten cuts s to at most n bytes, and shows that it did.
func shorten(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return text.Cut(s, n-len("…")) + "…"
}
