package verify

import (
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"orchestrator/internal/eventlog"
)

var streams = []string{eventlog.LogStream, eventlog.BlobStream}

// nouns say what each stream's messages are.
var nouns = []string{"commits", "parts of blobs"}

const tallySize = 2*16 + 4

// Tally is a small file beside an embedded store that says what the store must hold: how far each stream
// has been acknowledged, and how many positions are rightly vacant. Commits update it without a sync,
// so after a power cut it may claim less than the store holds, but never more.
type Tally struct {
	store string
	file  *os.File

	mu      sync.Mutex
	streams [2]struct{ last, vacant uint64 }
	// known is false until the file has been read or settled. A store may be older than its tally.
	known bool
}

// OpenTally reads the tally of the store in a directory, which the caller has locked.
func OpenTally(store string) (*Tally, error) {
	if err := os.MkdirAll(store, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(store, "tally"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	t, data := &Tally{store: store, file: f}, make([]byte, tallySize)
	n, _ := f.ReadAt(data, 0) // a short read shows in n
	if t.known = n == tallySize && crc32.ChecksumIEEE(data[:32]) == le.Uint32(data[32:]); t.known {
		for i := range t.streams {
			t.streams[i].last, t.streams[i].vacant = le.Uint64(data[16*i:]), le.Uint64(data[16*i+8:])
		}
	} else if n > 0 {
		slog.Warn("the store's tally cannot be read, and starts afresh; check the store with `orchestrator doctor`", "file", f.Name())
	}
	return t, nil
}

// Close lets go of the file.
func (t *Tally) Close() { t.file.Close() }

func (t *Tally) write() error {
	data := make([]byte, 0, tallySize)
	for _, s := range t.streams {
		data = le.AppendUint64(le.AppendUint64(data, s.last), s.vacant)
	}
	_, err := t.file.WriteAt(le.AppendUint32(data, crc32.ChecksumIEEE(data)), 0)
	return err
}

// Stored implements eventlog.Witness.
func (t *Tally) Stored(stream string, pos uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := &t.streams[slices.Index(streams, stream)]; pos > s.last {
		s.last = pos
		_ = t.write() // the commit stands, and a tally that lags is still true
	}
}

// Purging implements eventlog.Witness. It syncs, or a power cut would make the purge look like a loss.
func (t *Tally) Purging(stream string, messages uint64) error {
	t.mu.Lock()
	t.streams[slices.Index(streams, stream)].vacant += messages
	err := t.write()
	t.mu.Unlock()
	if err != nil {
		return err
	}
	return t.file.Sync()
}

// Compare fails with Damage if the log, just opened, lacks something. Otherwise the tally goes on from what the log has.
func (t *Tally) Compare(ctx context.Context, log *eventlog.Log) error {
	census, err := log.Census(ctx)
	if err != nil {
		return err
	}
	var found Damage
	for i, s := range t.streams {
		c := census[streams[i]]
		if must := max(s.last, c.Last); t.known && must > c.Messages+s.vacant {
			found = append(found, fmt.Sprintf("%d of the %d %s that were stored in %s are missing",
				must-s.vacant-c.Messages, must-s.vacant, nouns[i], blocksDir(t.store, streams[i])))
		}
	}
	if found != nil {
		return found
	}
	return t.settle(census)
}

// Settle takes what the log has now as all that it must have.
func (t *Tally) Settle(ctx context.Context, log *eventlog.Log) error {
	census, err := log.Census(ctx)
	if err != nil {
		return err
	}
	if err := t.settle(census); err != nil {
		return err
	}
	return t.file.Sync() // it may claim less than before
}

func (t *Tally) settle(census map[string]eventlog.Census) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, name := range streams {
		t.streams[i].last, t.streams[i].vacant = census[name].Last, census[name].Vacant()
	}
	t.known = true
	return t.write()
}
