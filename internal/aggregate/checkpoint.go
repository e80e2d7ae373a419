package aggregate

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
)

// Checkpoints let the fold of an indexed kind start from a stored copy of its
// state, which is its JSON, so that loading does not cost its whole history.
type Checkpoints struct {
	// After reports whether a commit with this event gets a checkpoint.
	After func(event.Event) bool
	// Version must change when the state's fields or their meaning do. A checkpoint of another version is passed over.
	Version int
}

type checkpoint struct {
	Version int `json:"version"`
	// Earlier are the commits that had checkpoints before this one.
	Earlier []mark         `json:"earlier"`
	Seq     int64          `json:"seq"`
	State   jsontext.Value `json:"state"`
}

// save stores a checkpoint of the fold, if its latest events call for one.
func (s *Store[S, M]) save(ctx context.Context, e *entry[S], events []event.Event) (*eventlog.Blob, error) {
	if after := s.kind.Checkpoints.After; after == nil || !slices.ContainsFunc(events, after) {
		return nil, nil
	}
	state, err := json.Marshal(e.state)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(checkpoint{s.kind.Checkpoints.Version, e.bases, e.seq, state})
	if err != nil {
		return nil, err
	}
	blob, err := s.log.PutBlob(ctx, s.Name(e.id), data)
	return &blob, err
}

// start returns the fold as of the checkpoint at a position; or the empty fold, if that is 0 or cannot be used.
func (s *Store[S, M]) start(ctx context.Context, id string, base uint64) (fold[S], error) {
	if base != 0 {
		f, err := s.restore(ctx, id, base)
		if err == nil || ctx.Err() != nil || fault.HasCode(err, fault.CodeUnavailable) {
			return f, err
		}
		slog.Debug("a checkpoint is passed over", "aggregate", s.Name(id), "why", err)
	}
	return fold[S]{state: s.kind.New(id)}, nil
}

func (s *Store[S, M]) restore(ctx context.Context, id string, base uint64) (f fold[S], _ error) {
	c, err := s.commitAt(ctx, id, base)
	if err != nil {
		return f, err
	} else if c.checkpoint == nil {
		return f, errors.New("its commit names none")
	}
	data, err := s.log.ReadBlob(ctx, s.Name(id), *c.checkpoint, 0, c.checkpoint.Size)
	if err != nil {
		return f, err
	}
	var saved checkpoint
	if err := json.Unmarshal(data, &saved); err != nil {
		return f, err
	} else if saved.Version != s.kind.Checkpoints.Version {
		return f, errors.New("it has another version")
	}
	f = fold[S]{state: s.kind.New(id), seq: saved.Seq, pos: base, skipped: base, bases: append(saved.Earlier, mark{saved.Seq, base})}
	f.marks = slices.Clone(f.bases)
	return f, json.Unmarshal(saved.State, f.state, json.RejectUnknownMembers(true))
}

// baseAt is the position of the latest checkpoint that is not past event seq, or 0.
func (f *fold[S]) baseAt(seq int64) uint64 {
	for _, m := range slices.Backward(f.bases) {
		if m.Seq <= seq {
			return m.Pos
		}
	}
	return 0
}

// recall reads the keys of the commits that a checkpoint let the fold skip.
func (s *Store[S, M]) recall(ctx context.Context, e *entry[S]) error {
	for r, err := range s.log.Read(ctx, s.Name(e.id), 0, e.skipped) {
		if err != nil {
			return err
		}
		h, _, err := split[jsontext.Value](r)
		if err != nil {
			return err
		}
		e.receive(h.Key, r.Pos)
	}
	e.skipped = 0
	return nil
}
