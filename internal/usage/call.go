// Package usage accounts for model calls: one row each, derived from the log, and reports that sum them.
package usage

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/chat"
)

// How a call ended.
const (
	Completed = "completed"
	Truncated = "truncated"
	Failed    = "failed"
)

// Call is one model call. It has none of the words that were sent or received.
type Call struct {
	At   time.Time `json:"at"`
	Repo string    `json:"repo"`
	// Session is empty for a harvest, and for a lookup that no session made.
	Session string `json:"session,omitzero"`
	// Seq finds the event that records it: in the session's log, or the repository's log of harvests or of lookups.
	Seq int64 `json:"seq"`
	// Attempt is its place, from 1, among the failed calls that the event records besides its own.
	Attempt int    `json:"attempt,omitzero"`
	Task    string `json:"task"`
	Model   string `json:"model"`
	Build   string `json:"build,omitzero"`
	Outcome string `json:"outcome"`
	Failure string `json:"failure,omitzero"`
	chat.Usage
}

// source names the log that records the call.
func (c *Call) source() string {
	if c.Task == chat.TaskHarvest || c.Task == chat.TaskLookup {
		return "." + c.Task
	}
	return c.Session
}

// Decision identifies the call within its repository.
func (c *Call) Decision() string {
	id := c.source() + ":" + strconv.FormatInt(c.Seq, 10)
	if c.Attempt > 0 {
		id += "." + strconv.Itoa(c.Attempt)
	}
	return id
}

// unpriced is false for a call that failed before it used anything.
func (c *Call) unpriced() bool {
	return c.Cost == nil && (c.Outcome != Failed || c.InputTokens+c.OutputTokens > 0)
}

// callsOf returns the calls that an event records, in order, less their repository.
// Steps of earlier releases name no model, which is left empty.
func callsOf(kind string, line []byte) (calls []Call) {
	var c Call
	switch kind {
	case "step.completed", "turn.failed", "turn.cancelled":
		c.Task = chat.TaskTurn
	case "conversation.compacted":
		c.Task = chat.TaskCompaction
	case "harvest.proposed", "harvest.failed":
		c.Task = chat.TaskHarvest
	case "lookup.asked":
		c.Task = chat.TaskLookup
	default:
		return nil
	}
	e := gjson.ParseBytes(line)
	c.At, c.Seq, c.Outcome = e.Get("ts").Time(), e.Get("seq").Int(), Completed
	var attempts []gjson.Result
	for name, v := range e.Get("payload").ForEach {
		switch {
		case name.Str == "model":
			c.Model = strings.Clone(v.Str)
		case name.Str == "build":
			c.Build = strings.Clone(v.Str)
		case name.Str == "session":
			c.Session = strings.Clone(v.Str)
		case name.Str == "attempts":
			attempts = v.Array()
		case name.Str == "failure":
			c.Outcome, c.Failure = Failed, strings.Clone(v.Str)
		case name.Str == "error":
			c.Outcome = Failed
		case name.Str == "truncated" && v.Bool():
			c.Outcome = Truncated
		case name.Str == "usage" && !strings.HasPrefix(kind, "turn."): // there it sums the turn's steps
			c.InputTokens, c.OutputTokens, c.CachedTokens = v.Get("inputTokens").Int(), v.Get("outputTokens").Int(), v.Get("cachedTokens").Int()
			if cost := v.Get("cost"); cost.Type == gjson.Number {
				c.Cost = new(cost.Num)
			}
		}
	}
	for i, a := range attempts {
		field := func(name string) string { return strings.Clone(a.Get(name).Str) }
		calls = append(calls, Call{At: c.At, Session: c.Session, Seq: c.Seq, Attempt: i + 1, Build: c.Build,
			Task: field("task"), Model: field("model"), Outcome: Failed, Failure: field("failure")})
	}
	// Turns and runs also end without having called a model.
	if ended := kind == "turn.cancelled" || strings.HasSuffix(kind, ".failed"); !ended || c.Model != "" || c.InputTokens+c.OutputTokens > 0 {
		calls = append(calls, c)
	}
	return calls
}

func timeKey(t time.Time) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(max(t.UnixMilli(), 0)))
}

// keyNumbers is the bytes of a key's time, seq and attempt.
const keyNumbers = 24

// key is the same whether the row comes from the event or from the record of its purge. It is
// also a cursor, and so is short. An event's own call, with no Attempt, wraps round to come last.
func (c *Call) key() []byte {
	log := sha256.Sum256([]byte(c.source() + "\x00" + c.Repo))
	key := binary.BigEndian.AppendUint64(timeKey(c.At), uint64(c.Seq))
	return append(binary.BigEndian.AppendUint64(key, uint64(c.Attempt-1)), log[:12]...)
}

// row is four numbers and then the names. A report reads every row, and JSON would take most of its time.
func (c *Call) row() (row []byte) {
	for _, n := range []uint64{uint64(c.InputTokens), uint64(c.OutputTokens), uint64(c.CachedTokens), math.Float64bits(*cmp.Or(c.Cost, new(math.NaN())))} {
		row = binary.BigEndian.AppendUint64(row, n)
	}
	return append(row, strings.Join([]string{c.Repo, c.Session, c.Task, c.Build, c.Outcome, c.Failure, c.Model}, "\x00")...)
}

func callOf(key, row []byte) Call {
	number := func(b []byte, i int) int64 { return int64(binary.BigEndian.Uint64(b[8*i:])) }
	names := strings.SplitN(string(row[32:]), "\x00", 7)
	c := Call{At: time.UnixMilli(number(key, 0)).UTC(), Seq: number(key, 1), Attempt: int(number(key, 2) + 1),
		Repo: names[0], Session: names[1], Task: names[2], Build: names[3], Outcome: names[4], Failure: names[5], Model: names[6],
		Usage: chat.Usage{InputTokens: number(row, 0), OutputTokens: number(row, 1), CachedTokens: number(row, 2)}}
	if cost := math.Float64frombits(uint64(number(row, 3))); !math.IsNaN(cost) {
		c.Cost = &cost
	}
	return c
}
