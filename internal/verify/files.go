// Package verify finds damage to the store. JetStream drops what it cannot read and carries on, so an
// embedded store is held against a Tally at each start, and its files are checked before JetStream opens them.
// A Verifier reads any store whole.
package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

// Remedy is what an operator can do about damage to an embedded store.
const Remedy = "Restore a backup into an empty data directory with `orchestrator restore`, or go on without what is lost: " +
	"stop the daemon and run `orchestrator doctor --accept-loss`."

// Damage lists what is wrong with an embedded store.
type Damage []string

func (d Damage) Error() string {
	const most = 5
	list := strings.Join(d[:min(len(d), most)], "; ")
	if len(d) > most {
		list += fmt.Sprintf("; and %d more", len(d)-most)
	}
	return "the store is damaged: " + list + ". " + Remedy
}

// suspectFile, while it is there, makes each start read every block.
func suspectFile(store string) string { return filepath.Join(store, "suspect") }

func tornFile(store string) string { return filepath.Join(store, "torn") }

// Inspect runs before JetStream opens the store, and fails with Damage if a block has a bad record. Unless told to read
// all, it reads only the blocks that are newer than JetStream's index, which after a clean stop is none.
// A write that was torn before it was acknowledged is cut off and reported.
func (t *Tally) Inspect(all bool) error {
	if _, err := os.Stat(suspectFile(t.store)); err == nil {
		all = true
	}
	found, torn, err := t.examine(context.Background(), func(b block) bool {
		return all || !modified(b.path).Before(modified(indexFile(t.store, b.stream)))
	})
	if err != nil {
		return err
	} else if found != nil {
		return suspect(t.store, found)
	}
	for _, f := range torn {
		if err := t.cutTorn(f); err != nil {
			return err
		}
	}
	return unlessMissing(os.Remove(suspectFile(t.store)))
}

// examine reads the chosen blocks. A flaw that ends a stream, after all that the tally
// counts, is no damage: it is a write that was torn, or that is under way.
func (t *Tally) examine(ctx context.Context, chosen func(block) bool) (found Damage, unfinished []flaw, _ error) {
	var buf bytes.Buffer
	for i, stream := range streams {
		blocks, err := blocksOf(t.store, stream)
		if err != nil {
			return nil, nil, err
		}
		for n, b := range blocks {
			if !chosen(b) {
				continue
			}
			last, flaws, err := b.walk(&buf, nil)
			// A block may have nothing but the tombstones of old positions.
			for before := n - 1; err == nil && len(flaws) > 0 && last < t.streams[i].last && before >= 0; before-- {
				last, _, err = blocks[before].walk(&buf, nil)
			}
			if err = errors.Join(err, ctx.Err()); err != nil {
				return nil, nil, err
			}
			for _, f := range flaws {
				if f.atEnd && n == len(blocks)-1 && last >= t.streams[i].last {
					unfinished = append(unfinished, f)
				} else {
					found = append(found, f.String())
				}
			}
		}
	}
	return found, unfinished, nil
}

func suspect(store string, found Damage) error {
	return errors.Join(found, renameio.WriteFile(suspectFile(store), []byte(strings.Join(found, "\n")+"\n"), 0o600))
}

// modified is the zero time for a file that is not there.
func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (t *Tally) cutTorn(f flaw) error {
	slog.Warn("a torn write is cut off the store; nothing that was acknowledged is known to be lost", "where", f.String())
	note := time.Now().UTC().Format(time.RFC3339) + ": " + f.String()
	if err := os.WriteFile(tornFile(t.store), []byte(note), 0o600); err != nil {
		return err
	}
	return os.Truncate(f.path, int64(f.offset))
}

// Scrub reads every block of a store that is in use, and fails with Damage if one has
// a bad record. It finds what has decayed with no change to a file's time.
func Scrub(ctx context.Context, store string) error {
	t, err := OpenTally(store) // a copy, from before any block is read
	if err != nil {
		return err
	}
	defer t.Close()
	found, _, err := t.examine(ctx, func(block) bool { return true })
	if err != nil || found == nil {
		return err
	}
	return suspect(store, found)
}
