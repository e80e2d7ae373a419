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
	var found Damage
	var buf bytes.Buffer
	for i, stream := range streams {
		blocks, err := blocksOf(t.store, stream)
		if err != nil {
			return err
		}
		indexed := modified(indexFile(t.store, stream))
		for n, b := range blocks {
			if !all && modified(b.path).Before(indexed) {
				continue
			}
			last, flaws, err := b.walk(&buf, nil)
			if err == nil && len(flaws) > 0 && last == 0 && n > 0 {
				last, _, err = blocks[n-1].walk(&buf, nil)
			}
			if err != nil {
				return err
			}
			for _, f := range flaws {
				if !f.atEnd || n < len(blocks)-1 || last < t.streams[i].last {
					found = append(found, f.String())
				} else if err := t.cutTorn(f); err != nil {
					return err
				}
			}
		}
	}
	if found != nil {
		return suspect(t.store, found)
	}
	return unlessMissing(os.Remove(suspectFile(t.store)))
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
	var found Damage
	var buf bytes.Buffer
	for _, stream := range streams {
		blocks, err := blocksOf(store, stream)
		if err != nil {
			return err
		}
		for _, b := range blocks {
			start := time.Now()
			_, flaws, err := b.walk(&buf, nil)
			if err = errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			for _, f := range flaws {
				// At the end of a block that has just changed, a write may be under way.
				if !f.atEnd || start.Sub(modified(b.path)) > time.Second {
					found = append(found, f.String())
				}
			}
		}
	}
	if found != nil {
		return suspect(store, found)
	}
	return nil
}
