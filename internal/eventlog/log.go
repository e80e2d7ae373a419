// Package eventlog keeps commits and blobs in JetStream. It knows nothing of
// what they hold.
package eventlog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Format is the version of the stored data that this binary writes.
const Format = 1

const (
	// LogStream holds every commit, in one order.
	LogStream = "ORCH_LOG"
	// BlobStream holds bulk, apart so that it does not slow reads of the log.
	BlobStream = "ORCH_BLOBS"

	formatKey = "orchestrator.format"
)

// Options adjust a Log. The zero value is right for one server.
type Options struct {
	Replicas int
	// AckWait is how long one attempt at a request may take.
	AckWait time.Duration
	// Patience is how long an append is resent before the store counts as unreachable.
	Patience time.Duration
	// CacheFile, if set, keeps local copies of long histories.
	CacheFile string
	// Daemon, if set, names this daemon among several that share the log. It is one subject token.
	Daemon string
	// Fence, if set, is asked before each append and each Sync, and may hold it up or refuse it.
	Fence func(context.Context) error
	// Witness, if set, is told what is stored and what is purged.
	Witness Witness

	// mark is an import's, and stands in for the log's format.
	mark string
}

// Log is the store. It is safe for concurrent use.
type Log struct {
	// Timed, if set before the first append, is told how long each took, and how it ended.
	Timed func(time.Duration, error)

	js         jetstream.JetStream
	log, blobs jetstream.Stream
	opts       Options
	replicas   int
	group      group
	copies     *copies
	copying    sync.Mutex // keeps a copy in progress from bringing back what is purged
	recent     atomic.Uint64
}

// Open creates the streams or checks the existing ones.
func Open(ctx context.Context, nc *nats.Conn, opts Options) (*Log, error) {
	if opts.AckWait == 0 {
		opts.AckWait = 5 * time.Second
	}
	if opts.Patience == 0 {
		opts.Patience = 3 * opts.AckWait
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	l := &Log{js: js, opts: opts, group: group{js: js, ackWait: opts.AckWait}}
	if l.log, err = l.openStream(ctx, LogStream, "log.>"); err != nil {
		return nil, err
	}
	l.recent.Store(l.log.CachedInfo().State.LastSeq)
	l.replicas = l.log.CachedInfo().Config.Replicas
	if l.blobs, err = l.openStream(ctx, BlobStream, "blob.>"); err != nil {
		return nil, err
	}
	if opts.CacheFile != "" {
		if l.copies, err = l.openCopies(ctx, opts.CacheFile); err != nil {
			return nil, fmt.Errorf("open %s: %w", opts.CacheFile, err)
		}
	}
	return l, nil
}

// Close lets go of the cache file. The connection is the caller's.
func (l *Log) Close() {
	if l.copies != nil {
		l.copies.close()
	}
}

func (l *Log) openStream(ctx context.Context, name, subjects string) (jetstream.Stream, error) {
	return outlast(ctx, l, func() (jetstream.Stream, error) { return l.tryStream(ctx, name, subjects) })
}

func (l *Log) tryStream(ctx context.Context, name, subjects string) (jetstream.Stream, error) {
	version := strconv.Itoa(Format)
	if name == LogStream && l.opts.mark != "" {
		version = l.opts.mark
	}
	s, err := l.js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config, _ := l.fitted(jetstream.StreamConfig{
			Name: name, Subjects: []string{subjects}, Storage: jetstream.FileStorage,
			AllowDirect: true, AllowAtomicPublish: true, DenyDelete: true,
			Metadata: map[string]string{formatKey: version},
		})
		s, err = l.js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", name, err)
	}
	found := s.CachedInfo().Config.Metadata[formatKey]
	switch format, err := strconv.Atoi(found); {
	case found == version:
	case strings.HasPrefix(found, restoring):
		return nil, errHalfRestored
	case err != nil:
		return nil, fmt.Errorf("stream %s exists but orchestrator did not make it: it has no format version", name)
	case format > Format:
		return nil, fmt.Errorf("the store has format %d and this binary reads up to format %d; run a newer orchestrator", format, Format)
	}
	if config, changed := l.fitted(s.CachedInfo().Config); changed {
		if s, err = l.js.UpdateStream(ctx, config); err != nil {
			return nil, fmt.Errorf("give stream %s %d replicas and let daemons follow it: %w", name, config.Replicas, err)
		}
	}
	return s, nil
}

// fitted adds what the options call for to a stream's config. It never takes replicas away.
func (l *Log) fitted(c jetstream.StreamConfig) (_ jetstream.StreamConfig, changed bool) {
	if l.opts.Replicas > max(c.Replicas, 1) {
		c.Replicas, changed = l.opts.Replicas, true
	}
	if l.Shared() && c.Name == LogStream && c.RePublish == nil {
		c.RePublish, changed = &jetstream.RePublish{Source: "log.>", Destination: announced + "log.>"}, true
	}
	return c, changed
}

// Shared reports whether other daemons may write the log too.
func (l *Log) Shared() bool { return l.opts.Daemon != "" }

// Replicas is how many copies of the log the server keeps.
func (l *Log) Replicas() int { return l.replicas }

// Name identifies an aggregate. Kind may have dots, so that related kinds can be
// read together; ID is one subject token.
type Name struct{ Kind, ID string }

func (n Name) String() string { return n.Kind + "." + n.ID }

func (n Name) subject() string {
	return "log." + strconv.Itoa(partitionOf(n.ID)) + "." + n.Kind + "." + n.ID
}

// valid keeps wildcards out of subjects whatever a caller forgot to check.
func (n Name) valid() error {
	if n.ID == "" || strings.ContainsFunc(n.ID, func(r rune) bool { return r <= ' ' || r > '~' || r == '.' || r == '*' || r == '>' }) {
		return fmt.Errorf("%q cannot be the id of a %s", n.ID, n.Kind)
	}
	return nil
}

func nameOf(subject string) Name {
	_, rest, _ := strings.Cut(strings.TrimPrefix(subject, "log."), ".")
	dot := strings.LastIndexByte(rest, '.')
	return Name{Kind: rest[:max(dot, 0)], ID: rest[dot+1:]}
}

// Record is one stored commit.
type Record struct {
	Name Name
	// Pos is its place in the one order of all commits, from 1.
	Pos  uint64
	Data []byte
}
