package eventlog_test

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
)

func numbered(i int) eventlog.Name { return eventlog.Name{Kind: "thing", ID: strconv.Itoa(i)} }

func TestCommitsThatShareASyncEachLearnTheirOwnPlace(t *testing.T) {
	nc := logtest.Connect(t, logtest.Server(t).ClientURL())
	log, err := eventlog.Open(t.Context(), nc, eventlog.Options{})
	if err != nil {
		t.Fatal(err)
	}
	const writers, each = 100, 10
	var running sync.WaitGroup
	for i := range writers {
		running.Go(func() {
			var pos uint64
			for n := range each {
				data := fmt.Sprint(i, "/", n)
				var err error
				if pos, err = log.Append(numbered(i), pos, []byte(data)); err != nil {
					t.Error(err)
					return
				}
				if last, err := log.Last(t.Context(), numbered(i)); err != nil || last.Pos != pos || string(last.Data) != data {
					t.Errorf("%s was acknowledged at %d, and the log has %q at %d: %v", data, pos, last.Data, last.Pos, err)
				}
			}
		})
	}
	running.Wait()

	js, _ := jetstream.New(nc)
	stream, err := js.Stream(t.Context(), eventlog.LogStream)
	if err != nil || stream.CachedInfo().State.Msgs != writers*each {
		t.Fatal(err, stream.CachedInfo().State.Msgs)
	}
	for pos := range uint64(writers * each) {
		if m, err := stream.GetMsg(t.Context(), pos+1); err == nil && m.Header.Get("Nats-Batch-Id") != "" {
			return
		}
	}
	t.Fatal("no commit went in a batch")
}

func TestARivalInABatchFailsAlone(t *testing.T) {
	log := logtest.Open(t)
	const aggregates, rivals = 60, 2
	var won [aggregates]atomic.Int32
	var running sync.WaitGroup
	for i := range aggregates * rivals {
		running.Go(func() {
			switch _, err := log.Append(numbered(i/rivals), 0, []byte(strconv.Itoa(i))); {
			case err == nil:
				won[i/rivals].Add(1)
			case !errors.Is(err, eventlog.ErrConflict):
				t.Error(err)
			}
		})
	}
	running.Wait()
	for i := range aggregates {
		if stored := all(t, log, numbered(i)); won[i].Load() != 1 || len(stored) != 1 {
			t.Errorf("aggregate %d had %d winners and holds %q", i, won[i].Load(), stored)
		}
	}
}
