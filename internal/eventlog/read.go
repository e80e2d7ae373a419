package eventlog

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/synadia-io/orbit.go/jetstreamext"

	"orchestrator/internal/fault"
)

const (
	pageRecords = 2048
	pageBytes   = 4 << 20
)

// Read yields the aggregate's commits after a position and up to another, in
// order. A zero through means all of them.
func (l *Log) Read(ctx context.Context, name Name, after, through uint64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := name.valid(); err != nil {
			yield(Record{}, err)
			return
		}
		for copied := l.copies.next(name, after); len(copied) > 0; copied = l.copies.next(name, after) {
			for _, r := range copied {
				if through != 0 && r.Pos > through || !yield(r, nil) {
					return
				}
				after = r.Pos
			}
		}
		l.scan(ctx, name.subject(), after, through)(yield)
	}
}

// ReadKinds is Read over all aggregates whose kind is, or starts with, the given tokens.
func (l *Log) ReadKinds(ctx context.Context, kind string, after, through uint64) iter.Seq2[Record, error] {
	return l.scan(ctx, "log.*."+kind+".>", after, through)
}

// ReadAll yields every commit after a position.
func (l *Log) ReadAll(ctx context.Context, after uint64) iter.Seq2[Record, error] {
	return l.scan(ctx, "log.>", after, 0)
}

// At returns the commit at a position, which has Pos 0 if there is none.
func (l *Log) At(ctx context.Context, pos uint64) (Record, error) {
	m, err := l.find(ctx, l.log, query{Seq: pos})
	return m.record(), err
}

// scan uses direct gets, which leave no consumer behind when the daemon dies.
func (l *Log) scan(ctx context.Context, filter string, after, through uint64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for through == 0 || after < through {
			page, err := insist(ctx, l, func(ctx context.Context) (page, error) { return l.page(ctx, filter, after, through) })
			if err != nil {
				yield(Record{}, err)
				return
			}
			for _, r := range page.records {
				if through != 0 && r.Pos > through || !yield(r, nil) {
					return
				}
				after = r.Pos
			}
			if !page.more {
				return
			}
		}
	}
}

type page struct {
	records []Record
	more    bool
}

// page has the leader confirm that a replica's last commit is the last, unless it is far enough anyway.
func (l *Log) page(ctx context.Context, filter string, after, through uint64) (page, error) {
	p, err := l.directPage(ctx, filter, after)
	if n := len(p.records); n > 0 {
		after = p.records[n-1].Pos
	}
	if err != nil || p.more || !l.replicated() || through != 0 && after >= through {
		return p, err
	}
	next, err := l.getFromLeader(ctx, l.log, query{Seq: after + 1, Next: filter})
	if err != nil || next.Seq != 0 {
		return page{append(p.records, next.record()), true}, err
	}
	if through != 0 { // a server that is cut off takes some seconds to learn that it no longer leads
		if end, err := l.End(ctx); err != nil || end < through {
			return p, cmp.Or(err, errors.New("the server that answers is behind"))
		}
	}
	return p, nil
}

func (l *Log) directPage(ctx context.Context, filter string, after uint64) (p page, _ error) {
	msgs, err := jetstreamext.GetBatch(ctx, l.js, LogStream, pageRecords,
		jetstreamext.GetBatchSeq(after+1), jetstreamext.GetBatchSubject(filter), jetstreamext.GetBatchMaxBytes(pageBytes))
	if err != nil {
		return p, err
	}
	for m, err := range msgs {
		if errors.Is(err, jetstreamext.ErrNoMessages) {
			return page{}, nil
		} else if err != nil {
			return p, err
		}
		p.records = append(p.records, Record{Name: nameOf(m.Subject), Pos: m.Sequence, Data: m.Data})
		p.more = m.Header.Get("Nats-Num-Pending") != "0"
	}
	// The library ends a batch quietly when time runs out.
	return p, ctx.Err()
}

// Last returns the aggregate's latest commit, which has Pos 0 if there is none.
func (l *Log) Last(ctx context.Context, name Name) (Record, error) {
	if err := name.valid(); err != nil {
		return Record{}, err
	}
	m, err := l.findLatest(ctx, query{Last: name.subject()})
	return Record{Name: name, Pos: m.Seq, Data: m.Data}, err
}

// unavailable blames the store, unless it was the caller who gave up.
func unavailable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fault.Unavailable(err)
}
