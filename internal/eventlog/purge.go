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
	if err := purge(ctx, l.blobs, "blob."+name.String()+".*.*"); err != nil {
		return err
	}
	return purge(ctx, l.log, name.subject())
}

// DeleteBlob removes a blob's bytes, if they are there.
func (l *Log) DeleteBlob(ctx context.Context, owner Name, b Blob) error {
	if err := owner.valid(); err != nil {
		return err
	}
	return purge(ctx, l.blobs, "blob."+owner.String()+"."+b.Hash+".*")
}

func purge(ctx context.Context, s jetstream.Stream, subject string) error {
	if err := s.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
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
