package eventlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"orchestrator/internal/fault"
)

// ErrConflict means that another commit took the place, and ours is not stored.
var ErrConflict = errors.New("another commit took that place")

// Append stores data as the commit that follows position after (0 for the
// first), and returns once it is on disk. Data must be unique to this commit,
// since that is how a writer knows its own when an acknowledgement is lost.
//
// It takes no context: a caller that left early could not know the outcome.
func (l *Log) Append(name Name, after uint64, data []byte) (uint64, error) {
	if err := name.valid(); err != nil {
		return 0, err
	}
	start := time.Now()
	pos, err := l.place(l.log, name.subject(), after, data)
	if l.Timed != nil {
		l.Timed(time.Since(start), err)
	}
	if err == nil {
		l.recent.Store(pos)
	}
	return pos, err
}

// Recent is the position of a commit at or near the end of the log. It asks nobody.
func (l *Log) Recent() uint64 { return l.recent.Load() }

func (l *Log) place(s jetstream.Stream, subject string, after uint64, data []byte) (placed uint64, _ error) {
	if l.opts.Witness != nil {
		defer func() { l.opts.Witness.Stored(l.streamName(s), placed) }()
	}
	if l.opts.Fence != nil {
		if err := l.opts.Fence(context.Background()); err != nil {
			return 0, fault.Unavailable(err)
		}
	}
	msg := &nats.Msg{Subject: subject, Data: data, Header: nats.Header{
		jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(after, 10)},
	}}
	if s == l.log {
		// Whatever goes wrong here is sorted out by sending the commit alone.
		if pos, err := l.group.publish(msg); err == nil {
			return pos, nil
		}
	}
	attempt := func() (uint64, error) {
		ctx, cancel := context.WithTimeout(context.Background(), l.opts.AckWait)
		defer cancel()
		pos, err := publish(ctx, l.js, msg)
		switch {
		case err == nil:
			return pos, nil
		case !placeTaken(err):
			return 0, retryable(err)
		}
		// An earlier attempt of ours may be what is there, or may be about to land.
		there, findErr := l.find(ctx, s, query{Seq: after + 1, Next: subject})
		switch {
		case findErr != nil || there.Seq == 0:
			return 0, cmp.Or(findErr, err)
		case bytes.Equal(there.Data, data):
			return there.Seq, nil
		}
		return 0, backoff.Permanent(ErrConflict)
	}
	pos, err := backoff.RetryWithData(attempt, l.patience())
	if err != nil && !errors.Is(err, ErrConflict) {
		return 0, fault.Unavailable(err)
	}
	return pos, err
}

// placeTaken matches a wrong last sequence, and its forms for a commit still in flight.
func placeTaken(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (api.ErrorCode == 10071 || api.ErrorCode == 10158 || api.ErrorCode == 10164)
}

func retryable(err error) error {
	if errors.Is(err, nats.ErrConnectionClosed) || errors.Is(err, nats.ErrMaxPayload) {
		return backoff.Permanent(err)
	}
	return err
}
