package daemon

import (
	"context"
	"log/slog"

	"orchestrator/internal/httpface"
	"orchestrator/internal/telemetry"
)

// wireTelemetry serves /metrics, and exports traces if the environment asks. Its job outlasts the turns, and so sends their last spans.
func (a *app) wireTelemetry(ctx context.Context, o Options) error {
	if o.describing {
		return nil
	}
	// These variables are often set for a whole host, so ones that do not suit must not keep the daemon down.
	traces, err := telemetry.OpenTraces(ctx, o.Getenv)
	if err != nil {
		slog.Warn("no traces will be sent; check the OTEL_ variables", "error", err)
	}
	monitor := telemetry.Attach(telemetry.Parts{Log: a.set.Log, Engine: a.engine, Registry: a.registry, Models: a.model, Traces: traces, Node: a.node})
	a.jobs = append(a.jobs, monitor.Run)
	a.mounts = append(a.mounts, func(f *httpface.Face) { f.Handle("GET /metrics", monitor.Serve) })
	return nil
}
