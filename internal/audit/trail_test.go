package audit

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
)

func TestAnOutsideWriteIsOnDiskBeforeItRunsAndAReadIsNot(t *testing.T) {
	log := logtest.Open(t)
	start := func() *registry.Registry {
		r, trail := registry.New(aggregate.NewSet(log), nil), New(log, filepath.Join(t.TempDir(), "audit.db"), nil, nil)
		r.Auditor = trail
		r.Add(trail.Ops()...)
		return r
	}
	call := func(r *registry.Registry, op string) []byte {
		out, failure := r.Call(t.Context(), registry.Request{Op: op, Face: registry.FaceNATS, Caller: access.Principal{Name: "root", Level: access.Admin}})
		if failure != nil {
			t.Fatal(failure)
		}
		return out
	}
	afterACrash := func(want string) {
		if got := gjson.GetBytes(call(start(), "audit.list"), "entries.#.[tool,status,code]").Raw; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	r := start()
	r.Add(registry.Define(registry.Spec{Name: "mail.send", Level: access.Operator, Outside: true}, func(_ context.Context, c *registry.Call, _ *registry.OptionalRepo) (bool, error) {
		err := c.Proceed(event.Proposal{})
		afterACrash(`[["mail.send","error","outcome-unknown"]]`)
		return true, err
	}))
	call(r, "mail.send")
	end := log.Recent()
	call(r, "tools.list")
	if afterACrash(`[["mail.send","success"]]`); log.Recent() != end {
		t.Error("a read made a commit")
	}
}
