package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/projection"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/usage"
)

// heldTable has every approval, by its session and id.
const heldTable = "held"

// The outcomes of an approval, besides the decisions.
const (
	pending   session.Decision = ""
	edited    session.Decision = "edited"
	cancelled session.Decision = "cancelled"
)

type held struct {
	At               int64
	Repo, Rule, Call string
	Outcome          session.Decision
}

func putHeld(tx projection.Tx, key []byte, h held) error {
	data, err := json.Marshal(h)
	return cmp.Or(err, tx.Put(heldTable, key, data))
}

// settle gives a pending approval its outcome.
func settle(tx projection.Tx, key []byte, outcome session.Decision) (h held, _ error) {
	data := tx.Get(heldTable, key)
	if data == nil {
		return h, nil
	}
	if err := json.Unmarshal(data, &h); err != nil || h.Outcome != pending {
		return h, err
	}
	h.Outcome = outcome
	return h, putHeld(tx, key, h)
}

func indexRequest(tx projection.Tx, c projection.Commit, e gjson.Result, at place) error {
	id := e.Get("payload.id").Str
	h := held{At: e.Get("ts").Time().UnixMilli(), Repo: gjson.GetBytes(c.Summary, "repo").Str, Rule: e.Get("payload.rule").Str, Call: e.Get("payload.call").Str}
	return cmp.Or(putHeld(tx, sessionKey(c.ID, id), h), tx.Put(openTable, sessionKey(c.ID, h.Call), append(number(uint64(at)), id...)))
}

func cancelsTurn(line jsontext.Value) bool {
	return gjson.GetBytes(line, "type").Str == "turn.cancelled"
}

func indexAnswer(tx projection.Tx, c projection.Commit, e gjson.Result, at place) error {
	outcome := session.Decision(e.Get("payload.decision").Str)
	if outcome == session.Approve && e.Get("payload.input").Exists() {
		outcome = edited
	} else if outcome == session.Deny && slices.ContainsFunc(c.Lines, cancelsTurn) {
		outcome = cancelled // a cancel denies what is pending, which is no judgement of the call
	}
	h, err := settle(tx, sessionKey(c.ID, e.Get("payload.id").Str), outcome)
	if err != nil || outcome != edited {
		return err
	}
	return tx.Put(openTable, sessionKey(c.ID, h.Call), number(uint64(at)))
}

type reportInput struct {
	registry.OptionalRepo
	Since string `json:"since,omitzero" jsonschema:"maxLength=64" jsonschema_description:"Only calls held from then on: an RFC 3339 time, a UTC date, or an age such as 12h or 7d."`
}

// Counts says what became of held calls. Each is counted once.
type Counts struct {
	// Approved are those approved as they were, and Edited those approved with other input.
	Approved int `json:"approved"`
	Edited   int `json:"edited"`
	Denied   int `json:"denied"`
	Expired  int `json:"expired"`
	// Cancelled are those whose turn ended before anyone answered.
	Cancelled int `json:"cancelled"`
	Pending   int `json:"pending"`
}

func (c *Counts) add(outcome session.Decision) {
	switch outcome {
	case session.Approve:
		c.Approved++
	case edited:
		c.Edited++
	case session.Deny:
		c.Denied++
	case session.Expired:
		c.Expired++
	case cancelled:
		c.Cancelled++
	default:
		c.Pending++
	}
}

// RuleCounts is one line of a Report.
type RuleCounts struct {
	Rule string `json:"rule"`
	Counts
}

// Report is the result of approvals.report.
type Report struct {
	Rules []RuleCounts `json:"rules"`
	Total Counts       `json:"total"`
}

func (t *Trail) report(ctx context.Context, call *registry.Call, in *reportInput) (out Report, _ error) {
	since, err := usage.ParseSince(in.Since, time.Now())
	if err != nil {
		return out, err
	}
	err = t.View(ctx, func(tx projection.Tx) error {
		out = Report{}
		byRule := map[string]Counts{}
		for _, data := range tx.From(heldTable, nil) {
			var h held
			if err := json.Unmarshal(data, &h); err != nil {
				return err
			}
			if h.At >= since.UnixMilli() && cmp.Or(in.Repo, h.Repo) == h.Repo && call.Caller.Sees(h.Repo) {
				counts := byRule[h.Rule]
				counts.add(h.Outcome)
				byRule[h.Rule] = counts
				out.Total.add(h.Outcome)
			}
		}
		for _, rule := range slices.Sorted(maps.Keys(byRule)) {
			out.Rules = append(out.Rules, RuleCounts{rule, byRule[rule]})
		}
		return nil
	})
	return out, err
}
