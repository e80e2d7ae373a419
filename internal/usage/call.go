// Package usage accounts for model calls: one row each, derived from the log, and reports that sum them.
package usage

import (
	"cmp"
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/chat"
)

// The tasks that call a model.
const (
	TaskTurn       = "turn"
	TaskCompaction = "compaction"
	TaskHarvest    = "harvest"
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
	// Session and Seq find the event that records it. A harvest's call has no session, and the seq of the harvest's log.
	Session string `json:"session,omitzero"`
	Seq     int64  `json:"seq"`
	Task    string `json:"task"`
	Model   string `json:"model"`
	Build   string `json:"build,omitzero"`
	Outcome string `json:"outcome"`
	chat.Usage
}

// Decision identifies the call within its repository.
func (c *Call) Decision() string {
	return cmp.Or(c.Session, "."+TaskHarvest) + ":" + strconv.FormatInt(c.Seq, 10)
}

// unpriced is false for a call that failed before it used anything.
func (c *Call) unpriced() bool {
	return c.Cost == nil && (c.Outcome != Failed || c.InputTokens+c.OutputTokens > 0)
}

// callIn returns the call that an event records, less its repository and session.
// Steps of earlier releases name no model, which is left empty.
func callIn(kind string, line []byte) (c Call, ok bool) {
	switch kind {
	case "step.completed", "turn.failed":
		c.Task = TaskTurn
	case "conversation.compacted":
		c.Task = TaskCompaction
	case "harvest.proposed", "harvest.failed":
		c.Task = TaskHarvest
	default:
		return c, false
	}
	e := gjson.ParseBytes(line)
	c.At, c.Seq, c.Outcome = e.Get("ts").Time(), e.Get("seq").Int(), Completed
	for name, v := range e.Get("payload").ForEach {
		switch {
		case name.Str == "model":
			c.Model = strings.Clone(v.Str)
		case name.Str == "build":
			c.Build = strings.Clone(v.Str)
		case name.Str == "error":
			c.Outcome = Failed
		case name.Str == "truncated" && v.Bool():
			c.Outcome = Truncated
		case name.Str == "usage" && kind != "turn.failed": // there it sums the turn's steps
			c.InputTokens, c.OutputTokens, c.CachedTokens = v.Get("inputTokens").Int(), v.Get("outputTokens").Int(), v.Get("cachedTokens").Int()
			if cost := v.Get("cost"); cost.Type == gjson.Number {
				c.Cost = new(cost.Num)
			}
		}
	}
	// Turns and runs also fail without having called a model.
	return c, !strings.HasSuffix(kind, ".failed") || c.Model != "" || c.InputTokens+c.OutputTokens > 0
}

func timeKey(t time.Time) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(max(t.UnixMilli(), 0)))
}

// key is the same whether the row comes from the event or from the record of its purge.
func (c *Call) key() []byte {
	return append(binary.BigEndian.AppendUint64(timeKey(c.At), uint64(c.Seq)), cmp.Or(c.Session, c.Repo)...)
}

// row is four numbers and then the names. A report reads every row, and JSON would take most of its time.
func (c *Call) row() (row []byte) {
	for _, n := range []uint64{uint64(c.InputTokens), uint64(c.OutputTokens), uint64(c.CachedTokens), math.Float64bits(*cmp.Or(c.Cost, new(math.NaN())))} {
		row = binary.BigEndian.AppendUint64(row, n)
	}
	return append(row, strings.Join([]string{c.Repo, c.Session, c.Task, c.Build, c.Outcome, c.Model}, "\x00")...)
}

func callOf(key, row []byte) Call {
	number := func(b []byte, i int) int64 { return int64(binary.BigEndian.Uint64(b[8*i:])) }
	names := strings.SplitN(string(row[32:]), "\x00", 6)
	c := Call{At: time.UnixMilli(number(key, 0)).UTC(), Seq: number(key, 1),
		Repo: names[0], Session: names[1], Task: names[2], Build: names[3], Outcome: names[4], Model: names[5],
		Usage: chat.Usage{InputTokens: number(row, 0), OutputTokens: number(row, 1), CachedTokens: number(row, 2)}}
	if cost := math.Float64frombits(uint64(number(row, 3))); !math.IsNaN(cost) {
		c.Cost = &cost
	}
	return c
}
