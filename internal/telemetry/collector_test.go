package telemetry

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func env(pairs string) func(string) string {
	return func(name string) string {
		for pair := range strings.FieldsSeq(pairs) {
			if value, ok := strings.CutPrefix(pair, strings.TrimPrefix(strings.TrimPrefix(name, "OTEL_"), "EXPORTER_OTLP_")+"="); ok {
				return value
			}
		}
		return ""
	}
}

func TestWhereSpansGo(t *testing.T) {
	for pairs, want := range map[string]string{
		"ENDPOINT=http://c.test:4318":                            "http://c.test:4318/v1/traces",
		"ENDPOINT=https://c.test/otlp/":                          "https://c.test/otlp/v1/traces",
		"ENDPOINT=http://c.test TRACES_ENDPOINT=http://t.test/x": "http://t.test/x",
	} {
		if c, err := collectorOf(env(pairs)); err != nil || c.url != want {
			t.Errorf("%s: got %v, %v", pairs, c, err)
		}
	}
}

func TestTracingStaysOff(t *testing.T) {
	for pairs, why := range map[string]string{
		"": "",
		"ENDPOINT=http://c.test SDK_DISABLED=TRUE":    "",
		"ENDPOINT=http://c.test TRACES_EXPORTER=none": "",
		"ENDPOINT=hunter2:4318":                       "http or https",
		"ENDPOINT=http://c.test PROTOCOL=grpc":        "http/protobuf",
		"ENDPOINT=http://c.test HEADERS=hunter2":      "name=value",
	} {
		traces, err := OpenTraces(t.Context(), env(pairs))
		if traces != nil || (err == nil) != (why == "") || err != nil && (!strings.Contains(err.Error(), why) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v, %v", pairs, traces, err)
		}
	}
}

func TestOnlyABusyCollectorIsAskedAgain(t *testing.T) {
	for first, want := range map[int]int32{http.StatusServiceUnavailable: 2, http.StatusBadRequest: 1, http.StatusTemporaryRedirect: 1} {
		var asked atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if asked.Add(1) == 1 {
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(first)
			}
		}))
		traces, err := OpenTraces(t.Context(), env("ENDPOINT="+server.URL))
		if err != nil {
			t.Fatal(err)
		}
		endTurn(traces.startTurn(time.Now(), "s", "r", "t", "message"), completed, "")
		if err := traces.provider.ForceFlush(t.Context()); err != nil || asked.Load() != want {
			t.Errorf("after %d: asked %d times, %v", first, asked.Load(), err)
		}
		traces.close()
		server.Close()
	}
}
