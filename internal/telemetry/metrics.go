package telemetry

import (
	"bytes"
	"net/http"
	"strings"
	"sync"

	"github.com/VictoriaMetrics/metrics"

	"orchestrator/internal/access"
	"orchestrator/internal/cluster"
	"orchestrator/internal/fault"
	"orchestrator/internal/modelerr"
	"orchestrator/internal/session"
)

const prefix = "orchestrator_"

// Upper bounds, in seconds.
var (
	slow  = []float64{.01, .05, .25, .5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640}
	quick = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 5, 30, 120}
)

// meters are the metrics. Every label's values come from the program or its config.
type meters struct {
	set *metrics.Set

	turns, suspensions, modelCalls, tokens, cachedTokens, calls *family[*metrics.Counter]
	turnTime, modelTime, callTime, commitTime                   *family[*metrics.PrometheusHistogram]

	cost           *family[*metrics.FloatCounter]
	sessions       *family[*metrics.Gauge]
	approvals      *metrics.Gauge
	commitFailures *metrics.Counter
}

func newMeters(load func() (working, queued int)) *meters {
	metrics.ExposeMetadata(true)
	set := metrics.NewSet()
	histogram := func(bounds []float64) func(string) *metrics.PrometheusHistogram {
		return func(name string) *metrics.PrometheusHistogram { return set.NewPrometheusHistogramExt(name, bounds) }
	}
	m := &meters{
		set:            set,
		turns:          newFamily(set.NewCounter, "turns_total", "outcome", "kind"),
		suspensions:    newFamily(set.NewCounter, "turn_suspensions_total", "cause"),
		turnTime:       newFamily(histogram(slow), "turn_duration_seconds"),
		modelCalls:     newFamily(set.NewCounter, "model_calls_total", "model", "task", "outcome"),
		modelTime:      newFamily(histogram(slow), "model_call_duration_seconds", "model", "task"),
		tokens:         newFamily(set.NewCounter, "tokens_total", "model", "task", "type"),
		cachedTokens:   newFamily(set.NewCounter, "cached_tokens_total", "model", "task"),
		cost:           newFamily(set.NewFloatCounter, "cost_total", "model", "task"),
		calls:          newFamily(set.NewCounter, "operations_total", "operation", "caller", "outcome"),
		callTime:       newFamily(histogram(quick), "operation_duration_seconds", "operation", "caller"),
		commitTime:     newFamily(histogram(quick), "commit_duration_seconds"),
		commitFailures: set.NewCounter(prefix + "commit_failures_total"),
		sessions:       newFamily(func(name string) *metrics.Gauge { return set.NewGauge(name, nil) }, "sessions", "status"),
		approvals:      set.NewGauge(prefix+"approvals_pending", nil),
	}
	set.NewGauge(prefix+"turns_running", func() float64 { working, _ := load(); return float64(working) })
	set.NewGauge(prefix+"queue_depth", func() float64 { _, queued := load(); return float64(queued) })

	// A series that first appears at 1 shows no increase, so an alert would miss the first failure.
	m.turns.of(labels{completed})
	m.turns.of(labels{cancelled})
	for _, kind := range []modelerr.Kind{modelerr.ProviderUnavailable, modelerr.Exhausted, modelerr.Credentials, modelerr.Configuration, modelerr.Internal} {
		m.turns.of(labels{failed, string(kind)})
	}
	for _, cause := range []session.Cause{session.Approval, session.Budget} {
		m.suspensions.of(labels{string(cause)})
	}
	for _, status := range []session.Status{session.Idle, session.Running, session.Suspended, session.StatusArchived} {
		m.sessions.of(labels{string(status)})
	}
	m.turnTime.of(labels{})
	m.commitTime.of(labels{})
	return m
}

// member adds the daemon's place in its cluster. Without a lease it holds nothing, whatever the last roster said.
func (m *meters) member(node *cluster.Node) {
	gauge := func(name string, of func(cluster.Member) int) {
		m.set.NewGauge(prefix+name, func() float64 {
			if !node.Leased() {
				return 0
			}
			return float64(of(node.Roster()[node.Name()]))
		})
	}
	gauge("cluster_lease_valid", func(cluster.Member) int { return 1 })
	gauge("cluster_partitions_held", func(me cluster.Member) int { return me.Partitions.Len() })
	gauge("cluster_lead", func(me cluster.Member) int {
		if me.Leads {
			return 1
		}
		return 0
	})
}

// Serve answers a scrape. The numbers are not kept by repository, so the caller must see them all.
func (m *meters) Serve(w http.ResponseWriter, _ *http.Request, caller access.Principal) error {
	if err := caller.Require(access.Viewer, "/metrics"); err != nil {
		return err
	}
	if len(caller.Repos) > 0 {
		return fault.Forbidden("the metrics cover every repository, and %s does not; use a viewer token without repos", caller.Name)
	}
	var page bytes.Buffer
	m.set.WritePrometheus(&page)
	metrics.WriteProcessMetrics(&page)
	metrics.WriteFDMetrics(&page)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = page.WriteTo(w) // the scraper has gone
	return nil
}

// labels are the values of a family's labels, in order. An empty one is left out.
type labels [3]string

// family finds a metric's series without spelling out its name each time.
type family[S any] struct {
	name   string
	keys   []string
	create func(name string) S

	mu     sync.Mutex
	series map[labels]S
}

func newFamily[S any](create func(string) S, name string, keys ...string) *family[S] {
	return &family[S]{name: prefix + name, keys: keys, create: create, series: map[labels]S{}}
}

var escape = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (f *family[S]) of(values labels) S {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s, ok := f.series[values]; ok {
		return s
	}
	var pairs []string
	for i, key := range f.keys {
		if values[i] != "" {
			pairs = append(pairs, key+`="`+escape.Replace(values[i])+`"`)
		}
	}
	name := f.name
	if pairs != nil {
		name += "{" + strings.Join(pairs, ",") + "}"
	}
	f.series[values] = f.create(name)
	return f.series[values]
}
