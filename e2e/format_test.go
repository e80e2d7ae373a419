package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"orchestrator/internal/backup"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/modeltest"
)

var writeFormat = flag.Bool("write-format", false, "write testdata/format-N for the present format, which must not exist yet")

// expectation is what a stored format must go on reading as.
type expectation struct {
	// Aggregates has each one's events, and a digest of its commits, their positions, and its blobs.
	Aggregates map[string]recorded `json:"aggregates"`
	Reads      []storedRead        `json:"reads"`
}

type recorded struct {
	Types  map[string]int `json:"types,omitempty"`
	Digest string         `json:"digest"`
}

// storedRead is a call, and the digest of a part of its result.
type storedRead struct {
	Op     string `json:"op"`
	Input  string `json:"input"`
	Path   string `json:"path"`
	Digest string `json:"digest"`
}

func digestOf(parts ...any) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}

func surely[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// aggregatesOf reads a backup up to a position. Blobs have none, so it takes the first so many.
func aggregatesOf(file string, through backup.Contents) map[string]recorded {
	all := map[string]recorded{}
	surely(backup.Read(bytes.NewReader(surely(os.ReadFile(file))), func(_, _ uint64) {}, func(m eventlog.Message) error {
		name := m.Owner().String()
		switch {
		case m.Pos > through.Position, m.Pos == 0 && through.BlobParts == 0:
			return nil
		case m.Pos == 0:
			name, through.BlobParts = "blobs of "+name, through.BlobParts-1
		}
		r := all[name]
		if r.Digest = digestOf(r.Digest, m.Subject, m.Pos, string(m.Data)); r.Types == nil {
			r.Types = map[string]int{}
		}
		for line := range bytes.Lines(m.Data) {
			if kind := gjson.GetBytes(line, "type").Str; m.Pos != 0 && kind != "" {
				r.Types[kind]++
			}
		}
		all[name] = r
		return nil
	}))
	return all
}

func contentsOf(file string) backup.Contents {
	return surely(backup.Check(bytes.NewReader(surely(os.ReadFile(file))), func(_, _ uint64) {})).Contents
}

// Timers in the store come due as the years pass, so only what was there at the start is compared.
func TestAStoreOfFormat1OpensWhole(t *testing.T) {
	if *writeFormat {
		t.Run("write", func(t *testing.T) { writeStore(t, fmt.Sprint("../testdata/format-", eventlog.Format)) })
		return
	}
	t.Parallel()
	const dir = "../testdata/format-1/"
	var expected expectation
	if err := json.Unmarshal(surely(os.ReadFile(dir+"expected.json")), &expected); err != nil {
		t.Fatal(err)
	}
	for name, fill := range map[string]func(*world){
		"directory": func(w *world) {
			packed := surely(zip.OpenReader(dir + "store.zip"))
			defer packed.Close()
			want(w.t, "unpack", os.CopyFS(w.DataDir()+"/store", packed), nil)
		},
		"backup": func(w *world) { w.does("restore", surely(os.Getwd())+"/"+dir+"store.backup") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := prepare(t, modeltest.New(orders), "[retention]\nartifacts = \"forever\"")
			fill(w)
			w.restart()
			for _, r := range expected.Reads {
				want(t, r.Op+" "+r.Input, digestOf(w.ok(r.Op, r.Input).Get(r.Path).String()), r.Digest)
			}
			found := aggregatesOf(w.backUp(), contentsOf(dir+"store.backup"))
			want(t, "aggregates", len(found), len(expected.Aggregates))
			for name, r := range expected.Aggregates {
				want(t, name, found[name], r)
			}
		})
	}
}
