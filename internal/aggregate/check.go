package aggregate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
)

// A Check folds one aggregate from its first commit, apart from every cache and checkpoint.
type Check interface {
	// Step takes the next commit, and returns its events.
	Step(context.Context, eventlog.Record) ([]event.Event, error)
	// Blobs are those that the aggregate needs, under its own name.
	Blobs() []eventlog.Blob
	// Mismatch names a field in which the last commit's summary and the fold differ, or is "".
	Mismatch() string
	Size() int
}

// Check returns a check of an aggregate. One of a kind that the set lacks is checked for gaps only.
func (set *Set) Check(name eventlog.Name) Check {
	if s, ok := set.stores[name.Kind].(interface{ check(id string) Check }); ok {
		return s.check(name.ID)
	}
	return &bareCheck{log: set.Log, plain: name.Kind == "cursor" || name.Kind == "audit"}
}

// Unreadable is the fault of a commit that is there, but that this binary cannot make sense of. Another may.
type Unreadable struct{ error }

func (u Unreadable) Unwrap() error { return u.error }

func unreadable(r eventlog.Record, cause error) error { return Unreadable{damaged(r, cause)} }

// outOfOrder means a loss only if the events skip ahead.
func outOfOrder(r eventlog.Record, seq, after int64) error {
	cause := fmt.Errorf("event %d follows event %d", seq, after)
	if seq <= after {
		return unreadable(r, cause)
	}
	return damaged(r, cause)
}

// bareCheck needs nothing of the kind.
type bareCheck struct {
	log *eventlog.Log
	// plain marks the kinds that are written straight to the log: JSON Lines, with no events.
	plain bool
	seq   int64
}

func (*bareCheck) Blobs() []eventlog.Blob { return nil }
func (*bareCheck) Mismatch() string       { return "" }
func (*bareCheck) Size() int              { return 0 }

func (b *bareCheck) Step(ctx context.Context, r eventlog.Record) ([]event.Event, error) {
	if b.plain {
		for _, line := range splitLines(r.Data) {
			if !line.IsValid() {
				return nil, unreadable(r, errors.New("it is not JSON"))
			}
		}
		return nil, nil
	}
	c, err := Open(ctx, b.log, r)
	if err != nil {
		return nil, err
	}
	for _, line := range c.Lines {
		var ev struct {
			Seq int64 `json:"seq"`
		}
		if err := json.Unmarshal(line, &ev); err != nil {
			return nil, unreadable(r, err)
		} else if ev.Seq != b.seq+1 {
			return nil, outOfOrder(r, ev.Seq, b.seq)
		}
		b.seq++
	}
	return nil, nil
}

type check[S State[M], M any] struct {
	store *Store[S, M]
	fold  fold[S]
	blobs []eventlog.Blob
	head  []byte // the last commit's first line
}

func (s *Store[S, M]) check(id string) Check {
	return &check[S, M]{store: s, fold: fold[S]{state: s.kind.New(id)}}
}

func (k *check[S, M]) Size() int { return 256 + len(k.head) + k.fold.state.Size() }

func (k *check[S, M]) Step(ctx context.Context, r eventlog.Record) (_ []event.Event, err error) {
	defer func() { // a fold trusts its events, and must not bring down the daemon that checks them
		if p := recover(); p != nil {
			err = unreadable(r, fmt.Errorf("it cannot be folded: %v", p))
		}
	}()
	c, err := k.store.replay(ctx, &k.fold, r, -1)
	if err != nil {
		return nil, err
	}
	k.fold = fold[S]{state: k.fold.state, seq: k.fold.seq} // the marks would grow with the history
	head, body, _ := bytes.Cut(r.Data, []byte{'\n'})
	k.head = append(k.head[:0], head...)
	if c.checkpoint != nil {
		k.blobs = append(k.blobs, *c.checkpoint)
	}
	if len(body) == 0 {
		if h, _, _ := split[jsontext.Value](r); h.Spill != nil {
			k.blobs = append(k.blobs, *h.Spill)
		}
	}
	return c.Events, nil
}

func (k *check[S, M]) Blobs() []eventlog.Blob {
	if state, ok := any(k.fold.state).(interface{ Blobs() []event.Blob }); ok {
		return append(state.Blobs(), k.blobs...)
	}
	return k.blobs
}

// Mismatch goes by the fields that were stored, since an earlier release wrote fewer.
func (k *check[S, M]) Mismatch() string {
	var stored header[map[string]any]
	var folded map[string]any
	data, err := json.Marshal(k.fold.state.Summary())
	if err != nil || json.Unmarshal(data, &folded) != nil || json.Unmarshal(k.head, &stored) != nil {
		return "its form"
	}
	for field, value := range stored.Summary {
		if !reflect.DeepEqual(value, folded[field]) {
			return field
		}
	}
	return ""
}
