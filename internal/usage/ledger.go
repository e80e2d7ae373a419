package usage

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/projection"
)

const (
	sessionKind = "session"
	harvestKind = "source.harvest"
	lookupKind  = "lookup"

	callsTable = "calls"
	// pinsTable has the model of each session's latest turn.
	pinsTable = "pins"
)

// Ledger is every model call that the log records.
type Ledger struct {
	*projection.Projection
	log *eventlog.Log
}

// New returns a ledger that is cached in the file at path.
func New(log *eventlog.Log, path string) *Ledger {
	return &Ledger{log: log, Projection: projection.New(log, path, projection.Spec{Version: 3,
		Kinds: map[string]func(projection.Tx, projection.Commit) error{
			sessionKind: applySession, harvestKind: applyOwn, lookupKind: applyOwn, projection.PurgeKind: applyPurge,
		}})}
}

// callsIn returns a commit's calls. Pinned is the model of the latest turn, before and after it.
func callsIn(c projection.Commit, session, pinned string) (calls []Call, _ string) {
	for _, line := range c.Lines {
		kind := gjson.GetBytes(line, "type").Str
		if kind == "turn.started" {
			pinned = gjson.GetBytes(line, "payload.model.name").Str
		}
		for _, call := range callsOf(kind, line) {
			call.Repo, call.Session, call.Model = gjson.GetBytes(c.Summary, "repo").Str, cmp.Or(session, call.Session), cmp.Or(call.Model, pinned)
			calls = append(calls, call)
		}
	}
	return calls, pinned
}

func put(tx projection.Tx, calls []Call) error {
	for _, c := range calls {
		key := c.key()
		if tx.Get(callsTable, key) != nil { // the record of a purge repeats its session's calls
			continue
		}
		if err := cmp.Or(tx.Put(callsTable, key, c.row()), addToDay(tx, &c)); err != nil {
			return err
		}
	}
	return nil
}

func applySession(tx projection.Tx, c projection.Commit) error {
	before := string(tx.Get(pinsTable, []byte(c.ID)))
	calls, pinned := callsIn(c, c.ID, before)
	if pinned != before {
		if err := tx.Put(pinsTable, []byte(c.ID), []byte(pinned)); err != nil {
			return err
		}
	}
	return put(tx, calls)
}

// applyOwn takes a commit of a task that has a log of its own.
func applyOwn(tx projection.Tx, c projection.Commit) error {
	calls, _ := callsIn(c, "", "")
	return put(tx, calls)
}

// applyPurge takes the calls from the record. A rebuild finds them nowhere else.
func applyPurge(tx projection.Tx, c projection.Commit) error {
	for _, line := range c.Lines {
		var e struct {
			Payload struct {
				Calls []Call `json:"calls"`
			} `json:"payload"`
		}
		if err := json.Unmarshal(line, &e); err != nil {
			return err
		}
		if err := cmp.Or(put(tx, e.Payload.Calls), tx.Delete(pinsTable, []byte(c.ID))); err != nil {
			return err
		}
	}
	return nil
}

// Of reads one session's calls from the log itself, for the record of its purge.
func (l *Ledger) Of(ctx context.Context, session string) (all []Call, _ error) {
	pinned := ""
	for r, err := range l.log.Read(ctx, eventlog.Name{Kind: sessionKind, ID: session}, 0, 0) {
		if err == nil {
			err = projection.Visit(ctx, l.log, r, func(c projection.Commit) error {
				var calls []Call
				calls, pinned = callsIn(c, session, pinned)
				all = append(all, calls...)
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
