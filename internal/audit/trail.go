package audit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/projection"
	"orchestrator/internal/text"
)

const (
	// A batch is stored once it is this old or this large.
	batchAge   = 2 * time.Second
	batchBytes = 256 << 10
	// maxWaiting bounds the rows in memory. Past it they are dropped, and counted.
	maxWaiting = 16 << 20
)

// batches holds the rows that have no commit of their own. It is never folded. After the
// header, each line is a record; the summary is the number dropped since the batch before.
var batches = eventlog.Name{Kind: "audit", ID: "calls"}

// Trail is the audit of one daemon.
type Trail struct {
	*projection.Projection
	// In a cluster, By tells this daemon's rows from the others', and FlushOthers has them store theirs.
	By          uint32
	FlushOthers func(context.Context)

	log    *eventlog.Log
	masker *text.Masker
	repoOf func(session string) string
	// floods bounds the rows that cost their caller nothing: those with no token, and those shed under load.
	floods *rate.Limiter

	mu      sync.Mutex
	latest  int64
	waiting [][]byte
	size    int
	dropped int
	// some and full tell Run that rows are waiting, and that they fill a batch.
	some, full chan struct{}

	flushing chan struct{}
	pos      uint64 // of the latest batch known; guarded by flushing
}

// New returns a trail whose index is the file at path. RepoOf gives a session's repository, or "".
func New(log *eventlog.Log, path string, masker *text.Masker, repoOf func(session string) string) *Trail {
	return &Trail{Projection: projection.New(log, path, indexSpec), log: log, masker: masker, repoOf: repoOf, floods: rate.NewLimiter(1, 200),
		some: make(chan struct{}, 1), full: make(chan struct{}, 1), flushing: make(chan struct{}, 1)}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (t *Trail) admitFlood() bool {
	if t.floods.Allow() {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropped++
	signal(t.some)
	return false
}

// add queues a record. One whose caller is going to flush is never dropped.
func (t *Trail) add(line []byte, flushes bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.size >= maxWaiting && !flushes {
		t.dropped++
	} else {
		t.waiting, t.size = append(t.waiting, line), t.size+len(line)
	}
	if signal(t.some); t.size >= batchBytes {
		signal(t.full)
	}
}

// Run stores batches until ctx ends, and then what is left.
func (t *Trail) Run(ctx context.Context) {
	for last := false; !last; {
		select {
		case <-t.some:
		case <-ctx.Done():
		}
		select {
		case <-time.After(batchAge):
		case <-t.full:
		case <-ctx.Done():
		}
		last = ctx.Err() != nil
		if err := t.Flush(context.WithoutCancel(ctx)); err != nil {
			slog.Warn("audit rows are not stored yet", "error", err)
			signal(t.some)
			last = ctx.Err() != nil
		}
	}
}

// Flush returns once the rows that are waiting now are on disk.
func (t *Trail) Flush(ctx context.Context) error {
	select {
	case t.flushing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-t.flushing }()
	t.mu.Lock()
	lines, dropped := t.waiting, t.dropped
	t.mu.Unlock()
	for len(lines) > 0 || dropped > 0 {
		data, n, size := fmt.Appendf(nil, `{"nonce":%q,"summary":%d}`, rand.Text(), dropped), 0, 0
		for ; n < len(lines) && size < 2*batchBytes; n++ {
			data, size = append(append(data, '\n'), lines[n]...), size+len(lines[n])
		}
		if err := t.store(ctx, data); err != nil {
			return err
		}
		t.mu.Lock()
		clear(t.waiting[:n])
		t.waiting, t.size, t.dropped = t.waiting[n:], t.size-size, t.dropped-dropped
		t.mu.Unlock()
		lines, dropped = lines[n:], 0
	}
	return nil
}

func (t *Trail) store(ctx context.Context, data []byte) error {
	for stale := t.pos == 0; ; stale = true {
		if stale {
			last, err := t.log.Last(ctx, batches)
			if err != nil {
				return err
			}
			t.pos = last.Pos
		}
		if pos, err := t.log.Append(batches, t.pos, data); !errors.Is(err, eventlog.ErrConflict) {
			t.pos = pos
			return err
		}
	}
}
