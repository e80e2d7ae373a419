// Package audit gives every call one row. A session's tool calls are read from its log,
// a write's row is in the write's own commit, and the rest are stored in batches.
package audit

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
)

// Status is how a call ended.
type Status string

// The statuses.
const (
	Success Status = "success"
	Error   Status = "error"
	Denied  Status = "denied"
	DryRun  Status = "dry-run"
)

func statusOf(failure *fault.Error, dryRun bool) Status {
	switch {
	case failure == nil && dryRun:
		return DryRun
	case failure == nil:
		return Success
	case failure.Kind == fault.Auth, failure.Code == fault.CodeDenied, failure.Code == fault.CodeExpired, failure.Code == fault.CodeApprovalRequired:
		return Denied
	}
	return Error
}

// record is a row as it is stored.
type record struct {
	// At is when the call began, in microseconds. No two calls to a daemon share one, so a later record with the same At and By is of the same call.
	At         int64           `json:"at"`
	By         uint32          `json:"by,omitzero"`
	Actor      event.Actor     `json:"actor"`
	Face       string          `json:"face"`
	Tool       string          `json:"tool"`
	Repo       string          `json:"repo,omitzero"`
	Session    string          `json:"session,omitzero"`
	DryRun     bool            `json:"dryRun,omitzero"`
	DurationMs int64           `json:"ms,omitzero"`
	Input      jsontext.Value  `json:"in,omitzero"`
	Output     jsontext.Value  `json:"out,omitzero"`
	Failure    *fault.Error    `json:"failure,omitzero"`
	Verdicts   []event.Verdict `json:"verdicts,omitzero"`
}

// The sizes, in bytes, at which an input and an output are cut.
const (
	shownSize  = 4 << 10
	inputSize  = 2 << 10
	outputSize = 1 << 10
	// briefSize is for the writes that a person waits on in a conversation.
	briefSize = 256
)

// noticeable is how long a write may go on after its record was made, before that is worth another.
const noticeable = 100 * time.Millisecond

// row is a call in progress.
type row struct {
	trail *Trail
	registry.Arrival
	start time.Time
	at    int64
	valid bool
	begun bool
	// testified is the result that the call's commit has, as of the time since start.
	testified   jsontext.Value
	testifiedAt time.Duration
	storedIn    eventlog.Name
}

// Open implements registry.Auditor.
func (t *Trail) Open(a registry.Arrival) registry.Row {
	r := &row{trail: t, Arrival: a, start: time.Now()}
	r.Input = bytes.TrimPrefix(a.Input, []byte("\ufeff"))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest = max(t.latest+1, r.start.UnixMicro())
	r.at = t.latest
	return r
}

func (r *row) Bind(repo string) { r.Repo, r.valid = repo, true }

// ofSessions reports whether the call can carry a session's text, which only that session's log may hold.
func (r *row) ofSessions() bool {
	module, _, _ := strings.Cut(r.Tool, ".")
	return slices.Contains([]string{"sessions", "approvals", "audit"}, module)
}

func (r *row) record(in redactor) record {
	rec := record{At: r.at, By: r.trail.By, Actor: r.Actor, Face: r.Face, Tool: r.Tool, Repo: r.Repo, DurationMs: time.Since(r.start).Milliseconds()}
	if !r.valid {
		rec.Tool = in.plain(r.Tool, 128)
	}
	if rec.Input = in.input(r.Input); !r.valid && r.Input == nil {
		rec.Input = nil // it was never read
	}
	return rec
}

func (r *row) Testify(result any) jsontext.Value {
	in, out := redactor{masker: r.trail.masker, size: inputSize}, redactor{masker: r.trail.masker, size: outputSize / 2}
	if r.ofSessions() {
		out.size = briefSize / 2
	}
	if r.Tool == postOp {
		in.size = briefSize // the whole text is in the same commit
	}
	rec := r.record(in)
	r.testified, _ = json.Marshal(result, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // an error comes again when the reply is encoded
	r.testifiedAt, rec.Output = time.Since(r.start), out.json(r.testified)
	return encode(&rec)
}

func (r *row) Stored(in eventlog.Name) { r.storedIn = in }

func encode(rec *record) []byte {
	data, _ := json.Marshal(rec, jsontext.AllowInvalidUTF8(true)) // its JSON is the redactor's, so this cannot fail
	return data
}

func (r *row) Begin(ctx context.Context) error {
	r.begun = true
	failure := fault.Refused("the call was started, and has not been seen to end").WithCode(fault.CodeOutcomeUnknown)
	r.trail.add(r.alone(registry.Ending{Failure: failure}), true)
	return r.trail.Flush(ctx)
}

func (r *row) Close(ctx context.Context, end registry.Ending) {
	stored := r.storedIn.ID != ""
	switch {
	case stored && end.Failure == nil && len(end.Verdicts) == 0 && bytes.Equal(end.Result, r.testified) && time.Since(r.start) < r.testifiedAt+noticeable:
		return
	case end.Failure != nil && (r.Actor.ID == "" || end.Failure.Code == fault.CodeOverloaded) && !r.begun && !r.trail.admitFlood():
		return
	}
	if r.trail.add(r.alone(end), r.begun); r.begun {
		if err := r.trail.Flush(context.WithoutCancel(ctx)); err != nil {
			slog.Warn("the end of a call is not in the audit yet", "tool", r.Tool, "error", err)
		}
	}
}

// alone makes the record for a batch.
func (r *row) alone(end registry.Ending) []byte {
	red := redactor{masker: r.trail.masker, size: inputSize, labelsOnly: r.ofSessions()}
	rec := r.record(red)
	if r.storedIn.Kind == sessionKind {
		rec.Session = r.storedIn.ID
	} else if r.ofSessions() {
		rec.Session = red.id(gjson.GetBytes(rec.Input, "session").Str, 64)
	}
	if rec.Repo == "" && !r.valid && isJSON(r.Input) {
		if sent := gjson.GetBytes(r.Input, "repo").Str; len(sent) <= 512 {
			rec.Repo, _ = repourl.Normalize(sent) // a bad one names no repository
		}
	}
	if rec.Session != "" {
		rec.Repo = cmp.Or(rec.Repo, r.trail.repoOf(rec.Session))
	}
	red.size = outputSize
	rec.DryRun, rec.Output = end.DryRun, red.json(end.Result)
	if f := end.Failure; f != nil {
		rec.Failure = &fault.Error{Kind: f.Kind, Code: f.Code, Message: red.plain(f.Message, outputSize)}
	}
	rec.Verdicts = red.verdicts(end.Verdicts)
	return encode(&rec)
}

func (r redactor) verdicts(all []event.Verdict) []event.Verdict {
	all = slices.Clone(all)
	for i := range all {
		if all[i].Message = r.plain(all[i].Message, briefSize); r.labelsOnly {
			all[i].Message = ""
		}
	}
	return all
}
