package audit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/fault"
	"orchestrator/internal/projection"
)

const (
	sessionKind = "session"
	postOp      = "sessions.post"
	// faceSession is the face of a session's tool calls.
	faceSession = "session"

	rowsTable = "rows"
	// openTable has, for each tool call without a result, the place of its input and then its approval's id.
	openTable = "open"
	// purgedTable has the position of each session's latest purge, by the hash of its id.
	purgedTable = "purged"
	countsTable = "counts"
)

var (
	droppedKey = []byte("dropped")
	order      = binary.BigEndian

	indexSpec = projection.Spec{Version: 1, Calls: indexWrite, Kinds: map[string]func(projection.Tx, projection.Commit) error{
		sessionKind: indexSession, batches.Kind: indexBatch, projection.PurgeKind: indexPurge,
	}}
)

// place is a commit's position and, in its low bits, a line of it counted from 1. Line 0 is the header.
type place uint64

const lineBits = 20

func placeOf(pos uint64, line int) place { return place(pos<<lineBits | uint64(line)) }
func (p place) pos() uint64              { return uint64(p >> lineBits) }
func (p place) line() int                { return int(p & (1<<lineBits - 1)) }

func number(n uint64) []byte { return order.AppendUint64(nil, n) }

func numberIn(b []byte) uint64 {
	if b == nil {
		return 0
	}
	return order.Uint64(b)
}

// hashOf keeps out of the index the names that a caller or a model made up.
func hashOf(s string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(s))
	return h.Sum64()
}

// A pointer is a row of the index: numbers, and then the repository.
type pointer []byte

// The numbers of a pointer.
const (
	rowPlace = iota
	inputPlace
	inSession // 1 if the row goes when its session is purged
	statusHash
	toolHash
	sessionHash
	actorHash
	numbers
)

func (p pointer) get(n int) uint64 { return order.Uint64(p[8*n:]) }
func (p pointer) repo() []byte     { return p[8*numbers:] }

// put keys a row by its time, and by tie where others may share that.
func put(tx projection.Tx, rec *record, tie, at, input place, kind string) error {
	var gone uint64
	if kind == sessionKind {
		gone = 1
	}
	p := make([]byte, 0, 8*numbers+len(rec.Repo))
	for _, n := range [numbers]uint64{uint64(at), uint64(input), gone,
		hashOf(string(statusOf(rec.Failure, rec.DryRun))), hashOf(rec.Tool), hashOf(rec.Session), hashOf(rec.Actor.ID)} {
		p = order.AppendUint64(p, n)
	}
	return tx.Put(rowsTable, keyOf(rec.At, tie), append(p, rec.Repo...))
}

func keyOf(at int64, tie place) []byte { return order.AppendUint64(number(uint64(at)), uint64(tie)) }

// writeIn reads the record in a commit's header, with what the commit itself says of it.
func writeIn(kind string, c projection.Commit) (rec record, ok bool) {
	if json.Unmarshal(c.Call, &rec) != nil {
		return rec, false
	}
	switch kind {
	case sessionKind:
		rec.Session, rec.Repo = c.ID, gjson.GetBytes(c.Summary, "repo").Str
	case projection.PurgeKind:
		rec.Session, rec.Repo = c.ID, gjson.GetBytes(rec.Output, "repo").Str
	}
	return rec, true
}

func indexWrite(tx projection.Tx, kind string, c projection.Commit) error {
	if rec, ok := writeIn(kind, c); ok {
		return put(tx, &rec, place(rec.By), placeOf(c.Pos, 0), placeOf(c.Pos, 0), kind)
	}
	return nil
}

func indexBatch(tx projection.Tx, c projection.Commit) error {
	for i, line := range c.Lines {
		var rec record
		if json.Unmarshal(line, &rec) != nil {
			continue
		}
		// The end of a write takes the place of its first record, which still has the fuller input.
		var input place
		if first := tx.Get(rowsTable, keyOf(rec.At, place(rec.By))); first != nil {
			input = place(pointer(first).get(inputPlace))
		}
		if err := put(tx, &rec, place(rec.By), placeOf(c.Pos, i+1), input, batches.Kind); err != nil {
			return err
		}
	}
	return tx.Put(countsTable, droppedKey, number(numberIn(tx.Get(countsTable, droppedKey))+gjson.ParseBytes(c.Summary).Uint()))
}

func sessionKey(session, id string) []byte { return []byte(session + "\x00" + id) }

// toolCallIn reads a tool.completed event. The record lacks the input.
func toolCallIn(c projection.Commit, e gjson.Result) record {
	p := e.Get("payload")
	result, took := p.Get("result"), p.Get("durationMs").Int()
	// An event's time is rounded down, and the call must not sort before what caused it.
	at := e.Get("ts").Time().Add(time.Millisecond-time.Microsecond).UnixMicro() - 1000*took
	rec := record{At: at, Face: faceSession, Tool: p.Get("tool").Str, Session: c.ID, Repo: gjson.GetBytes(c.Summary, "repo").Str, DurationMs: took}
	// The daemon writes the result of a call that never ran, but the call was the agent's.
	rec.Actor.Kind, rec.Actor.ID, rec.Actor.Via = "agent", gjson.GetBytes(c.Summary, "operator").Str, c.ID
	if !p.Get("ok").Bool() {
		rec.Failure = &fault.Error{Kind: fault.Kind(result.Get("kind").Str), Code: result.Get("code").Str, Message: result.Get("error").Str}
		return rec
	}
	rec.Output = jsontext.Value(result.Raw)
	whole := rec.Output
	if bytes.HasPrefix(whole, []byte(`{"truncated":true,`)) {
		whole = []byte(result.Get("start").Str)
	}
	rec.DryRun = bytes.HasPrefix(whole, []byte(`{"dryRun":true,"preview":{"summary":`))
	return rec
}

func indexSession(tx projection.Tx, c projection.Commit) error {
	for i, line := range c.Lines {
		if index := sessionEvents[gjson.GetBytes(line, "type").Str]; index != nil {
			if err := index(tx, c, gjson.ParseBytes(line), placeOf(c.Pos, i+1)); err != nil {
				return err
			}
		}
	}
	return nil
}

var sessionEvents = map[string]func(projection.Tx, projection.Commit, gjson.Result, place) error{
	"step.completed": indexStep, "tool.completed": indexResult, "approval.requested": indexRequest, "approval.answered": indexAnswer,
}

func indexStep(tx projection.Tx, c projection.Commit, e gjson.Result, at place) error {
	for _, call := range e.Get("payload.calls.#.call").Array() {
		if err := tx.Put(openTable, sessionKey(c.ID, call.Str), number(uint64(at))); err != nil {
			return err
		}
	}
	return nil
}

func indexResult(tx projection.Tx, c projection.Commit, e gjson.Result, at place) error {
	key, rec := sessionKey(c.ID, e.Get("payload.call").Str), toolCallIn(c, e)
	call := slices.Clone(tx.Get(openTable, key))
	if len(call) > 8 {
		if _, err := settle(tx, sessionKey(c.ID, string(call[8:])), cancelled); err != nil {
			return err
		}
	}
	return cmp.Or(put(tx, &rec, at, at, place(numberIn(call)), sessionKind), tx.Delete(openTable, key))
}

func indexPurge(tx projection.Tx, c projection.Commit) error {
	prefix := sessionKey(c.ID, "")
	for _, table := range []string{openTable, heldTable} {
		var keys [][]byte
		for key := range tx.From(table, prefix) {
			if !bytes.HasPrefix(key, prefix) {
				break
			}
			keys = append(keys, slices.Clone(key))
		}
		for _, key := range keys {
			if err := tx.Delete(table, key); err != nil {
				return err
			}
		}
	}
	return tx.Put(purgedTable, number(hashOf(c.ID)), number(c.Pos))
}
