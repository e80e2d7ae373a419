package eventlog_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"pgregory.net/rapid"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/logtest"
)

var _ = flag.Set("rapid.seed", "1") // repeatable, unless the command line gives another seed

var name = eventlog.Name{Kind: "thing", ID: "a"}

func all(t *testing.T, log *eventlog.Log, name eventlog.Name) (data []string) {
	t.Helper()
	for r, err := range log.Read(t.Context(), name, 0, 0) {
		if err != nil {
			t.Fatal(err)
		}
		data = append(data, string(r.Data))
	}
	return data
}

func TestAppendExpectsItsPlace(t *testing.T) {
	log := logtest.Open(t)
	first, err := log.Append(name, 0, []byte("one"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := log.Append(name, 0, []byte("rival")); !errors.Is(err, eventlog.ErrConflict) {
		t.Fatalf("a rival's append gave %v", err)
	}
	if _, err := log.Append(name, first, []byte("two")); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(all(t, log, name)); got != "[one two]" {
		t.Fatal(got)
	}
	for _, id := range []string{"", "a.b", "*", ">", "a b", "a\r\nPUB"} {
		if _, err := log.Append(eventlog.Name{Kind: "thing", ID: id}, 0, nil); err == nil {
			t.Errorf("the id %q was accepted", id)
		}
	}
}

func behindProxy(t *testing.T, fate func(attempt int64) logtest.Fate) *eventlog.Log {
	var attempts atomic.Int64
	url := logtest.Proxy(t, logtest.Server(t).Addr().String(), func(subject string) logtest.Fate {
		if !strings.HasPrefix(subject, "log.") {
			return logtest.Pass
		}
		return fate(attempts.Add(1))
	})
	log, err := eventlog.Open(t.Context(), logtest.Connect(t, url), eventlog.Options{AckWait: 200 * time.Millisecond, Patience: 2 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func TestALostMessageOrAcknowledgementGivesOneCommit(t *testing.T) {
	for _, lost := range []logtest.Fate{logtest.Drop, logtest.LoseReply} {
		log := behindProxy(t, func(attempt int64) logtest.Fate {
			if attempt == 1 {
				return lost
			}
			return logtest.Pass
		})
		if pos, err := log.Append(name, 0, []byte("one")); pos != 1 || err != nil {
			t.Fatalf("fate %d: position %d, %v", lost, pos, err)
		}
		if got := fmt.Sprint(all(t, log, name)); got != "[one]" {
			t.Fatal(got)
		}
	}
}

func TestAnAppendGivesUpOnASilentStore(t *testing.T) {
	log := behindProxy(t, func(int64) logtest.Fate { return logtest.Drop })
	if _, err := log.Append(name, 0, []byte("one")); fault.From(err).Status() != 503 {
		t.Fatal(err)
	}
}

func TestReadsGoOnPastOnePage(t *testing.T) {
	log, want := logtest.Open(t), 24
	var pos uint64
	for i := range want {
		var err error
		if pos, err = log.Append(name, pos, bytes.Repeat([]byte{byte('a' + i)}, 500<<10)); err != nil {
			t.Fatal(err)
		}
	}
	if got := all(t, log, name); len(got) != want || got[want-1][0] != byte('a'+want-1) {
		t.Fatalf("read %d commits", len(got))
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	nc := logtest.Connect(t, logtest.Server(t).ClientURL())
	js, _ := jetstream.New(nc)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: eventlog.LogStream, Subjects: []string{"log.>"},
		Metadata: map[string]string{"orchestrator.format": fmt.Sprint(eventlog.Format + 1)}})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := eventlog.Open(t.Context(), nc, eventlog.Options{}); err == nil || !strings.Contains(err.Error(), "newer orchestrator") {
		t.Fatal(err)
	}
}

func TestAnyRangeOfABlobReadsBack(t *testing.T) {
	log, data := logtest.Open(t), make([]byte, 700<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	blob, err := log.PutBlob(t.Context(), name, data)
	if again, err2 := log.PutBlob(t.Context(), name, data); err != nil || err2 != nil || again != blob {
		t.Fatal(err, err2)
	}
	rapid.Check(t, func(rt *rapid.T) {
		offset, limit := rapid.IntRange(0, 800<<10).Draw(rt, "offset"), rapid.IntRange(0, 800<<10).Draw(rt, "limit")
		got, err := log.ReadBlob(t.Context(), name, blob, int64(offset), int64(limit))
		if want := data[min(offset, len(data)):min(offset+limit, len(data))]; err != nil || !bytes.Equal(got, want) {
			rt.Fatalf("got %d bytes, want %d: %v", len(got), len(want), err)
		}
	})
	if _, err := log.ReadBlob(t.Context(), eventlog.Name{Kind: "thing", ID: "b"}, blob, 0, 1); !fault.HasCode(err, fault.CodeDamaged) {
		t.Fatalf("a missing blob gave %v", err)
	}
}
