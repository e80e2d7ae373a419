package builds

import (
	"context"
	"log/slog"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// Expired says that the bytes of the artifacts stored before a time are gone.
type Expired struct {
	Before time.Time `json:"before"`
}

const typeExpired = "retention.artifacts-expired"

// EventType implements event.Payload.
func (*Expired) EventType() string { return typeExpired }

// Quiet keeps the event from waking anyone.
func (*Expired) Quiet() {}

// noArtifacts is Summary.Oldest for a build that has none that could expire.
const noArtifacts = -1

// oldestArtifact leaves out a build that the daemon's runner has not finished, since its steps read them.
func (b *Build) oldestArtifact() int64 {
	if b.oldest.IsZero() || b.ticket != "" && !b.stage.Finished() {
		return noArtifacts
	}
	return b.oldest.UnixMilli()
}

func (b *Build) noteKept(at time.Time) {
	if b.oldest.IsZero() || at.Before(b.oldest) {
		b.oldest = at
	}
}

func (b *Build) applyExpired(p *Expired) {
	b.oldest = time.Time{}
	for _, revisions := range b.artifacts {
		for i := range revisions {
			u := &revisions[i]
			if u.Expired = u.Expired || u.at.Before(p.Before); !u.Expired {
				b.noteKept(u.at)
			}
		}
	}
}

// available fails for a revision that has expired.
func (b *Build) available(u upload) error {
	if !u.Expired {
		return nil
	}
	return fault.Missing("revision %d of artifact %s of build %s has expired: it was stored on %s, and deleted by the [retention] artifacts setting",
		u.Rev, u.Kind, b.slug, u.at.Format(time.DateOnly))
}

// unneeded returns the blobs that only revisions from before a time have.
func (b *Build) unneeded(before time.Time) map[event.Blob]bool {
	old, kept := map[event.Blob]bool{}, []event.Blob{}
	for _, revisions := range b.artifacts {
		for _, u := range revisions {
			switch {
			case u.Expired:
			case u.at.Before(before):
				old[u.blob()] = true
			default:
				kept = append(kept, u.blob())
			}
		}
	}
	for _, blob := range kept {
		delete(old, blob)
	}
	return old
}

// ExpireArtifacts deletes the artifacts stored before a time. It loads only the builds whose summaries say they have some.
func (s *Service) ExpireArtifacts(ctx context.Context, before time.Time) error {
	before = before.UTC().Truncate(time.Millisecond)
	due := map[string]aggregate.Intent{}
	for id, h := range s.store.Heads {
		switch m := h.Summary; {
		case m.Oldest > 0 && m.Oldest < before.UnixMilli():
			due[id] = aggregate.Intent{Actor: event.Daemon}
		case m.Oldest == 0 && m.CreatedAt.Before(before):
			// An earlier release wrote this summary. A key stores a new one even with no event, so the build is loaded once.
			due[id] = aggregate.Intent{Actor: event.Daemon, Key: "retention/" + before.Format(time.RFC3339Nano)}
		}
	}
	for id, intent := range due {
		_, err := aggregate.Write(ctx, s.store, id, intent, func(tx *aggregate.Tx[*Build]) (aggregate.None, error) {
			return aggregate.None{}, s.expire(ctx, tx, id, before)
		})
		if fault.HasCode(err, fault.CodeDamaged) {
			slog.Error("a build's artifacts cannot expire", "error", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// expire deletes before it records, so that after a crash the build is still due and no bytes are left behind.
func (s *Service) expire(ctx context.Context, tx *aggregate.Tx[*Build], id string, before time.Time) error {
	if oldest := tx.State.oldestArtifact(); oldest == noArtifacts || oldest >= before.UnixMilli() {
		return nil
	}
	for blob := range tx.State.unneeded(before) {
		if err := s.log.DeleteBlob(ctx, s.store.Name(id), blob); err != nil {
			return err
		}
	}
	tx.Emit(event.Daemon, &Expired{before})
	return nil
}

// readBlob says so if the revision expired while it was being read.
func (s *Service) readBlob(ctx context.Context, id string, u upload, offset, limit int64) ([]byte, error) {
	data, err := s.log.ReadBlob(ctx, s.store.Name(id), u.blob(), offset, limit)
	if !fault.HasCode(err, fault.CodeDamaged) {
		return data, err
	}
	return aggregate.View(ctx, s.store, id, func(b *Build) ([]byte, error) {
		if gone := b.available(b.artifacts[u.Kind][u.Rev-1]); gone != nil {
			return nil, gone
		}
		return nil, err
	})
}
