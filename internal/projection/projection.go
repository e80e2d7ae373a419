// Package projection keeps tables that are derived from the log in a local file.
// The file catches up when it is read or the log is quiet, so writers pay nothing
// for it, and it is open only then. It is rebuilt if it is missing, damaged, or from another log.
//
// Rows hold numbers, names and positions, and no text of a session: bbolt leaves
// what it deletes in free pages, where it would outlive a purge.
package projection

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/go-json-experiment/json/jsontext"
	"go.etcd.io/bbolt"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
)

// PurgeKind is the kind of aggregate that records the purges of a session, under the
// session's id. Its commit comes after the session's events, and before any of a
// later session with that id. A rebuild sees only this commit.
const PurgeKind = "purge"

// Commit is a commit whose summary and events are still JSON.
type Commit = aggregate.Commit[jsontext.Value]

// Spec says how commits become rows.
type Spec struct {
	// Version must change when the rows' form or meaning does.
	Version int
	// Kinds get the commits of their kind of aggregate, all in the log's order.
	Kinds map[string]func(Tx, Commit) error
	// Calls, if set, first gets each commit of any kind that has the record of a call.
	Calls func(tx Tx, kind string, c Commit) error
}

func (s Spec) apply(tx Tx, kind string, c Commit) error {
	if s.Calls != nil && c.Call != nil {
		if err := s.Calls(tx, kind, c); err != nil {
			return err
		}
	}
	if apply := s.Kinds[kind]; apply != nil {
		return apply(tx, c)
	}
	return nil
}

// Projection is one file. It is safe for concurrent use.
type Projection struct {
	log  *eventlog.Log
	path string
	spec Spec
	lock chan struct{}
}

// New touches neither the log nor the file.
func New(log *eventlog.Log, path string, spec Spec) *Projection {
	return &Projection{log: log, path: path, spec: spec, lock: make(chan struct{}, 1)}
}

// One transaction takes up to this much of the log, which bounds memory and what an interrupted catch-up loses.
const (
	batchCommits = 20_000
	batchBytes   = 8 << 20
)

var (
	errUnusable = errors.New("the file cannot be used")
	errBusy     = errors.New("the log is busy")
	cursorKey   = []byte("cursor")
)

const cursorTable = "projection"

// View calls read with tables that have every commit stored so far. If the file
// turns out to be damaged, it is rebuilt and read is called again.
func (p *Projection) View(ctx context.Context, read func(Tx) error) error {
	return p.use(ctx, func(uint64) bool { return true }, read)
}

// use gives up with errBusy, before any transaction, unless goOn says otherwise.
func (p *Projection) use(ctx context.Context, goOn func(reached uint64) bool, read func(Tx) error) error {
	select {
	case p.lock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-p.lock }()
	err := p.view(ctx, goOn, read)
	if errors.Is(err, errUnusable) || errors.Is(err, eventlog.ErrDamaged) {
		slog.Info("a cache does not match the store, and starts afresh", "file", p.path, "why", err)
		if err = os.RemoveAll(p.path); err == nil {
			err = p.view(ctx, goOn, read)
		}
	}
	return err
}

// BeforePurge is called once a purge is recorded, and before anything is deleted. It
// moves the cursor past the record, so that the commit it rests on is not one that goes.
func (p *Projection) BeforePurge(ctx context.Context) error {
	if _, err := os.Stat(p.path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return p.View(ctx, func(Tx) error { return nil })
}

func (p *Projection) view(ctx context.Context, goOn func(reached uint64) bool, read func(Tx) error) error {
	db, err := eventlog.OpenCache(p.path)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnusable, err)
	}
	// Close is not deferred, since a panic may leave the file's locks held.
	return eventlog.Guard(p.path, func() error {
		err := p.catchUp(ctx, db, goOn)
		if err == nil {
			err = db.View(func(tx *bbolt.Tx) error { return read(Tx{tx}) })
		}
		return errors.Join(err, db.Close())
	})
}

// cursorAt names a commit by its place and its bytes. If the log has it, it is the log that was read.
func (p *Projection) cursorAt(r eventlog.Record) []byte {
	return fmt.Appendf(binary.BigEndian.AppendUint64(nil, r.Pos), "%d %s", p.spec.Version, eventlog.BlobOf(r.Data).Hash)
}

func (p *Projection) position(ctx context.Context, db *bbolt.DB) (pos uint64, _ error) {
	err := db.View(func(tx *bbolt.Tx) error {
		saved := Tx{tx}.Get(cursorTable, cursorKey)
		if saved == nil {
			return nil
		}
		pos = binary.BigEndian.Uint64(saved)
		r, err := p.log.At(ctx, pos)
		if err == nil && string(p.cursorAt(r)) != string(saved) {
			err = fmt.Errorf("%w: it is of another log or version", errUnusable)
		}
		return err
	})
	return pos, err
}

func (p *Projection) catchUp(ctx context.Context, db *bbolt.DB, goOn func(reached uint64) bool) error {
	after, err := p.position(ctx, db)
	if err != nil {
		return err
	} else if !goOn(after) {
		return errBusy
	}
	var batch []eventlog.Record
	size := 0
	for r, err := range p.log.ReadAll(ctx, after) {
		if err != nil {
			return err
		}
		if batch, size = append(batch, r), size+len(r.Data); len(batch) == batchCommits || size >= batchBytes {
			if err := p.apply(ctx, db, batch); err != nil {
				return err
			}
			if batch, size = batch[:0], 0; !goOn(r.Pos) {
				return errBusy
			}
		}
	}
	return p.apply(ctx, db, batch)
}

func (p *Projection) apply(ctx context.Context, db *bbolt.DB, batch []eventlog.Record) error {
	if len(batch) == 0 {
		return nil
	}
	return db.Update(func(tx *bbolt.Tx) error {
		for _, r := range batch {
			if p.spec.Kinds[r.Name.Kind] == nil && p.spec.Calls == nil {
				continue
			}
			if err := Visit(ctx, p.log, r, func(c Commit) error { return p.spec.apply(Tx{tx}, r.Name.Kind, c) }); err != nil {
				return err
			}
		}
		return Tx{tx}.Put(cursorTable, cursorKey, p.cursorAt(batch[len(batch)-1]))
	})
}

// Visit opens a record for f. One that is damaged is passed over, so that it does not hold up all the others.
func Visit(ctx context.Context, log *eventlog.Log, r eventlog.Record, f func(Commit) error) error {
	c, err := aggregate.Open(ctx, log, r)
	if fault.HasCode(err, fault.CodeDamaged) {
		slog.Error("a commit is left out of a report", "error", err)
		return nil
	} else if err != nil {
		return err
	}
	return f(c)
}
