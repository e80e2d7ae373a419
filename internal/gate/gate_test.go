package gate

import (
	"context"
	"testing"

	"pgregory.net/rapid"

	"orchestrator/internal/fault"
)

func TestGateAdmitsExactlyWhatFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const calls, bytes = 4, 8 << 10
		g, size := New(calls, bytes), rapid.IntRange(0, 6<<10)
		var inside []int
		used := func() (n int) {
			for _, s := range inside {
				n += weight(s)
			}
			return n
		}
		agree := func(err error, fits bool) bool {
			if fits != (err == nil) || !fits && !fault.HasCode(err, fault.CodeOverloaded) {
				t.Fatalf("fits %v with %v inside, got %v", fits, inside, err)
			}
			return fits
		}
		for range 30 {
			switch s, step := size.Draw(t, "size"), rapid.IntRange(0, 2).Draw(t, "step"); {
			case step == 0 || len(inside) == 0:
				if agree(g.Enter(s), len(inside) < calls && used()+weight(s) <= bytes) {
					inside = append(inside, s)
				}
			case step == 1:
				if agree(g.Grow(inside[0], inside[0]+s), used()-weight(inside[0])+weight(inside[0]+s) <= bytes) {
					inside[0] += s
				}
			default:
				g.Leave(inside[0])
				inside = inside[1:]
			}
		}
		g.Close()
		g.Close()
		if err := g.Enter(0); !fault.HasCode(err, fault.CodeUnavailable) {
			t.Fatalf("a closed gate gave %v", err)
		}
		over, cancel := context.WithCancel(t.Context())
		cancel()
		for _, s := range inside {
			if g.Wait(over) == nil {
				t.Fatal("Wait returned with a call inside")
			}
			g.Leave(s)
		}
		if err := g.Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
}
