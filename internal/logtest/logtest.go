// Package logtest gives tests a log on a real JetStream server.
package logtest

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"orchestrator/internal/eventlog"
)

// Server starts JetStream on a free loopback port, until the test ends.
func Server(t testing.TB) *server.Server {
	t.Helper()
	return serve(t, new(server.Options))
}

func serve(t testing.TB, o *server.Options) *server.Server {
	t.Helper()
	o.Host, o.Port, o.JetStream, o.StoreDir, o.NoSigs, o.NoLog = "127.0.0.1", -1, true, t.TempDir(), true, true
	s, err := server.NewServer(o)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	return s
}

// Connect returns a connection that lasts until the test ends.
func Connect(t testing.TB, url string) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	return nc
}

// Open returns an empty log. A second aggregate.Set on it stands for a restart.
func Open(t testing.TB) *eventlog.Log {
	t.Helper()
	log, err := eventlog.Open(t.Context(), Connect(t, Server(t).ClientURL()), eventlog.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return log
}
