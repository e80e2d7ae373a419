package verify

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"orchestrator/internal/eventlog"
)

func TestOnlyTheTallyTellsAnUnfinishedWriteFromDamage(t *testing.T) {
	for acknowledged, damaged := range map[uint64]bool{9: false, 10: true} {
		store := t.TempDir()
		tally, err := OpenTally(store)
		if err != nil {
			t.Fatal(err)
		}
		defer tally.Close()
		tally.Stored(eventlog.LogStream, acknowledged)
		// The last block has the tombstone of an old position, and half a record that was begun an hour ago.
		first, last := blockAt(store, eventlog.LogStream, 1), blockAt(store, eventlog.LogStream, 2)
		long := time.Now().Add(-time.Hour)
		if err := errors.Join(os.MkdirAll(filepath.Dir(first.path), 0o700), os.WriteFile(first.path, first.vacancy(9), 0o600),
			os.WriteFile(last.path, slices.Concat(last.vacancy(3), last.vacancy(10)[:20]), 0o600), os.Chtimes(last.path, long, long)); err != nil {
			t.Fatal(err)
		}
		for _, err := range []error{Scrub(t.Context(), store), tally.Inspect(false)} {
			if _, found := errors.AsType[Damage](err); found != damaged || !found && err != nil {
				t.Errorf("with %d acknowledged: %v", acknowledged, err)
			}
		}
	}
}
