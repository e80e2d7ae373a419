package builds

import (
	"context"
	"log/slog"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// Expired says that the artifacts stored before a time can no longer be read. It is stored before their bytes go.
type Expired struct {
	Before time.Time `json:"before"`
}

// Deleted says that the bytes of the expired artifacts are gone.
type Deleted struct{}

const (
	typeExpired = "retention.artifacts-expired"
	typeDeleted = "retention.artifacts-deleted"
)

// EventType implements event.Payload.
func (*Deleted) EventType() string { return typeDeleted }

// Quiet keeps the event from waking anyone.
func (*Deleted) Quiet() {}

// EventType implements event.Payload.
func (*Expired) EventType() string { return typeExpired }

// Quiet keeps the event from waking anyone.
func (*Expired) Quiet() {}

// noArtifacts is Summary.Oldest for a build that has none that could expire.
const noArtifacts = -1

// oldestArtifact leaves out a build that the daemon's runner has not finished, since its steps read them.
// A build with bytes still to delete is due at every sweep.
func (b *Build) oldestArtifact() int64 {
	if len(b.undeleted) > 0 {
		return 1
	}
	return b.oldestKept()
}

func (b *Build) oldestKept() int64 {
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
			switch u := &revisions[i]; {
			case u.Expired:
			case u.at.Before(p.Before):
				u.Expired, b.undeleted = true, append(b.undeleted, u.blob())
			default:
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

// unneeded returns the blobs still to delete that no live revision shares.
func (b *Build) unneeded() map[event.Blob]bool {
	old := map[event.Blob]bool{}
	for _, blob := range b.undeleted {
		old[blob] = true
	}
	for _, revisions := range b.artifacts {
		for _, u := range revisions {
			if !u.Expired {
				delete(old, u.blob())
			}
		}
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
		if err := s.expire(ctx, id, intent, before); fault.HasCode(err, fault.CodeDamaged) {
			slog.Error("a build's artifacts cannot expire", "error", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// expire records before it deletes, so that a crash leaves nothing that looks like damage.
// The build stays due until a second commit says that the bytes are gone.
func (s *Service) expire(ctx context.Context, id string, intent aggregate.Intent, before time.Time) error {
	_, err := aggregate.Write(ctx, s.store, id, intent, func(tx *aggregate.Tx[*Build]) (aggregate.None, error) {
		if oldest := tx.State.oldestKept(); oldest != noArtifacts && oldest < before.UnixMilli() {
			tx.Emit(event.Daemon, &Expired{before})
		}
		return aggregate.None{}, nil
	})
	if err != nil {
		return err
	}
	return s.store.Update(ctx, id, func(tx *aggregate.Tx[*Build]) error {
		for blob := range tx.State.unneeded() {
			if err := s.log.DeleteBlob(ctx, s.store.Name(id), blob); err != nil {
				return err
			}
		}
		if len(tx.State.undeleted) > 0 {
			tx.Emit(event.Daemon, &Deleted{})
		}
		return nil
	})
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
