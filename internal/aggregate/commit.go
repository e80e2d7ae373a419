package aggregate

import (
	"bytes"
	"context"
	"math/rand/v2"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
)

// A stored commit is JSON Lines: a header, then one event a line. A commit too
// large for one message goes to a blob, and a header that names it takes its place.
const maxInline = 768 << 10

type header[M any] struct {
	// Nonce tells this commit from another writer's with the same events.
	Nonce   string         `json:"nonce"`
	Summary M              `json:"summary,omitzero"`
	Key     string         `json:"key,omitzero"`
	Result  jsontext.Value `json:"result,omitzero"`
	Spill   *eventlog.Blob `json:"spill,omitzero"`
	Call    jsontext.Value `json:"call,omitzero"`
	// Checkpoint is the state after this commit. Base is the position of the latest earlier commit that has one.
	Checkpoint *eventlog.Blob `json:"checkpoint,omitzero"`
	Base       uint64         `json:"base,omitzero"`
}

// Commit is the events of one decision, as observers get them.
type Commit[M any] struct {
	ID      string
	Pos     uint64
	Summary M // of the state after the commit
	Events  []event.Event
	// Lines are the events as stored.
	Lines []jsontext.Value
	// Call is the record of the call that made the commit, if it had a Witness.
	Call jsontext.Value
	// Foreign marks another daemon's commit, or one of ours that landed after its writer gave up.
	Foreign bool

	key        string
	result     jsontext.Value
	base       uint64
	checkpoint *eventlog.Blob
}

func (c *Commit[M]) latestBase() uint64 {
	if c.checkpoint != nil {
		return c.Pos
	}
	return c.base
}

func (s *Store[S, M]) encode(ctx context.Context, c *Commit[M]) ([]byte, error) {
	h := header[M]{Nonce: strconv.FormatUint(rand.Uint64(), 36), Summary: c.Summary, Key: c.key, Result: c.result, Call: c.Call, Checkpoint: c.checkpoint, Base: c.base}
	buf := bytes.NewBuffer(make([]byte, 0, 2048))
	if err := json.MarshalWrite(buf, &h); err != nil {
		return nil, err
	}
	start := buf.Len() + 1
	for i := range c.Events {
		buf.WriteByte('\n')
		if err := json.MarshalWrite(buf, &c.Events[i]); err != nil {
			return nil, err
		}
	}
	body := buf.Bytes()[min(start, buf.Len()):]
	c.Lines = splitLines(body)
	if buf.Len() <= maxInline {
		return buf.Bytes(), nil
	}
	blob, err := s.log.PutBlob(ctx, s.Name(c.ID), buf.Bytes())
	if err != nil {
		return nil, err
	}
	h.Spill, h.Result = &blob, nil
	return json.Marshal(&h)
}

func split[M any](r eventlog.Record) (h header[M], body []byte, err error) {
	first, body, _ := bytes.Cut(r.Data, []byte{'\n'})
	if err := json.Unmarshal(first, &h); err != nil {
		return h, nil, unreadable(r, err)
	}
	return h, body, nil
}

// open reads a record's header and finds its lines, without decoding them.
func open[M any](ctx context.Context, log *eventlog.Log, r eventlog.Record) (Commit[M], error) {
	h, body, err := split[M](r)
	if err != nil {
		return Commit[M]{}, err
	}
	if h.Spill != nil {
		if r.Data, err = log.ReadBlob(ctx, r.Name, *h.Spill, 0, h.Spill.Size); err != nil {
			return Commit[M]{}, err
		}
		return open[M](ctx, log, r)
	}
	return Commit[M]{ID: r.Name.ID, Pos: r.Pos, Summary: h.Summary, Lines: splitLines(body), Call: h.Call, key: h.Key, result: h.Result, base: h.Base, checkpoint: h.Checkpoint}, nil
}

// Open reads a record of any kind, and leaves its summary and events as JSON.
func Open(ctx context.Context, log *eventlog.Log, r eventlog.Record) (Commit[jsontext.Value], error) {
	return open[jsontext.Value](ctx, log, r)
}

// Decode reads a record of this store's kind.
func (s *Store[S, M]) Decode(ctx context.Context, r eventlog.Record) (Commit[M], error) {
	c, err := open[M](ctx, s.log, r)
	if err != nil {
		return c, err
	}
	c.Events = make([]event.Event, len(c.Lines))
	for i, line := range c.Lines {
		if c.Events[i], err = s.kind.Catalog.Decode(line); err != nil {
			return c, unreadable(r, err)
		}
	}
	return c, nil
}

func splitLines(body []byte) (lines []jsontext.Value) {
	for line := range bytes.Lines(body) {
		lines = append(lines, bytes.TrimSuffix(line, []byte{'\n'}))
	}
	return lines
}

// Label returns a stored event with a first field that names its aggregate.
func Label(line jsontext.Value, field, id string) jsontext.Value {
	out := make([]byte, 0, len(line)+len(field)+len(id)+8)
	out = append(append(append(out, `{"`...), field...), `":`...)
	out, _ = jsontext.AppendQuote(out, id) // ids are ASCII, so this cannot fail
	return append(append(out, ','), line[1:]...)
}
