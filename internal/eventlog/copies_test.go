package eventlog_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"go.etcd.io/bbolt"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
)

func withCache(t *testing.T, nc *nats.Conn, file string) *eventlog.Log {
	t.Helper()
	log, err := eventlog.Open(t.Context(), nc, eventlog.Options{CacheFile: file})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(log.Close)
	return log
}

// fill appends commits that span several segments, and copies all but the last few.
func fill(t *testing.T, log *eventlog.Log, seed byte) (want []string) {
	t.Helper()
	random, data := rand.NewChaCha8([32]byte{seed}), make([]byte, 40<<10)
	var pos uint64
	for i := range 40 {
		_, _ = random.Read(data)
		want = append(want, hex.EncodeToString(data))
		var err error
		if pos, err = log.Append(name, pos, []byte(want[i])); err != nil {
			t.Fatal(err)
		}
		if i == 5 || i == 35 {
			if err := log.Copy(t.Context(), map[eventlog.Name]uint64{name: pos}); err != nil {
				t.Fatal(err)
			}
		}
	}
	return want
}

func TestAnyRangeReadsTheSameFromACopy(t *testing.T) {
	log := withCache(t, logtest.Connect(t, logtest.Server(t).ClientURL()), filepath.Join(t.TempDir(), "cache.db"))
	want := fill(t, log, 1)
	if ids := log.Copied(name.Kind); !slices.Equal(ids, []string{name.ID}) {
		t.Fatalf("copied %q", ids)
	}
	for _, span := range [][2]uint64{{0, 40}, {0, 3}, {5, 7}, {6, 20}, {19, 36}, {36, 40}, {39, 40}} {
		var got []string
		for r, err := range log.Read(t.Context(), name, span[0], span[1]) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, string(r.Data))
		}
		if !slices.Equal(got, want[span[0]:span[1]]) {
			t.Errorf("positions %v gave %d commits, or the wrong ones", span, len(got))
		}
	}
}

func TestABadCacheFileChangesNoResult(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cache.db")
	nc := logtest.Connect(t, logtest.Server(t).ClientURL())
	log := withCache(t, nc, file)
	want := fill(t, log, 1)
	log.Close()
	good, _ := os.ReadFile(file)

	other := filepath.Join(t.TempDir(), "cache.db")
	fill(t, withCache(t, logtest.Connect(t, logtest.Server(t).ClientURL()), other), 2)
	foreign, _ := os.ReadFile(other)

	for what, data := range map[string][]byte{
		"empty":              nil,
		"not a database":     bytes.Repeat([]byte("x"), 1<<16),
		"of another store":   foreign,
		"cut short":          good[:1<<16],
		"with a changed bit": bytes.Replace(good, []byte(want[20][:8]), []byte("damaged!"), 1),
		"zeroed inside":      slices.Concat(good[:2*os.Getpagesize()], make([]byte, len(good)-2*os.Getpagesize())),
	} {
		if err := os.WriteFile(file, data, 0o600); err != nil {
			t.Fatal(err)
		}
		log := withCache(t, nc, file)
		if !slices.Equal(all(t, log, name), want) {
			t.Errorf("a cache file that is %s changed the history", what)
		}
		log.Close()
	}
}

func TestDamageToAnOpenCacheFileChangesNoResult(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cache.db")
	log := withCache(t, logtest.Connect(t, logtest.Server(t).ClientURL()), file)
	want := fill(t, log, 1)
	if err := os.Truncate(file, 0); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if !slices.Equal(all(t, log, name), want) {
			t.Fatal("the history changed")
		}
	}
}

func TestAMissingSegmentIsReadFromTheLog(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cache.db")
	nc := logtest.Connect(t, logtest.Server(t).ClientURL())
	log := withCache(t, nc, file)
	want := fill(t, log, 1)
	log.Close()
	db, err := bbolt.Open(file, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		c := tx.Bucket([]byte(name.String())).Cursor()
		c.First()
		c.Next()
		return c.Delete()
	})
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(all(t, withCache(t, nc, file), name), want) {
		t.Fatal("the history changed")
	}
}
