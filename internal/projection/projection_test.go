package projection_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
	"orchestrator/internal/projection"
	rt "orchestrator/internal/registry/registrytest"
)

func TestItCatchesUpOnceAndRebuildsWhenItMust(t *testing.T) {
	file, applied := filepath.Join(t.TempDir(), "p.db"), 0
	spec := projection.Spec{Kinds: map[string]func(projection.Tx, projection.Commit) error{"k": func(tx projection.Tx, c projection.Commit) error {
		applied++
		return tx.Put("rows", []byte(c.ID), c.Lines[0])
	}}}
	add := func(log *eventlog.Log, id, line string) {
		_, err := log.Append(eventlog.Name{Kind: "k", ID: id}, 0, []byte("{}\n"+line))
		rt.Equal(t, err, nil)
	}
	check := func(log *eventlog.Log, want string, applies int) {
		t.Helper()
		var got string
		applied = 0
		rt.Equal(t, projection.New(log, file, spec).View(t.Context(), func(tx projection.Tx) error {
			got = ""
			for _, row := range tx.From("rows", nil) {
				got += string(row)
			}
			return nil
		}), nil)
		rt.Equal(t, got, want)
		rt.Equal(t, applied, applies)
	}
	log := logtest.Open(t)
	add(log, "a", "1111")
	check(log, "1111", 1)
	add(log, "b", "2222")
	check(log, "11112222", 1)
	check(log, "11112222", 0)

	for _, damage := range []func([]byte) []byte{
		func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("1111"), []byte("9111")) },
		func(b []byte) []byte { return b[:2*os.Getpagesize()] },
		func([]byte) []byte { return []byte("x") },
	} {
		data, err := os.ReadFile(file)
		rt.Equal(t, err, nil)
		rt.Equal(t, os.WriteFile(file, damage(data), 0o600), nil)
		check(log, "11112222", 2)
	}
	spec.Version++
	check(log, "11112222", 2)

	another := logtest.Open(t)
	add(another, "a", "3")
	add(another, "b", "4")
	check(another, "34", 2)
}
