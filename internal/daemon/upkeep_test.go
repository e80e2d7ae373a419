package daemon

import (
	"slices"
	"testing"
)

func TestMemoryIsFreedOnlyInTheQuietAfterABurst(t *testing.T) {
	var h heapWatch
	var freedAt []int
	var total uint64
	for tick, allocated := range slices.Concat([]uint64{50 << 20, 50 << 20}, make([]uint64, 30)) {
		if total += allocated; h.worthFreeing(total, tick == 20) {
			freedAt = append(freedAt, tick)
		}
	}
	// Once the burst ends, once the store's caches have gone, and once folds were dropped.
	if !slices.Equal(freedAt, []int{2, 8, 20}) {
		t.Fatal(freedAt)
	}
}
