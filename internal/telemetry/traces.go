package telemetry

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"orchestrator/internal/fault"
	"orchestrator/internal/model"
)

const (
	service = "orchestrator"
	// conventions is the version of the semantic conventions that the spans follow.
	conventions = "https://opentelemetry.io/schemas/1.41.0"
	// lastFlush is how long a shutdown waits for the collector.
	lastFlush = time.Second

	operationName = attribute.Key("gen_ai.operation.name")
	providerName  = attribute.Key("gen_ai.provider.name")
	conversation  = attribute.Key("gen_ai.conversation.id")
	// provider names the API, which is all that is known of who is behind an endpoint.
	provider = "openai"
)

// Traces makes spans, and sends them off in the background.
type Traces struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
	abandon  context.CancelFunc
}

// OpenTraces reads OpenTelemetry's standard variables. It returns nil if they do not ask for traces.
func OpenTraces(ctx context.Context, getenv func(string) string) (*Traces, error) {
	if strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") || strings.EqualFold(getenv("OTEL_TRACES_EXPORTER"), "none") {
		return nil, nil
	}
	to, err := collectorOf(getenv)
	if to == nil {
		return nil, err
	}
	who, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service)), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	t := new(Traces)
	to.wanted, t.abandon = context.WithCancel(context.WithoutCancel(ctx))
	t.provider = sdk.NewTracerProvider(sdk.WithBatcher(to), sdk.WithResource(who))
	t.tracer = t.provider.Tracer(service)
	return t, nil
}

func (t *Traces) close() {
	ctx, cancel := context.WithTimeout(context.Background(), lastFlush)
	defer cancel()
	_ = t.provider.Shutdown(ctx) // what is not sent by then is lost
	t.abandon()
}

func (t *Traces) startTurn(at time.Time, session, repo, turn, cause string) trace.Span {
	_, span := t.tracer.Start(context.Background(), "invoke_agent "+service, trace.WithTimestamp(at), trace.WithAttributes(
		operationName.String("invoke_agent"), providerName.String(provider), attribute.String("gen_ai.agent.name", service), conversation.String(session),
		attribute.String("orchestrator.repo", repo), attribute.String("orchestrator.turn.id", turn), attribute.String("orchestrator.turn.cause", cause)))
	return span
}

func endTurn(span trace.Span, outcome, kind string) {
	span.SetAttributes(attribute.String("orchestrator.turn.outcome", outcome))
	end(span, kind)
}

// chat records a call that has just ended.
func (t *Traces) chat(ctx context.Context, c model.Call) {
	attrs := inSession(ctx, operationName.String("chat"), providerName.String(provider),
		attribute.String("gen_ai.request.model", c.Model.Name), attribute.String("orchestrator.task", c.Task))
	if u, err := url.Parse(c.Model.Endpoint); err == nil && u.Host != "" {
		port, _ := strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
		attrs = append(attrs, attribute.String("server.address", u.Hostname()), attribute.Int("server.port", port))
	}
	if c.Model.Temperature != nil {
		attrs = append(attrs, attribute.Float64("gen_ai.request.temperature", *c.Model.Temperature))
	}
	if c.Model.MaxOutputTokens > 0 {
		attrs = append(attrs, attribute.Int("gen_ai.request.max_tokens", c.Model.MaxOutputTokens))
	}
	if c.Failure == "" {
		attrs = append(attrs, attribute.Int64("gen_ai.usage.input_tokens", c.Usage.InputTokens), attribute.Int64("gen_ai.usage.output_tokens", c.Usage.OutputTokens),
			attribute.Int64("gen_ai.usage.cache_read.input_tokens", c.Usage.CachedTokens))
	}
	_, span := t.tracer.Start(ctx, strings.TrimSpace("chat "+c.Model.Name), trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(c.Start), trace.WithAttributes(attrs...))
	end(span, c.Failure)
}

func (t *Traces) startTool(ctx context.Context, name, key string) (context.Context, trace.Span) {
	attrs := inSession(ctx, operationName.String("execute_tool"), attribute.String("gen_ai.tool.name", name), attribute.String("gen_ai.tool.type", "function"))
	if key != "" {
		attrs = append(attrs, attribute.String("gen_ai.tool.call.id", key))
	}
	return t.tracer.Start(ctx, "execute_tool "+name, trace.WithAttributes(attrs...))
}

func endTool(span trace.Span, failure *fault.Error) {
	if failure == nil {
		span.End()
		return
	}
	end(span, cmp.Or(failure.Code, string(failure.Kind)))
}

func inSession(ctx context.Context, attrs ...attribute.KeyValue) []attribute.KeyValue {
	if id, ok := ctx.Value(sessionKey{}).(string); ok {
		return append(attrs, conversation.String(id))
	}
	return attrs
}

// end gives a failure's class and not its message, which may quote the conversation.
func end(span trace.Span, errorType string) {
	if errorType != "" {
		span.SetAttributes(attribute.String("error.type", errorType))
		span.SetStatus(codes.Error, "")
	}
	span.End()
}
