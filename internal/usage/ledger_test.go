package usage

import (
	"fmt"
	"iter"
	"path/filepath"
	"testing"

	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
	rt "orchestrator/internal/registry/registrytest"
)

func TestEachKindOfCallBecomesOneRow(t *testing.T) {
	log := logtest.Open(t)
	ledger := New(log, filepath.Join(t.TempDir(), "usage.db"))
	var pos uint64
	var got string
	for i, e := range [][2]string{
		{"turn.started", `{"model":{"name":"old"}}`},
		{"step.completed", `{"usage":{"inputTokens":5}}`}, // as earlier releases stored it
		{"conversation.compacted", `{"model":"m","usage":{"inputTokens":7,"cost":0}}`},
		{"conversation.compacted", `{"model":"m","usage":{},"error":"down"}`},
		{"step.completed", `{"model":"m","truncated":true,"usage":{}}`},
		{"turn.failed", `{"model":"m","error":"down","usage":{"inputTokens":12}}`},
		{"turn.failed", `{"error":"stuck","usage":{"inputTokens":12}}`},
	} {
		var err error
		pos, err = log.Append(eventlog.Name{Kind: sessionKind, ID: "s"}, pos,
			fmt.Appendf(nil, "{\"summary\":{\"repo\":\"r\"}}\n"+`{"seq":%d,"ts":"2026-01-01T00:00:00Z","type":%q,"payload":%s}`, i+1, e[0], e[1]))
		rt.Equal(t, err, nil)
		rt.Equal(t, ledger.from(t.Context(), nil, func(calls iter.Seq[Call]) {
			got = ""
			for c := range calls {
				got += fmt.Sprintln(c.Decision(), c.Task, c.Model, c.Outcome, c.InputTokens, c.unpriced())
			}
		}), nil)
	}
	rt.Equal(t, got, `s:2 turn old completed 5 true
s:3 compaction m completed 7 false
s:4 compaction m failed 0 false
s:5 turn m truncated 0 true
s:6 turn m failed 0 false
`)
}
