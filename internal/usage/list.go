package usage

import (
	"context"
	"encoding/base64"
	"iter"
	"slices"
	"time"

	"orchestrator/internal/fault"
	"orchestrator/internal/projection"
	"orchestrator/internal/registry"
)

// CallsInput is the input of usage.calls.
type CallsInput struct {
	Filter
	Task string `json:"task,omitzero" jsonschema:"enum=turn,enum=lookup,enum=compaction,enum=harvest" jsonschema_description:"Only this task's calls."`
	registry.Page
}

// Entry is a call as it is listed. Its cost is absent if it had no price.
type Entry struct {
	Decision string `json:"decision"`
	Call
}

// Listing is the result of usage.calls.
type Listing struct {
	Calls  []Entry `json:"calls"`
	Cursor string  `json:"cursor,omitzero"`
}

func (l *Ledger) list(ctx context.Context, call *registry.Call, in *CallsInput) (out Listing, _ error) {
	since, err := ParseSince(in.Since, time.Now())
	if err != nil {
		return out, err
	}
	from := timeKey(since)
	if in.Cursor != "" {
		if from, err = base64.RawURLEncoding.DecodeString(in.Cursor); err != nil || len(from) < keyNumbers {
			return out, fault.Invalid("cursor: %.40q is not one that usage.calls gave", in.Cursor)
		}
	}
	err = l.from(ctx, slices.Clip(from), func(calls iter.Seq[Call]) {
		out = Listing{}
		for c := range calls {
			if !in.wants(call, c.Repo, c.Session) || in.Task != "" && in.Task != c.Task {
				continue
			}
			if len(out.Calls) == in.Limit {
				out.Cursor = base64.RawURLEncoding.EncodeToString(c.key())
				return
			}
			out.Calls = append(out.Calls, Entry{c.Decision(), c})
		}
	})
	return out, err
}

func (l *Ledger) from(ctx context.Context, key []byte, read func(iter.Seq[Call])) error {
	return l.View(ctx, func(tx projection.Tx) error {
		read(func(yield func(Call) bool) {
			for key, row := range tx.From(callsTable, key) {
				if !yield(callOf(key, row)) {
					return
				}
			}
		})
		return nil
	})
}
