package eventlog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/nats-io/nats.go/jetstream"

	"orchestrator/internal/fault"
)

// A Witness keeps count, apart from the streams, of what they must hold.
type Witness interface {
	// Stored is told of each message that is on disk, before its writer is.
	Stored(stream string, pos uint64)
	// Purging is told how many messages are about to be deleted.
	Purging(stream string, messages uint64) error
}

// Census is how far a stream's positions go, and how many of them have a message.
type Census struct{ Last, Messages uint64 }

// Vacant counts the positions whose messages are gone.
func (c Census) Vacant() uint64 { return c.Last - c.Messages }

// Census counts each stream, by its name.
func (l *Log) Census(ctx context.Context) (map[string]Census, error) {
	all := map[string]Census{}
	for _, name := range []string{LogStream, BlobStream} {
		s, err := insist(ctx, l, func(ctx context.Context) (jetstream.Stream, error) { return l.js.Stream(ctx, name) })
		if err != nil {
			return nil, err
		}
		all[name] = Census{s.CachedInfo().State.LastSeq, s.CachedInfo().State.Msgs}
	}
	return all, nil
}

// Commits counts an aggregate's commits.
func (l *Log) Commits(ctx context.Context, name Name) (uint64, error) {
	c, err := l.count(ctx, LogStream, name.subject())
	return c.Messages, err
}

// count uses a handle of its own, since Info writes to the one that it is called on.
func (l *Log) count(ctx context.Context, stream, subject string) (Census, error) {
	return insist(ctx, l, func(ctx context.Context) (c Census, _ error) {
		s, err := l.js.Stream(ctx, stream)
		if err != nil {
			return c, err
		}
		info, err := s.Info(ctx, jetstream.WithSubjectFilter(subject))
		if err != nil {
			return c, err
		}
		c.Last = info.State.LastSeq
		for _, n := range info.State.Subjects {
			c.Messages += n
		}
		return c, nil
	})
}

func (l *Log) streamName(s jetstream.Stream) string {
	if s == l.log {
		return LogStream
	}
	return BlobStream
}

// CheckBlob reads a blob a part at a time, and fails unless it has the hash that names it.
func (l *Log) CheckBlob(ctx context.Context, owner Name, b Blob) error {
	sum := sha256.New()
	for at := int64(0); at < b.Size; at += chunkSize {
		part, err := l.ReadBlob(ctx, owner, b, at, chunkSize)
		if err != nil {
			return err
		}
		sum.Write(part)
	}
	if hex.EncodeToString(sum.Sum(nil)[:16]) != b.Hash {
		return fault.New(fault.Internal, "blob %s of %s does not match its hash", b.Hash, owner).WithCode(fault.CodeDamaged)
	}
	return nil
}

// Subject is where the aggregate's commits are stored.
func (n Name) Subject() string { return n.subject() }
