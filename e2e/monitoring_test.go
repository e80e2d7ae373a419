package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"orchestrator/internal/chat"
	"orchestrator/internal/modeltest"
)

// watched is a model that fails, makes up a tool or writes the notes, as it is told.
func watched(_ context.Context, r modeltest.Request) (reply modeltest.Reply) {
	switch said := r.LastUser(); {
	case strings.HasSuffix(said, "fail"):
		return modeltest.Fail(401, `{"error":{"message":"private refusal"}}`)
	case len(r.Results()) > 0:
		reply = say("A private answer.")
	case strings.HasSuffix(said, "write"):
		reply = call("notes_write", `{"document":"private notes"}`)
	default:
		reply = modeltest.Calls(call("notes_read", `{}`), call("private_tool", `{}`))
	}
	reply.Usage = chat.Usage{InputTokens: 100, OutputTokens: 7, CachedTokens: 40}
	return reply
}

// shows checks lines of /metrics, less their prefix.
func (w *world) shows(lines ...string) string {
	w.t.Helper()
	_, page := w.scrape("/metrics")
	for _, line := range lines {
		if !strings.Contains(page, "\norchestrator_"+line+"\n") {
			w.t.Errorf("/metrics has no line %s", line)
		}
	}
	return page
}

func TestMetricsFollowTheWork(t *testing.T) {
	w := start(t, watched, holdNotes)
	page := w.shows(`turns_total{outcome="completed"} 0`, `turns_total{outcome="failed",kind="credentials"} 0`, `sessions{status="suspended"} 0`,
		`tokens_total{model="stand-in",task="turn",type="input"} 0`, `approvals_pending 0`, `queue_depth 0`, `commit_failures_total 0`)
	contains(t, page, "# TYPE orchestrator_commit_duration_seconds histogram\n", "\ngo_goroutines ")

	w.post("private question")
	w.post("fail")
	w.ok("sessions.post", in{"session": "held", "repo": repo, "text": "write", "waitSeconds": 60})
	w.fails(404, "no operation", "private.operation", in{})
	page = w.shows(`turns_total{outcome="completed"} 1`, `turns_total{outcome="failed",kind="credentials"} 1`, `turn_suspensions_total{cause="approval"} 1`,
		`turn_duration_seconds_count 3`, `model_call_duration_seconds_count{model="stand-in",task="turn"} 4`,
		`model_calls_total{model="stand-in",task="turn",outcome="credentials"} 1`,
		`tokens_total{model="stand-in",task="turn",type="input"} 300`, `tokens_total{model="stand-in",task="turn",type="output"} 21`,
		`cached_tokens_total{model="stand-in",task="turn"} 120`,
		`operations_total{operation="unknown",caller="agent",outcome="not-found"} 1`, `operation_duration_seconds_count{operation="notes.read",caller="agent"} 1`,
		`operations_total{operation="sessions.post",caller="client",outcome="ok"} 3`,
		`approvals_pending 1`, `sessions{status="idle"} 1`, `sessions{status="suspended"} 1`, `sessions{status="running"} 0`)
	if strings.Contains(page, "private") || strings.Contains(page, "commit_duration_seconds_count 0") {
		t.Errorf("a label is a caller's text, or no commit was timed:\n%s", page)
	}

	w.restart()
	w.shows(`approvals_pending 1`, `sessions{status="idle"} 1`, `sessions{status="suspended"} 1`, `turns_total{outcome="completed"} 0`)
	w.ok("sessions.cancel", in{"session": "held", "waitSeconds": 60})
	w.ok("sessions.archive", in{"session": "held"})
	w.shows(`approvals_pending 0`, `turns_total{outcome="cancelled"} 1`, `sessions{status="archived"} 1`)
	w.ok("sessions.purge", in{"session": "held"})
	w.shows(`sessions{status="archived"} 0`, `sessions{status="idle"} 1`)

	for _, c := range []struct {
		status  int
		headers []string
	}{{401, []string{"Authorization", ""}}, {403, w.token("ci", "reporter")}, {403, w.token("one", "admin", repo)}, {200, w.token("all", "viewer")}} {
		status, _ := w.scrape("/metrics", c.headers...)
		want(t, "status", status, c.status)
	}
}

// otlpCollector decodes with OpenTelemetry's own types.
type otlpCollector struct {
	t     *testing.T
	mu    sync.Mutex
	spans []*tracepb.Span
}

func (c *otlpCollector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	want(c.t, "request", []string{r.Method, r.URL.Path, r.Header.Get("Content-Type"), r.Header.Get("Api-Key")}, "[POST /otlp/v1/traces application/x-protobuf a b=+]")
	body, _ := io.ReadAll(r.Body)
	var data tracepb.TracesData // the same on the wire as ExportTraceServiceRequest
	if err := proto.Unmarshal(body, &data); err != nil {
		c.t.Error(err)
	}
	known, _ := proto.Clone(&data).(*tracepb.TracesData)
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(body, known); err != nil || !proto.Equal(known, &data) {
		c.t.Error("the request has unknown fields")
	}
	if strings.Contains(string(body), "private") || strings.Contains(string(body), apiKey) {
		c.t.Errorf("the spans have content: %q", body)
	}
	for _, resource := range data.ResourceSpans {
		want(c.t, "service", spanAttributes(resource.Resource.Attributes)["service.name"], "oncall")
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
}

func spanAttributes(list []*commonpb.KeyValue) map[string]any {
	found := map[string]any{}
	for _, a := range list {
		found[a.Key] = a.Value.GetStringValue()
		switch v := a.Value.Value.(type) {
		case *commonpb.AnyValue_IntValue:
			found[a.Key] = v.IntValue
		case *commonpb.AnyValue_DoubleValue:
			found[a.Key] = v.DoubleValue
		}
	}
	return found
}

func traced(t *testing.T, collector http.Handler, env ...string) *world {
	t.Parallel()
	server := httptest.NewServer(collector)
	t.Cleanup(server.Close)
	w := prepare(t, modeltest.New(watched), "temperature = 0.5\n"+holdNotes)
	w.Env = append(append(w.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+server.URL+"/otlp/"), env...)
	w.restart()
	return w
}

func (w *world) terminate() {
	w.t.Helper()
	w.Signal(syscall.SIGTERM)
	want(w.t, "exit", w.Wait(), nil)
}

func TestTracesFollowTheGenAIConventions(t *testing.T) {
	c := &otlpCollector{t: t}
	w := traced(t, c, "OTEL_EXPORTER_OTLP_HEADERS=api-key=a%20b=+", "OTEL_SERVICE_NAME=oncall")
	w.post("private question")
	w.post("fail")
	held := w.ok("sessions.post", in{"session": "s", "text": "write", "waitSeconds": 60})
	w.answer(held.Get("pendingApprovals.0.id").Str, "approve")
	w.terminate() // which sends what is waiting

	c.mu.Lock()
	defer c.mu.Unlock()
	var runs []string
	for _, root := range c.spans {
		if len(root.ParentSpanId) > 0 {
			continue
		}
		var children []string
		for _, s := range c.spans {
			if slices.Equal(s.ParentSpanId, root.SpanId) && slices.Equal(s.TraceId, root.TraceId) {
				children = append(children, s.Name)
			}
		}
		slices.Sort(children)
		runs = append(runs, fmt.Sprintf("%s %s %s", root.Name, spanAttributes(root.Attributes)["orchestrator.turn.outcome"], children))
	}
	want(t, "traces", strings.Join(runs, "\n"), `invoke_agent orchestrator completed [chat stand-in chat stand-in execute_tool notes.read execute_tool unknown]
invoke_agent orchestrator failed [chat stand-in]
invoke_agent orchestrator suspended [chat stand-in]
invoke_agent orchestrator completed [chat stand-in execute_tool notes.write]`)

	var failures []any
	for _, s := range c.spans {
		a := spanAttributes(s.Attributes)
		operation, subject, _ := strings.Cut(s.Name, " ")
		want(t, s.Name, []any{len(s.TraceId), len(s.SpanId), s.StartTimeUnixNano > 0 && s.StartTimeUnixNano <= s.EndTimeUnixNano, a["gen_ai.operation.name"], a["gen_ai.conversation.id"]},
			[]any{16, 8, true, operation, "s"})
		switch {
		case s.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR:
			failures = append(failures, a["error.type"])
		case operation == "chat":
			want(t, s.Name, []any{s.Kind, a["gen_ai.provider.name"], a["gen_ai.request.model"], a["gen_ai.request.temperature"], a["gen_ai.usage.input_tokens"], a["gen_ai.usage.output_tokens"]},
				"[SPAN_KIND_CLIENT openai stand-in 0.5 100 7]")
		case operation == "execute_tool":
			want(t, s.Name, []any{s.Kind, a["gen_ai.tool.name"], a["gen_ai.tool.call.id"] != nil}, []any{tracepb.Span_SPAN_KIND_INTERNAL, subject, true})
		}
	}
	want(t, "failures", failures, "[not-found credentials credentials]")
}

func TestACollectorThatNeverAnswersHoldsNothingUp(t *testing.T) {
	asked := make(chan struct{}, 100)
	w := traced(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		asked <- struct{}{}
		<-r.Context().Done()
	}), "OTEL_BSP_SCHEDULE_DELAY=1", "OTEL_BSP_MAX_QUEUE_SIZE=2", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1", "OTEL_BSP_EXPORT_TIMEOUT=3600000")
	w.post("one")
	<-asked
	for range 3 {
		want(t, "answer", w.post("more").Get("text"), "A private answer.")
	}
	w.terminate()
}
