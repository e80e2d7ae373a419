package eventlog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"orchestrator/internal/fault"
)

// Message is a commit or a part of a blob, as it moves between stores. Only a commit has a position.
type Message struct {
	Subject string
	Pos     uint64
	Data    []byte
}

// Owner is the aggregate that the message belongs to.
func (m Message) Owner() Name {
	if m.Pos != 0 {
		return nameOf(m.Subject)
	}
	tokens := strings.Split(m.Subject, ".") // blob, the kind, the id, the hash and the part
	if n := len(tokens); n >= 5 {
		return Name{Kind: strings.Join(tokens[1:n-3], "."), ID: tokens[n-3]}
	}
	return Name{}
}

type extent struct{ commits, blobs, stored, deleted uint64 }

func (l *Log) extent(ctx context.Context) (extent, error) {
	return insist(ctx, l, func(ctx context.Context) (e extent, _ error) {
		// The log comes first, since a blob is stored before the commit that names it.
		for i, end := range []*uint64{&e.commits, &e.blobs} {
			s, err := l.js.Stream(ctx, []string{LogStream, BlobStream}[i])
			if err != nil {
				return e, err
			}
			info := s.CachedInfo()
			if l.replicated() && (info.Cluster == nil || info.Cluster.Leader == "") {
				return e, errors.New("the store has no leader")
			}
			*end, e.stored, e.deleted = info.State.LastSeq, e.stored+info.State.Msgs, e.deleted+info.State.LastSeq-info.State.Msgs
		}
		return e, nil
	})
}

// Messages counts the commits and the parts of blobs.
func (l *Log) Messages(ctx context.Context) (uint64, error) {
	e, err := l.extent(ctx)
	return e.stored, err
}

// Export visits the whole store, holding up no writer, and returns the position that it reached.
// It goes on through what is new until a round passes in which nothing is deleted. A deletion is
// recorded before it is made, so whatever it missed or should forget is accounted for by a commit that it has.
func (l *Log) Export(ctx context.Context, visit func(Message) error) (end uint64, _ error) {
	const maxRounds = 1000
	var blob uint64
	before, err := l.extent(ctx)
	if err != nil {
		return 0, err
	}
	for range maxRounds {
		upTo, err := l.extent(ctx)
		if err != nil {
			return 0, err
		}
		if upTo.commits > end {
			// With any narrower filter, the server counts through its subjects for each page.
			for r, err := range l.scan(ctx, ">", end, upTo.commits) {
				if err == nil {
					err = visit(Message{r.Name.subject(), r.Pos, r.Data})
				}
				if err != nil {
					return 0, err
				}
			}
			end = upTo.commits
		}
		for blob < upTo.blobs {
			m, err := l.find(ctx, l.blobs, query{Seq: blob + 1, Next: "blob.>"})
			if err != nil {
				return 0, err
			} else if m.Seq == 0 {
				break
			}
			if err := visit(Message{Subject: m.Subject, Data: m.Data}); err != nil {
				return 0, err
			}
			blob = m.Seq
		}
		after, err := l.extent(ctx)
		if err != nil || after.deleted == before.deleted {
			return end, err
		}
		before = after
	}
	return 0, fault.Overloaded("sessions or artifacts are being deleted without a pause; try again when that is over")
}

const (
	// restoring starts what stands in place of the log's format until an import is whole, so that no version opens it.
	restoring = "restoring "
	// gapSubject takes the positions of purged commits, until the import ends.
	gapSubject = "log.gap"

	batchMessages = 1000 // the server's default limit
	batchBytes    = 4 << 20
	batchWait     = 2 * time.Minute
)

var errHalfRestored = errors.New("a restore into this store has not finished; if it was interrupted, run `orchestrator restore` again")

// Import fills a server that has no store. It publishes, where JetStream's own restore would tie a
// backup to the server's version and would return before the replicas have the data.
type Import struct {
	// Log is the store so far. Nobody else can open it until Finish.
	Log *Log

	mark           string
	commits, blobs batch
}

type batch struct {
	stored uint64
	msgs   []*nats.Msg
	bytes  int
}

// NewImport makes the streams, in place of any that an unfinished import left.
func NewImport(ctx context.Context, nc *nats.Conn, replicas int) (*Import, error) {
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(batchWait))
	if err != nil {
		return nil, err
	}
	im := &Import{mark: restoring + rand.Text()}
	switch old, err := js.Stream(ctx, LogStream); {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		if _, err := js.Stream(ctx, BlobStream); err == nil {
			return nil, fault.Refused("it is not empty: it has the stream %s", BlobStream)
		}
	case err != nil:
		return nil, err
	case !strings.HasPrefix(old.CachedInfo().Config.Metadata[formatKey], restoring):
		return nil, fault.Refused("it is not empty: it has a store with %d commits, which a daemon may be using", old.CachedInfo().State.Msgs)
	default:
		for _, name := range []string{BlobStream, LogStream} {
			if err := js.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
				return nil, err
			}
		}
	}
	if im.Log, err = Open(ctx, nc, Options{Replicas: replicas, mark: im.mark}); err != nil {
		return nil, err
	}
	return im, im.own(ctx)
}

// Add stores a message, a commit at the position that it had.
func (im *Import) Add(ctx context.Context, m Message) error {
	if m.Pos == 0 {
		return im.add(ctx, &im.blobs, m)
	}
	if err := im.skipTo(ctx, m.Pos-1); err != nil {
		return err
	}
	return im.add(ctx, &im.commits, m)
}

func (im *Import) skipTo(ctx context.Context, pos uint64) error {
	for im.commits.stored+uint64(len(im.commits.msgs)) < pos {
		if err := im.add(ctx, &im.commits, Message{Subject: gapSubject}); err != nil {
			return err
		}
	}
	return nil
}

func (im *Import) add(ctx context.Context, b *batch, m Message) error {
	b.msgs, b.bytes = append(b.msgs, &nats.Msg{Subject: m.Subject, Data: m.Data, Header: nats.Header{}}), b.bytes+len(m.Data)
	if len(b.msgs) < batchMessages && b.bytes < batchBytes {
		return nil
	}
	return im.flush(ctx, b)
}

func (im *Import) flush(ctx context.Context, b *batch) error {
	if len(b.msgs) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, batchWait)
	defer cancel()
	ack, err := jetstreamext.PublishMsgBatch(ctx, im.Log.js, b.msgs)
	if err != nil {
		return err
	} else if ack.Sequence != b.stored+uint64(len(b.msgs)) {
		return errors.New("something else is writing to the store")
	}
	*b = batch{stored: ack.Sequence}
	return nil
}

// End stores what is left, so that the next commit follows position end.
func (im *Import) End(ctx context.Context, end uint64) error {
	if err := im.skipTo(ctx, end); err != nil {
		return err
	}
	if err := errors.Join(im.flush(ctx, &im.commits), im.flush(ctx, &im.blobs)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, batchWait)
	defer cancel()
	return im.Log.log.Purge(ctx, jetstream.WithPurgeSubject(gapSubject))
}

func (im *Import) own(ctx context.Context) error {
	info, err := im.Log.log.Info(ctx)
	if err == nil && info.Config.Metadata[formatKey] != im.mark {
		return errors.New("a daemon or another restore has taken the store")
	}
	return err
}

// Finish lets daemons open the store.
func (im *Import) Finish(ctx context.Context) error {
	if err := im.own(ctx); err != nil {
		return err
	}
	config := im.Log.log.CachedInfo().Config
	config.Metadata[formatKey] = strconv.Itoa(Format)
	if _, err := im.Log.js.UpdateStream(ctx, config); err != nil {
		return fmt.Errorf("mark the store as whole: %w", err)
	}
	return nil
}
