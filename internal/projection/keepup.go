package projection

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

const (
	// lookEvery is long enough to stay out of the way of a start, and of the gaps within a burst.
	lookEvery = 15 * time.Second
	// mostLag is how many commits a reader may be left to catch up on: some tens of milliseconds.
	mostLag = 2048
	// quietCommits is the most in one look that still leaves the machine with time to spare.
	quietCommits = 1024
	// A backlog of longLag commits takes seconds of a core, and waits for a lull of longLull looks.
	longLag, longLull = 100_000, 20
)

// KeepUp catches up while the log is quiet, until ctx ends, so that no reader has far to go.
func (p *Projection) KeepUp(ctx context.Context) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	var reached uint64
	lull := 0
	for before := p.log.Recent(); ; before = p.log.Recent() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		end := p.log.Recent()
		if lull++; end > before+quietCommits {
			lull = 0
		}
		if lull == 0 || end < reached+mostLag {
			continue
		}
		err := p.use(ctx, func(at uint64) bool {
			return p.log.Recent() <= end+quietCommits && (end < at+longLag || lull >= longLull)
		}, func(Tx) error { return nil })
		if errors.Is(err, errBusy) || ctx.Err() != nil {
			continue
		}
		if reached = end; err != nil {
			slog.Warn("a cache was not brought up to date, so its next reader will try", "file", p.path, "error", err)
		}
	}
}
