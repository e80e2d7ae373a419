package retention

import (
	"context"
	"log/slog"
	"time"

	"orchestrator/internal/builds"
)

// SweepArtifacts expires the artifacts that are older than keep: now, and then rarely until ctx ends.
func SweepArtifacts(ctx context.Context, b *builds.Service, keep time.Duration) {
	ticker := time.NewTicker(min(max(keep/4, time.Second), 6*time.Hour))
	defer ticker.Stop()
	for {
		if err := b.ExpireArtifacts(ctx, time.Now().Add(-keep)); err != nil && ctx.Err() == nil {
			slog.Warn("old artifacts are left for the next sweep", "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
