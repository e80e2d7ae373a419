package eventlog_test

import (
	"strconv"
	"testing"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
)

func TestHeadsLargerThanOnePullAllArrive(t *testing.T) {
	const aggregates = 100
	log, data := logtest.Open(t), make([]byte, 760<<10)
	for i := range aggregates {
		if _, err := log.Append(eventlog.Name{Kind: "thing", ID: strconv.Itoa(i)}, 0, data); err != nil {
			t.Fatal(err)
		}
	}
	seen := map[string]bool{}
	err := log.Heads(t.Context(), []string{"thing"}, func(r eventlog.Record) error { seen[r.Name.ID] = true; return nil })
	if err != nil || len(seen) != aggregates {
		t.Fatalf("%d heads: %v", len(seen), err)
	}
}
