package eventlog_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
)

func TestAPurgeLeavesNothingButKeepsTheCacheOfOthers(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	nc, file := logtest.Connect(t, logtest.Server(t).ClientURL()), filepath.Join(t.TempDir(), "cache.db")
	log := withCache(t, nc, file)
	other, record := eventlog.Name{Kind: name.Kind, ID: "other"}, eventlog.Name{Kind: "purge", ID: name.ID}
	pos, err := log.Append(other, 0, []byte("kept"))
	must(err)
	must(log.Copy(t.Context(), map[eventlog.Name]uint64{other: pos}))
	texts := fill(t, log, 1) // the witness is one of these
	blob, err := log.PutBlob(t.Context(), name, []byte("bulk"))
	must(err)
	_, err = log.Append(record, 0, []byte("purged"))
	must(err)
	must(log.Purge(t.Context(), name, record))

	if _, err := log.ReadBlob(t.Context(), name, blob, 0, 4); err == nil {
		t.Error("its blob is still there")
	}
	for r, err := range log.Read(t.Context(), name, 0, 0) {
		must(err)
		t.Fatalf("commit %d is still there", r.Pos)
	}
	log.Close()
	data, err := os.ReadFile(file)
	must(err)
	if slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(data, []byte(text[:32])) }) {
		t.Error("the cache file still has its text")
	}
	log = withCache(t, nc, file)
	if ids := log.Copied(name.Kind); !slices.Equal(ids, []string{"other"}) {
		t.Errorf("copied %q", ids)
	}
	_, err = log.Append(name, 0, []byte("anew"))
	must(err)
}
