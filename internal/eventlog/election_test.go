package eventlog_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/logtest"
)

func TestSyncTrustsNoServerWithoutALease(t *testing.T) {
	lapsed := errors.New("no lease")
	log, err := eventlog.Open(t.Context(), logtest.Connect(t, logtest.URLs(logtest.Cluster(t)...)),
		eventlog.Options{Daemon: "a", Replicas: 3, Fence: func(context.Context) error { return lapsed }})
	if err != nil {
		t.Fatal(err)
	}
	if err := log.Tail(0).Sync(t.Context()); !errors.Is(err, lapsed) || !fault.HasCode(err, fault.CodeUnavailable) {
		t.Fatalf("Sync gave %v", err)
	}
}

func TestStartOutlastsAnElection(t *testing.T) {
	server := logtest.Server(t)
	direct := logtest.Connect(t, server.ClientURL())
	first, err := eventlog.Open(t.Context(), direct, eventlog.Options{Daemon: "a"})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := first.Append(name, 0, []byte("one")); err != nil {
		t.Fatal(err)
	}

	// The first request on each subject of the API is refused.
	var asked sync.Map
	url := logtest.Proxy(t, server.Addr().String(), func(subject string) logtest.Fate {
		if _, again := asked.LoadOrStore(subject, true); again || !strings.HasPrefix(subject, "$JS.API.") || strings.Contains(subject, ".MSG.NEXT.") {
			return logtest.Pass
		}
		return logtest.NoLeader
	})
	second, err := eventlog.Open(t.Context(), logtest.Connect(t, url), eventlog.Options{Daemon: "b"})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	err = second.Heads(t.Context(), []string{name.Kind}, func(r eventlog.Record) error {
		got = append(got, string(r.Data))
		return nil
	})
	if err != nil || len(got) != 1 {
		t.Fatalf("the index has %q: %v", got, err)
	}
}
