package eventlog

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A direct get is quick, but any replica may answer it, and one that lags has only
// a prefix of the stream. So what it finds is true, and what it misses is asked of the leader.

// query picks one message: the last on a subject, or the one at a position, or the first from there on a subject.
type query struct {
	Last string `json:"last_by_subj,omitzero"`
	Seq  uint64 `json:"seq,omitzero"`
	Next string `json:"next_by_subj,omitzero"`
}

// stored is a message, which has Seq 0 if none was found.
type stored struct {
	Subject string `json:"subject"`
	Seq     uint64 `json:"seq"`
	Data    []byte `json:"data"`
}

func (m stored) record() Record { return Record{Name: nameOf(m.Subject), Pos: m.Seq, Data: m.Data} }

func (l *Log) replicated() bool { return l.replicas > 1 }

// find returns a message that, once stored, is the answer for good.
func (l *Log) find(ctx context.Context, s jetstream.Stream, q query) (stored, error) {
	return insist(ctx, l, func(ctx context.Context) (stored, error) {
		m, err := getDirect(ctx, s, q)
		if err == nil && m.Seq == 0 && l.replicated() {
			return l.getFromLeader(ctx, s, q)
		}
		return m, err
	})
}

// findLatest returns a message that a later one may take the place of.
func (l *Log) findLatest(ctx context.Context, q query) (stored, error) {
	if !l.replicated() {
		return l.find(ctx, l.log, q)
	}
	return insist(ctx, l, func(ctx context.Context) (stored, error) { return l.getFromLeader(ctx, l.log, q) })
}

func getDirect(ctx context.Context, s jetstream.Stream, q query) (_ stored, err error) {
	var m *jetstream.RawStreamMsg
	if q.Last != "" {
		m, err = s.GetLastMsgForSubject(ctx, q.Last)
	} else {
		m, err = s.GetMsg(ctx, q.Seq, jetstream.WithGetMsgSubject(q.Next))
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return stored{}, nil
	} else if err != nil {
		return stored{}, err
	}
	return stored{m.Subject, m.Sequence, m.Data}, nil
}

// getFromLeader makes the request itself, since the client always goes direct where a stream allows it.
func (l *Log) getFromLeader(ctx context.Context, s jetstream.Stream, q query) (stored, error) {
	request, err := json.Marshal(q)
	if err != nil {
		return stored{}, err
	}
	m, err := l.js.Conn().RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.MSG.GET."+s.CachedInfo().Config.Name, request)
	if err != nil {
		return stored{}, err
	}
	var reply struct {
		Error   *jetstream.APIError `json:"error"`
		Message stored              `json:"message"`
	}
	if err := json.Unmarshal(m.Data, &reply); err != nil {
		return stored{}, err
	} else if reply.Error != nil && reply.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
		return stored{}, reply.Error
	}
	return reply.Message, nil
}

// End returns the position of the last commit that anybody has stored.
func (l *Log) End(ctx context.Context) (uint64, error) {
	return insist(ctx, l, func(ctx context.Context) (uint64, error) {
		info, err := l.log.Info(ctx)
		if err != nil {
			return 0, err
		} else if l.replicated() && (info.Cluster == nil || info.Cluster.Leader == "") {
			return 0, errors.New("the log has no leader")
		}
		return info.State.LastSeq, nil
	})
}

// insist repeats a read for as long as a cluster may take to elect a leader.
func insist[T any](ctx context.Context, l *Log, read func(context.Context) (T, error)) (T, error) {
	result, err := backoff.RetryWithData(func() (T, error) {
		ctx, cancel := context.WithTimeout(ctx, l.opts.AckWait)
		defer cancel()
		result, err := read(ctx)
		return result, retryable(err)
	}, backoff.WithContext(l.patience(), ctx))
	if err != nil {
		err = unavailable(ctx, err)
	}
	return result, err
}

// electing matches what a cluster says, or fails to say, while it has no leader.
func electing(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode == clusterNotAvailable
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrDisconnected)
}

const clusterNotAvailable = 10008

// outlast repeats a step of start-up through an election. Unlike insist, it gives up at any other error, and keeps its words.
func outlast[T any](ctx context.Context, l *Log, step func() (T, error)) (T, error) {
	return backoff.RetryWithData(func() (T, error) {
		result, err := step() // the client bounds each request
		if err != nil && (!l.Shared() || !electing(err)) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithContext(l.patience(), ctx))
}

func (l *Log) patience() backoff.BackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(5*time.Millisecond),
		backoff.WithMaxInterval(500*time.Millisecond), backoff.WithMaxElapsedTime(l.opts.Patience))
}
