package eventlog

import (
	"bytes"
	"context"
	"errors"
	"os"

	"github.com/nats-io/nats.go/jetstream"
	"go.etcd.io/bbolt"
)

// Purge deletes an aggregate's blobs, local copies and commits. The commits go
// last, so that while anything is left, the aggregate is still found.
//
// The record is an aggregate whose last commit is newer than any that is deleted.
func (l *Log) Purge(ctx context.Context, name, record Name) error {
	return l.withoutCopies(ctx, name, record, func() error {
		if err := l.purge(ctx, l.blobs, name.blobs()); err != nil {
			return err
		}
		return l.purge(ctx, l.log, name.subject())
	})
}

// PurgeWhile is Purge for a shared log, where another daemon may have purged the aggregate and
// used its name again. It deletes nothing that was written after a last commit that is doomed.
func (l *Log) PurgeWhile(ctx context.Context, name, record Name, doomed func(Record) bool) error {
	return l.withoutCopies(ctx, name, record, func() error {
		for {
			blobs, err := insist(ctx, l, func(ctx context.Context) (jetstream.Stream, error) { return l.js.Stream(ctx, BlobStream) })
			if err != nil {
				return err
			}
			last, err := l.Last(ctx, name)
			if err != nil || last.Pos == 0 || !doomed(last) {
				return err
			}
			if end := blobs.CachedInfo().State.LastSeq; end > 0 { // to JetStream, a bound of 1 is none
				if err := l.purge(ctx, l.blobs, name.blobs(), jetstream.WithPurgeSequence(end+1)); err != nil {
					return err
				}
			}
			if err := l.purge(ctx, l.log, name.subject(), jetstream.WithPurgeSequence(last.Pos+1)); err != nil {
				return err
			}
		}
	})
}

// PurgeAgain deletes an aggregate's commits up to a position. They were purged before, so the witness is not told.
func (l *Log) PurgeAgain(ctx context.Context, name, record Name, through uint64) error {
	return l.withoutCopies(ctx, name, record, func() error {
		if err := l.log.Purge(ctx, jetstream.WithPurgeSubject(name.subject()), jetstream.WithPurgeSequence(through+1)); err != nil {
			return unavailable(ctx, err)
		}
		return nil
	})
}

// DropPurgedCopies deletes the local copies of an aggregate that was purged, at the given position, while this daemon was away.
func (l *Log) DropPurgedCopies(ctx context.Context, name, record Name, at uint64) error {
	if first := l.copies.next(name, 0); len(first) > 0 && first[0].Pos > at {
		return nil
	}
	return l.withoutCopies(ctx, name, record, func() error { return nil })
}

func (n Name) blobs() string { return "blob." + n.String() + ".*.*" }

// withoutCopies drops an aggregate's local copies, and makes no new ones until erase has returned.
func (l *Log) withoutCopies(ctx context.Context, name, record Name, erase func() error) error {
	if err := name.valid(); err != nil {
		return err
	}
	newer, err := l.Last(ctx, record)
	if err != nil {
		return err
	}
	l.copying.Lock()
	defer l.copying.Unlock()
	if err := l.copies.drop(name, newer); err != nil {
		return err
	}
	return erase()
}

// DeleteBlob removes a blob's bytes, if they are there.
func (l *Log) DeleteBlob(ctx context.Context, owner Name, b Blob) error {
	if err := owner.valid(); err != nil {
		return err
	}
	return l.purge(ctx, l.blobs, "blob."+owner.String()+"."+b.Hash+".*")
}

func (l *Log) purge(ctx context.Context, s jetstream.Stream, subject string, bounds ...jetstream.StreamPurgeOpt) error {
	if l.opts.Witness != nil { // the log is not shared, so there are no bounds yet
		doomed, err := l.count(ctx, l.streamName(s), subject)
		if err != nil || doomed.Messages == 0 {
			return err
		}
		if err := l.opts.Witness.Purging(l.streamName(s), doomed.Messages); err != nil {
			return err
		}
		bounds = append(bounds, jetstream.WithPurgeSequence(doomed.Last+1)) // no more than were counted
	}
	if err := s.Purge(ctx, append(bounds, jetstream.WithPurgeSubject(subject))...); err != nil {
		return unavailable(ctx, err)
	}
	return nil
}

// drop writes the file anew without the aggregate, since bbolt leaves what it
// deletes in free pages. The newer commit takes over if it was the witness.
func (c *copies) drop(name Name, newer Record) error {
	if c == nil || c.through(name) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.db
	if old == nil {
		return nil
	}
	path := old.Path()
	fresh, err := rewrite(old, path+".new", name, newer)
	if c.db = nil; !errors.Is(err, ErrDamaged) {
		old.Close()
	}
	if err != nil { // it is only a cache, and the next start makes another
		return errors.Join(os.RemoveAll(path+".new"), os.RemoveAll(path))
	}
	if err := errors.Join(fresh.Close(), os.Rename(path+".new", path)); err != nil {
		return errors.Join(err, os.RemoveAll(path))
	}
	c.db, err = OpenCache(path)
	return err
}

func rewrite(old *bbolt.DB, path string, without Name, newer Record) (fresh *bbolt.DB, err error) {
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	if fresh, err = OpenCache(path); err != nil {
		return nil, err
	}
	err = Guard(old.Path(), func() error {
		return old.View(func(from *bbolt.Tx) error {
			return from.ForEach(func(bucket []byte, b *bbolt.Bucket) error {
				if bytes.Equal(bucket, bucketOf(without)) {
					return nil
				}
				return fresh.Update(func(to *bbolt.Tx) error {
					copied, err := to.CreateBucket(bucket)
					if err != nil {
						return err
					}
					if last, _ := b.Cursor().Last(); bytes.Equal(bucket, witness) && bytes.Compare(last, keyOf(newer.Pos)) < 0 {
						return copied.Put(keyOf(newer.Pos), newer.Data)
					}
					return b.ForEach(copied.Put)
				})
			})
		})
	})
	if err != nil {
		fresh.Close()
	}
	return fresh, err
}
