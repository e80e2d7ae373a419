package audit

import (
	"context"
	"encoding/hex"
	"math"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"orchestrator/internal/access"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/projection"
	"orchestrator/internal/registry"
	"orchestrator/internal/usage"
)

// Ops returns audit.list and approvals.report.
func (t *Trail) Ops() []*registry.Op {
	return []*registry.Op{
		registry.Define(registry.Spec{
			Name: "audit.list", Description: "Lists calls on every face and by every session, newest first, with their input and output redacted.",
			Returns: "`{entries, cursor, dropped}`", Level: access.Admin, Hints: registry.Read,
		}, t.list),
		registry.Define(registry.Spec{
			Name: "approvals.report", Description: "Counts, for each rule, the held calls that were approved, edited, denied, expired or cancelled, or are pending.",
			Returns: "`{rules, total}`", Level: access.Viewer, Hints: registry.Read,
		}, t.report),
	}
}

type listInput struct {
	registry.OptionalRepo
	Session string `json:"session,omitzero" jsonschema:"maxLength=64" jsonschema_description:"Only calls by this session, or on it."`
	Tool    string `json:"tool,omitzero" jsonschema:"maxLength=128" jsonschema_description:"Only this operation, such as tickets.create."`
	Status  Status `json:"status,omitzero" jsonschema:"enum=success,enum=error,enum=denied,enum=dry-run" jsonschema_description:"Only calls that ended so."`
	Actor   string `json:"actor,omitzero" jsonschema:"maxLength=64" jsonschema_description:"Only calls by this token's name, or by an agent on its behalf."`
	Since   string `json:"since,omitzero" jsonschema:"maxLength=64" jsonschema_description:"Only calls from then on: an RFC 3339 time, a UTC date, or an age such as 12h or 7d."`
	registry.Page
}

// Entry is one call.
type Entry struct {
	TS         time.Time       `json:"ts"`
	Actor      event.Actor     `json:"actor"`
	Face       string          `json:"face"`
	Tool       string          `json:"tool"`
	Repo       string          `json:"repo,omitzero"`
	Session    string          `json:"session,omitzero"`
	Status     Status          `json:"status"`
	DurationMs int64           `json:"durationMs"`
	Verdicts   []event.Verdict `json:"verdicts,omitempty"`
	Input      jsontext.Value  `json:"input,omitzero"`
	Output     jsontext.Value  `json:"output,omitzero"`
	// Error, Kind and Code are those of the failure body.
	Error string     `json:"error,omitzero"`
	Kind  fault.Kind `json:"kind,omitzero"`
	Code  string     `json:"code,omitzero"`
}

// Listing is the result of audit.list.
type Listing struct {
	Entries []Entry `json:"entries"`
	Cursor  string  `json:"cursor,omitzero"`
	// Dropped counts all the calls that ever got no row.
	Dropped uint64 `json:"dropped,omitzero"`
}

func (in *listInput) matcher(caller access.Principal) func(pointer) bool {
	var wanted [][2]uint64
	for n, s := range map[uint64]string{statusHash: string(in.Status), toolHash: in.Tool, sessionHash: in.Session, actorHash: in.Actor} {
		if s != "" {
			wanted = append(wanted, [2]uint64{n, hashOf(s)})
		}
	}
	return func(p pointer) bool {
		for _, w := range wanted {
			if p.get(int(w[0])) != w[1] {
				return false
			}
		}
		return (in.Repo == "" || in.Repo == string(p.repo())) && caller.Sees(string(p.repo()))
	}
}

func purged(tx projection.Tx, p pointer) bool {
	return p.get(inSession) == 1 && place(p.get(rowPlace)).pos() < numberIn(tx.Get(purgedTable, number(p.get(sessionHash))))
}

func (t *Trail) list(ctx context.Context, call *registry.Call, in *listInput) (out Listing, _ error) {
	since, err := usage.ParseSince(in.Since, time.Now())
	if err != nil {
		return out, err
	}
	end := keyOf(math.MaxInt64, 0)
	if in.Cursor != "" {
		if end, err = hex.DecodeString(in.Cursor); err != nil || len(end) != 16 {
			return out, fault.Invalid("cursor: this is not one that audit.list gave")
		}
	}
	if t.FlushOthers != nil {
		t.FlushOthers(ctx)
	}
	if err := t.Flush(ctx); err != nil {
		return out, err
	}
	matches := in.matcher(call.Caller)
	err = t.View(ctx, func(tx projection.Tx) error {
		out = Listing{Dropped: numberIn(tx.Get(countsTable, droppedKey))}
		from, size, last := reader{log: t.log}, 0, end
		for key, p := range tx.Before(rowsTable, end) {
			if int64(order.Uint64(key)) < since.UnixMicro() {
				break
			}
			if !matches(p) || purged(tx, p) {
				continue
			} else if len(out.Entries) == in.Limit || size > call.PageBytes()/2 {
				out.Cursor = hex.EncodeToString(last)
				break
			}
			rec, err := from.record(ctx, p)
			if err != nil {
				return err
			} else if rec != nil {
				e := t.entry(rec)
				out.Entries, size, last = append(out.Entries, e), size+len(e.Input)+len(e.Output)+len(e.Error), key
			}
		}
		return nil
	})
	return out, err
}

func (t *Trail) entry(rec *record) Entry {
	r := redactor{masker: t.masker, size: shownSize}
	e := Entry{TS: time.UnixMicro(rec.At).UTC().Truncate(time.Millisecond), Actor: rec.Actor, Face: rec.Face, Tool: r.plain(rec.Tool, 128),
		Repo: rec.Repo, Session: r.id(rec.Session, 64), Status: statusOf(rec.Failure, rec.DryRun), DurationMs: rec.DurationMs,
		Verdicts: r.verdicts(rec.Verdicts), Output: r.json(rec.Output)}
	if rec.Input != nil {
		e.Input = r.input(rec.Input)
	}
	if f := rec.Failure; f != nil {
		e.Error, e.Kind, e.Code = r.plain(f.Message, outputSize), f.Kind, f.Code
	}
	return e
}

// reader follows pointers into the log. It keeps the last few commits, since neighbouring rows share them.
type reader struct {
	log    *eventlog.Log
	recent []commit
}

type commit struct {
	projection.Commit
	kind string // empty if the commit is gone
}

func (r *reader) commit(ctx context.Context, pos uint64) (c commit, _ error) {
	for _, c := range r.recent {
		if c.Pos == pos {
			return c, nil
		}
	}
	stored, err := r.log.At(ctx, pos)
	if err != nil || stored.Pos == 0 {
		return c, err
	}
	err = projection.Visit(ctx, r.log, stored, func(opened projection.Commit) error {
		c = commit{opened, stored.Name.Kind}
		r.recent = append(r.recent[max(0, len(r.recent)-7):], c)
		return nil
	})
	return c, err
}

// record returns nil if the row is no longer in the log.
func (r *reader) record(ctx context.Context, p pointer) (*record, error) {
	at, input := place(p.get(rowPlace)), place(p.get(inputPlace))
	c, err := r.commit(ctx, at.pos())
	if err != nil || c.kind == "" {
		return nil, err
	}
	var rec record
	var call string
	switch {
	case at.line() == 0:
		rec, _ = writeIn(c.kind, c.Commit) // it was read once, for the index
	case c.kind == sessionKind:
		e := gjson.ParseBytes(c.Lines[at.line()-1])
		rec, call = toolCallIn(c.Commit, e), e.Get("payload.call").Str
		if verdicts := e.Get("payload.verdicts"); verdicts.Exists() {
			err = json.Unmarshal([]byte(verdicts.Raw), &rec.Verdicts)
		}
	default:
		err = json.Unmarshal(c.Lines[at.line()-1], &rec)
	}
	if err != nil || input == 0 {
		return &rec, err
	}
	if c, err = r.commit(ctx, input.pos()); c.kind != "" {
		rec.Input = c.input(input.line(), call)
	}
	return &rec, err
}

// input finds a call's input in the header, or in an event.
func (c commit) input(line int, call string) jsontext.Value {
	if line == 0 {
		rec, _ := writeIn(c.kind, c.Commit)
		for _, e := range c.Lines {
			if rec.Tool == postOp && gjson.GetBytes(e, "type").Str == "message.posted" {
				rec.Input, _ = sjson.SetBytes(rec.Input, "text", gjson.GetBytes(e, "payload.text").Str) // the path is a plain name
			}
		}
		return rec.Input
	}
	payload := gjson.GetBytes(c.Lines[line-1], "payload")
	for _, made := range payload.Get("calls").Array() {
		if made.Get("call").Str == call {
			return jsontext.Value(made.Get("arguments").Str)
		}
	}
	return jsontext.Value(payload.Get("input").Raw)
}
