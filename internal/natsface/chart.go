package natsface

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"orchestrator/internal/broker"
)

const (
	chartStream  = "ORCH_SEATS"
	chartSubject = "orchestrator.seats"
)

var errOvertaken = errors.New("another daemon changed the seats first")

func errFull(name string, size int) error {
	return fmt.Errorf("%s gets no seat, since all %d are taken; revoke a token and wait %s, or run the servers with `orchestrator nats-config --seats N`", name, size, broker.ReplyWindow)
}

// holder is who has a seat.
type holder struct {
	// Credential is the hash of a token's secret.
	Credential string `json:"credential"`
	// Ended is when a daemon in need of a seat first found the credential invalid.
	Ended time.Time `json:"ended,omitzero"`
}

// seating is one revision of the chart. Seat n is holders[n-1].
type seating struct {
	holders  []holder
	revision uint64
}

// give returns the index of the seat that it gave a credential, or -1. A used seat
// changes hands only once no reply can be on its way there and no client is left in it.
func (s *seating) give(hash string, size int, now time.Time, valid func(hash string) bool, deserted func(index int) bool) (index int, changed bool) {
	for i := range s.holders {
		if h := &s.holders[i]; h.Ended.IsZero() && !valid(h.Credential) {
			h.Ended, changed = now, true
		}
	}
	if len(s.holders) < size {
		s.holders = append(s.holders, holder{Credential: hash})
		return len(s.holders) - 1, true
	}
	for i, h := range s.holders[:size] {
		if !valid(h.Credential) && now.Sub(h.Ended) > broker.ReplyWindow && deserted(i) {
			s.holders[i] = holder{Credential: hash}
			return i, true
		}
	}
	return -1, changed
}

// chart says who sits where. It is the one message of a stream and not a key in a
// bucket, since a bucket may be read from a replica that is behind.
type chart struct {
	js     jetstream.JetStream
	stream jetstream.Stream
}

func openChart(ctx context.Context, conn *nats.Conn, replicas int) (_ *chart, err error) {
	c := &chart{}
	if c.js, err = jetstream.New(conn); err != nil {
		return nil, err
	}
	config := jetstream.StreamConfig{Name: chartStream, Subjects: []string{chartSubject}, MaxMsgsPerSubject: 1, Replicas: replicas}
	err = broker.Settle(ctx, func() (err error) {
		c.stream, err = c.js.Stream(ctx, chartStream)
		if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && c.stream.CachedInfo().Config.Replicas < replicas {
			c.stream, err = c.js.CreateOrUpdateStream(ctx, config)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", chartStream, err)
	}
	return c, nil
}

func (c *chart) read(ctx context.Context) (s seating, _ error) {
	m, err := c.stream.GetLastMsgForSubject(ctx, chartSubject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	s.revision = m.Sequence
	err = json.Unmarshal(m.Data, &s.holders)
	return s, err
}

func (c *chart) write(ctx context.Context, s seating) error {
	data, err := json.Marshal(s.holders)
	if err != nil {
		return err
	}
	_, err = c.js.Publish(ctx, chartSubject, data, jetstream.WithExpectLastSequencePerSubject(s.revision))
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && (api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || api.ErrorCode == writeInFlight) {
		return errOvertaken
	}
	return err
}

// writeInFlight is a cluster's answer while another write to the subject is being replicated.
const writeInFlight = 10164

// watch calls changed after each write, until stop returns.
func (c *chart) watch(ctx context.Context, changed func()) (stop func(), _ error) {
	var watching jetstream.ConsumeContext
	err := broker.Settle(ctx, func() error {
		consumer, err := c.stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{HeadersOnly: true})
		if err == nil {
			watching, err = consumer.Consume(func(jetstream.Msg) { changed() }, jetstream.PullExpiry(4*time.Second), jetstream.PullHeartbeat(time.Second))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("watch stream %s: %w", chartStream, err)
	}
	return watching.Stop, nil
}
