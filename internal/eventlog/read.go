package eventlog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"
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
	m, err := l.log.GetMsg(ctx, pos)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Record{}, nil
	} else if err != nil {
		return Record{}, unavailable(ctx, err)
	}
	return Record{Name: nameOf(m.Subject), Pos: m.Sequence, Data: m.Data}, nil
}

// scan uses direct gets, which leave no consumer behind when the daemon dies.
func (l *Log) scan(ctx context.Context, filter string, after, through uint64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for through == 0 || after < through {
			page, more, err := l.page(ctx, filter, after)
			if err != nil {
				yield(Record{}, unavailable(ctx, err))
				return
			}
			for _, r := range page {
				if through != 0 && r.Pos > through || !yield(r, nil) {
					return
				}
				after = r.Pos
			}
			if !more {
				return
			}
		}
	}
}

func (l *Log) page(ctx context.Context, filter string, after uint64) (page []Record, more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, l.opts.Patience)
	defer cancel()
	msgs, err := jetstreamext.GetBatch(ctx, l.js, LogStream, pageRecords,
		jetstreamext.GetBatchSeq(after+1), jetstreamext.GetBatchSubject(filter), jetstreamext.GetBatchMaxBytes(pageBytes))
	if err != nil {
		return nil, false, err
	}
	for m, err := range msgs {
		if errors.Is(err, jetstreamext.ErrNoMessages) {
			return nil, false, nil
		} else if err != nil {
			return nil, false, err
		}
		page = append(page, Record{Name: nameOf(m.Subject), Pos: m.Sequence, Data: m.Data})
		more = m.Header.Get("Nats-Num-Pending") != "0"
	}
	// The library ends a batch quietly when time runs out.
	return page, more, ctx.Err()
}

// Last returns the aggregate's latest commit, which has Pos 0 if there is none.
func (l *Log) Last(ctx context.Context, name Name) (Record, error) {
	if err := name.valid(); err != nil {
		return Record{}, err
	}
	m, err := l.log.GetLastMsgForSubject(ctx, name.subject())
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Record{Name: name}, nil
	} else if err != nil {
		return Record{}, unavailable(ctx, err)
	}
	return Record{Name: name, Pos: m.Sequence, Data: m.Data}, nil
}

// Heads calls visit with the latest commit of every aggregate of the kinds.
func (l *Log) Heads(ctx context.Context, kinds []string, visit func(Record)) error {
	info, err := l.log.Info(ctx)
	if err != nil || info.State.Msgs == 0 {
		return err
	}
	// The fixed name replaces a consumer that a killed daemon left behind.
	const name = "heads"
	if info.State.Consumers > 0 {
		if err := l.log.DeleteConsumer(ctx, name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
	}
	config := jetstream.ConsumerConfig{
		Name: name, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	}
	for _, kind := range kinds {
		config.FilterSubjects = append(config.FilterSubjects, "log.*."+kind+".*")
	}
	consumer, err := l.log.CreateConsumer(ctx, config)
	if err != nil {
		return err
	}
	return errors.Join(l.drain(consumer, visit), l.log.DeleteConsumer(ctx, name))
}

// drain fetches exactly what is pending, by count. This kind of consumer skips a
// commit that a pull cannot take, as when the pull is bounded in bytes or has been
// abandoned, and the client's iterator now and then fails to pull again.
func (l *Log) drain(consumer jetstream.Consumer, visit func(Record)) error {
	// Even of the largest commits, this many stay within what a connection buffers.
	const most = 64
	var got uint64
	for pending := consumer.CachedInfo().NumPending; pending > 0; {
		batch, err := consumer.Fetch(int(min(pending, most)), jetstream.FetchMaxWait(l.opts.Patience))
		if err != nil {
			return err
		}
		before := got
		for m := range batch.Messages() {
			meta, err := m.Metadata()
			if err != nil {
				return err
			}
			if got++; meta.Sequence.Consumer != got {
				return fmt.Errorf("the connection dropped commit %d of the index", got)
			}
			visit(Record{Name: nameOf(m.Subject()), Pos: meta.Sequence.Stream, Data: m.Data()})
			pending = meta.NumPending
		}
		if err := batch.Error(); err != nil {
			return err
		}
		if got == before {
			return fmt.Errorf("the last %d commits of the index did not arrive", pending)
		}
	}
	return nil
}

// unavailable blames the store, unless it was the caller who gave up.
func unavailable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fault.Unavailable(err)
}
