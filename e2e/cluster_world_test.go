package e2e

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"orchestrator/internal/cluster"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
	"orchestrator/internal/modeltest"
)

// fleet is several daemons on one store, with one model.
type fleet struct {
	t       *testing.T
	daemons []*world
	model   *modeltest.Server
	store   []*server.Server
}

// prepareFleet returns daemons that have not started, on one server or on a cluster of them.
func prepareFleet(t *testing.T, n int, store []*server.Server, s script, config string) *fleet {
	t.Helper()
	f := &fleet{t: t, model: modeltest.New(s), store: store}
	for range n {
		w := prepare(t, f.model, config)
		if w.Args = []string{"--nats-url", logtest.URLs(store...)}; len(store) > 1 {
			w.Args = append(w.Args, "--replicas", "3")
		}
		f.daemons = append(f.daemons, w)
	}
	return f
}

// startFleet starts daemons on one server, which is quicker than a cluster and alike to them.
func startFleet(t *testing.T, n int, s script, config string) *fleet {
	t.Helper()
	t.Parallel()
	f := prepareFleet(t, n, []*server.Server{logtest.Server(t)}, s, config)
	f.start()
	return f
}

// start starts all the daemons at once, and waits until they have shared the work.
func (f *fleet) start() {
	f.t.Helper()
	var starting sync.WaitGroup
	errs := make([]error, len(f.daemons))
	for i, w := range f.daemons {
		starting.Go(func() { errs[i] = w.Start() })
	}
	starting.Wait()
	for _, err := range errs {
		if err != nil {
			f.t.Fatal(err)
		}
	}
	f.shared(len(f.daemons))
}

// shared returns the roster once n daemons have even shares, and one leads.
func (f *fleet) shared(n int) cluster.Roster {
	f.t.Helper()
	js, _ := jetstream.New(logtest.Connect(f.t, logtest.URLs(f.store...)))
	kv, err := js.KeyValue(f.t.Context(), cluster.Bucket)
	if err != nil {
		f.t.Fatal(err)
	}
	watcher, err := kv.Watch(f.t.Context(), "roster", jetstream.UpdatesOnly())
	if err != nil {
		f.t.Fatal(err)
	}
	defer watcher.Stop() //nolint:errcheck // the connection ends with the test
	var roster cluster.Roster
	for range 600 { // each daemon writes it three times a second
		if roster = nil; json.Unmarshal((<-watcher.Updates()).Value(), &roster) != nil {
			break
		}
		held, even := 0, true
		for _, m := range roster {
			held, even = held+m.Partitions.Len(), even && m.Partitions.Len() >= eventlog.Partitions/n
		}
		if len(roster) == n && even && held == eventlog.Partitions && roster.Lead() != "" {
			return roster
		}
	}
	f.t.Fatalf("%d daemons did not share the work: %+v", n, roster)
	return nil
}

// find returns the daemon whose entry in the roster matches, and the rest.
func (f *fleet) find(roster cluster.Roster, match func(cluster.Member) bool) (found *world, others []*world) {
	f.t.Helper()
	for _, m := range roster {
		if match(m) {
			i := slices.IndexFunc(f.daemons, func(w *world) bool { return strings.EqualFold(w.URL, m.URL) })
			return f.daemons[i], slices.Delete(slices.Clone(f.daemons), i, i+1)
		}
	}
	f.t.Fatalf("no such daemon in %+v", roster)
	return nil, nil
}

// owner returns the daemon that runs a session's turns, while all are up.
func (f *fleet) owner(session string) (owner *world, others []*world) {
	f.t.Helper()
	return f.find(f.shared(len(f.daemons)), func(m cluster.Member) bool { return m.Partitions.Has(session) })
}

// lead returns the daemon that leads, while all are up.
func (f *fleet) lead() (lead *world, others []*world) {
	f.t.Helper()
	return f.find(f.shared(len(f.daemons)), func(m cluster.Member) bool { return m.Leads })
}
