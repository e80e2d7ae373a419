package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"orchestrator/internal/aggregate"
)

const (
	upkeepEvery = 2 * time.Second
	// sweepTicks spaces the sweeps 4 s apart, so an unused fold lasts at most 8 s.
	sweepTicks = 2
	// headroom is how much garbage may pile up on even a small heap. With Go's own
	// 4 MiB, a busy daemon would spend a fifth of its time collecting.
	headroom = 24 << 20
)

// upkeep does what only speeds the daemon up or slims it down.
func upkeep(ctx context.Context, set *aggregate.Set) {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		// The collector counts these bytes, but they are never touched, and so take no memory.
		defer runtime.KeepAlive(make([]byte, headroom))
	}
	set.Warm(ctx)
	ticker := time.NewTicker(upkeepEvery)
	defer ticker.Stop()
	var heap heapWatch
	for tick := 1; ; tick++ {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		set.Copy(ctx)
		dropped := tick%sweepTicks == 0 && set.Sweep(ctx) > 0
		if heap.worthFreeing(allocated(), dropped) {
			debug.FreeOSMemory()
		}
	}
}

// heapWatch spots the quiet after a burst of work. An idle Go program does not
// collect, and would keep the burst's memory for minutes.
type heapWatch struct {
	last, freedAt uint64
	// again counts down to a second collection, for the store's block caches, which linger for 10 s.
	again int
}

func (h *heapWatch) worthFreeing(allocated uint64, dropped bool) bool {
	quiet, burst := allocated-h.last < 1<<20, allocated-h.freedAt > 8<<20
	h.last = allocated
	if h.again--; !quiet || !burst && !dropped && h.again != 0 {
		return false
	}
	if h.freedAt = allocated; burst {
		h.again = int(12 * time.Second / upkeepEvery)
	}
	return true
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
