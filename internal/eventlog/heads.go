package eventlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrInterrupted means that Heads lost a shared log's server partway. Only a reader with nothing in its index can try again.
var ErrInterrupted = errors.New("the server stopped sending")

// Heads calls visit with the latest commit of every aggregate of the kinds, in the log's
// order. If others are writing, it goes on with some of their commits, and leaves none out.
func (l *Log) Heads(ctx context.Context, kinds []string, visit func(Record) error) error {
	var end uint64
	consumer, err := outlast(ctx, l, func() (jetstream.Consumer, error) {
		info, err := l.log.Info(ctx)
		if err != nil || info.State.Msgs == 0 {
			return nil, err
		}
		end = info.State.LastSeq
		return l.headsConsumer(ctx, kinds, info.State.Consumers > 0)
	})
	if err != nil || consumer == nil {
		return err
	}
	var refused error
	err = l.drain(consumer, end, func(r Record) error { refused = visit(r); return refused })
	_ = l.log.DeleteConsumer(ctx, consumer.CachedInfo().Name) // else it expires
	if err != nil && refused == nil && l.Shared() {
		return fmt.Errorf("%w: %w", ErrInterrupted, err)
	}
	return err
}

func (l *Log) headsConsumer(ctx context.Context, kinds []string, others bool) (jetstream.Consumer, error) {
	// The fixed name replaces a consumer that a killed daemon left behind.
	name := "heads" + l.opts.Daemon
	if others {
		if err := l.log.DeleteConsumer(ctx, name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return nil, err
		}
	}
	config := jetstream.ConsumerConfig{
		Name: name, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	}
	for _, kind := range kinds {
		config.FilterSubjects = append(config.FilterSubjects, "log.*."+kind+".*")
	}
	return l.log.CreateConsumer(ctx, config)
}

// drain fetches exactly what is pending, by count. This kind of consumer skips a
// commit that a pull cannot take, as when the pull is bounded in bytes or has been
// abandoned, and the client's iterator now and then fails to pull again.
func (l *Log) drain(consumer jetstream.Consumer, end uint64, visit func(Record) error) error {
	// Even of the largest commits, this many stay within what a connection buffers.
	const most = 64
	options := []jetstream.FetchOpt{jetstream.FetchMaxWait(l.opts.Patience)}
	if l.Shared() { // so that a lost server is noticed soon
		options = append(options, jetstream.FetchHeartbeat(min(time.Second, l.opts.Patience/4)))
	}
	var got, at uint64
	atFirst := consumer.CachedInfo().NumPending
	for pending := atFirst; pending > 0 && (got < atFirst || at < end); {
		batch, err := consumer.Fetch(int(min(pending, most)), options...)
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
			at, pending = meta.Sequence.Stream, meta.NumPending
			if err := visit(Record{Name: nameOf(m.Subject()), Pos: at, Data: m.Data()}); err != nil {
				return err
			}
		}
		if err := batch.Error(); err != nil {
			return err
		}
		if got == before {
			return fmt.Errorf("the last %d commits of the index did not arrive", pending)
		}
	}
	if got < atFirst && !l.Shared() { // the server passes over what it cannot read
		return fmt.Errorf("%d commits of the index cannot be read", atFirst-got)
	}
	return nil
}
