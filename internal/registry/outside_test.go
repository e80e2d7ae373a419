package registry_test

import (
	"context"
	"testing"

	"orchestrator/internal/access"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
)

func TestAnOutsideEffectNeverRunsTwiceBlindly(t *testing.T) {
	log, runs := logtest.Open(t), 0
	during := func() error { return nil }
	restart := func() *registry.Registry {
		r := start(t, log)
		r.Add(registry.Define(registry.Spec{Name: "test.page", Level: access.Operator, Outside: true},
			func(_ context.Context, c *registry.Call, _ *struct{}) (int, error) {
				if err := c.Proceed(event.Proposal{}); err != nil {
					return 0, err
				}
				runs++
				return runs, during()
			}))
		return r
	}
	keyed := func(key string) registry.Request { return registry.Request{Op: "test.page", IdempotencyKey: key} }
	r := restart()

	expect(t, r, registry.Request{Op: "test.page", DryRun: true}, `"dryRun":true`)
	expect(t, r, registry.Request{Op: "test.page", InDoubt: true}, "has not been seen to end")
	expect(t, r, keyed("done"), "1")
	expect(t, restart(), keyed("done"), "1")

	during = func() error { return fault.Refused("the pager is off") }
	expect(t, r, keyed("failed"), "the pager is off")
	expect(t, restart(), keyed("failed"), "the pager is off")

	during = func() error {
		expect(t, restart(), keyed("running"), "has not been seen to end")
		return nil
	}
	expect(t, r, keyed("running"), "3")
	if runs != 3 {
		t.Fatalf("three keys ran %d times", runs)
	}
}
