package aggregate_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/logtest"
)

type added struct {
	Text string `json:"text"`
}

func (*added) EventType() string { return "added" }

type list struct {
	items []string
	bytes int
}

func (l *list) Apply(e event.Event) {
	text := e.Payload.(*added).Text
	l.items, l.bytes = append(l.items, text), l.bytes+len(text)
}
func (l *list) Summary() int { return len(l.items) }
func (l *list) Size() int    { return l.bytes }

type store = aggregate.Store[*list, int]

var person = event.Actor{Kind: event.Human, ID: "oncall"}

func start(t *testing.T, log *eventlog.Log) (*aggregate.Set, *store) {
	set := aggregate.NewSet(log)
	s := aggregate.New[*list, int](set, aggregate.Kind[*list]{Name: "list", Indexed: true, CacheBytes: 64 << 10,
		Catalog: event.Closed(event.Define[added]("", event.Human)), New: func(string) *list { return new(list) }})
	if err := set.Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	return set, s
}

func add(t *testing.T, s *store, id, key string, texts ...string) (int, error) {
	return aggregate.Write(t.Context(), s, id, aggregate.Intent{Actor: person, Key: key}, func(tx *aggregate.Tx[*list]) (int, error) {
		for _, text := range texts {
			tx.Emit(person, &added{text})
		}
		return len(tx.State.items), nil
	})
}

func mustAdd(t *testing.T, s *store, id, key string, texts ...string) int {
	t.Helper()
	n, err := add(t, s, id, key, texts...)
	if err != nil {
		t.Error(err)
	}
	return n
}

func items(t *testing.T, s *store, id string) string {
	t.Helper()
	got, err := aggregate.View(t.Context(), s, id, func(l *list) (string, error) { return strings.Join(l.items, " "), nil })
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestAKeyWritesOnceAcrossRestartsAndWriters(t *testing.T) {
	log := logtest.Open(t)
	_, first := start(t, log)
	_, rival := start(t, log)
	mustAdd(t, first, "a", "k", "x")
	mustAdd(t, first, "a", "", "y")
	_, restarted := start(t, log)
	for _, s := range []*store{first, rival, restarted} {
		if n := mustAdd(t, s, "a", "k", "again"); n != 1 || items(t, s, "a") != "x y" {
			t.Errorf("result %d, items %q", n, items(t, s, "a"))
		}
	}
}

func TestRivalWritersLoseNothing(t *testing.T) {
	log := logtest.Open(t)
	var writers sync.WaitGroup
	for range 2 {
		_, s := start(t, log)
		writers.Go(func() {
			for range 15 {
				mustAdd(t, s, "a", "", "x")
			}
		})
	}
	writers.Wait()
	if _, s := start(t, log); strings.Count(items(t, s, "a"), "x") != 30 {
		t.Fatal(items(t, s, "a"))
	}
}

func TestAFailedDecisionLeavesNoTrace(t *testing.T) {
	_, s := start(t, logtest.Open(t))
	mustAdd(t, s, "a", "", "kept")
	for name, end := range map[string]func(*aggregate.Tx[*list]) error{
		"error":       func(*aggregate.Tx[*list]) error { return errors.New("no") },
		"wrong actor": func(tx *aggregate.Tx[*list]) error { tx.Emit(event.Daemon, &added{"lost"}); return nil },
		"panic":       func(*aggregate.Tx[*list]) error { panic("no") },
	} {
		func() {
			defer func() { _ = recover() }()
			if s.Update(t.Context(), "a", func(tx *aggregate.Tx[*list]) error { tx.Emit(person, &added{"lost"}); return end(tx) }) == nil {
				t.Errorf("%s: no error", name)
			}
		}()
		if got := items(t, s, "a"); got != "kept" {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestAGapHaltsOneAggregate(t *testing.T) {
	log := logtest.Open(t)
	_, s := start(t, log)
	mustAdd(t, s, "a", "", "x")
	mustAdd(t, s, "b", "", "y")
	head, _ := s.Head("a")
	_, err := log.Append(s.Name("a"), head.Pos, []byte(`{"nonce":"n"}`+"\n"+`{"seq":3,"type":"added","payload":{"text":"z"}}`))
	if err != nil {
		t.Fatal(err)
	}
	_, s = start(t, log)
	if _, err := add(t, s, "a", "", "more"); !fault.HasCode(err, fault.CodeDamaged) || !strings.Contains(err.Error(), "event 3 follows event 1") {
		t.Fatal(err)
	}
	if mustAdd(t, s, "b", "", "more") != 2 {
		t.Fatal("the other aggregate stopped too")
	}
}

func TestACommitLargerThanAMessageIsStored(t *testing.T) {
	log, big := logtest.Open(t), strings.Repeat("é\n", 1<<20)
	_, s := start(t, log)
	mustAdd(t, s, "a", "", big, "end")
	if _, s = start(t, log); items(t, s, "a") != big+" end" {
		t.Fatal("it did not read back")
	}
}

func TestEventsAndPastStatesByAnyCursor(t *testing.T) {
	_, s := start(t, logtest.Open(t))
	mustAdd(t, s, "a", "", "1", "2", "3")
	mustAdd(t, s, "a", "no events")
	mustAdd(t, s, "a", "", "4")
	mustAdd(t, s, "a", "", "5", "6")
	for after := range 8 {
		for limit := 1; limit < 8; limit++ {
			lines, err := s.Events(t.Context(), "a", int64(after), limit, 0)
			if err != nil || len(lines) != max(0, min(limit, 6-after)) {
				t.Fatalf("after %d, limit %d: %d events, %v", after, limit, len(lines), err)
			}
			for i, line := range lines {
				if gjson.GetBytes(line, "payload.text").Str != fmt.Sprint(after+i+1) {
					t.Fatalf("after %d: %s", after, line)
				}
			}
		}
		if n, err := aggregate.ViewAt(t.Context(), s, "a", int64(after), func(l *list) (int, error) { return len(l.items), nil }); err != nil || n != min(after, 6) {
			t.Fatalf("at %d: %d items, %v", after, n, err)
		}
	}
}

func TestTheCacheIsBoundedAndEmptiesWhenIdle(t *testing.T) {
	set, s := start(t, logtest.Open(t))
	for i := range 50 {
		mustAdd(t, s, fmt.Sprint("a", i), "", strings.Repeat("x", 8<<10))
	}
	if n := s.Cached(); n == 0 || n > 8 {
		t.Fatalf("%d folds of 8 KiB in a cache of 64 KiB", n)
	}
	set.Sweep(t.Context())
	set.Sweep(t.Context())
	if s.Cached() != 0 || len(items(t, s, "a0")) != 8<<10 {
		t.Fatal("idle folds were kept, or did not load again")
	}
}

func TestAnAppendThatLandsUnacknowledgedIsNoticed(t *testing.T) {
	var deaf atomic.Bool
	url := logtest.Proxy(t, logtest.Server(t).Addr().String(), func(string) logtest.Fate {
		if deaf.Load() {
			return logtest.LoseReply
		}
		return logtest.Pass
	})
	log, err := eventlog.Open(t.Context(), logtest.Connect(t, url), eventlog.Options{AckWait: 200 * time.Millisecond, Patience: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	set, s := start(t, log)
	deaf.Store(true)
	if _, err := add(t, s, "a", "", "x"); !fault.HasCode(err, fault.CodeUnavailable) {
		t.Fatal(err)
	}
	deaf.Store(false)
	set.Sweep(t.Context())
	if head, _ := s.Head("a"); head.Summary != 1 {
		t.Fatalf("the index has %+v", head)
	}
}
