package conversation

import (
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/session"
)

// For returns the plan for a summariser with the given window, in tokens, which may be smaller than the turn's.
func (p *Compaction) For(window int) *Compaction {
	fitted := *p
	fitted.input = min(p.input, summariserInput(window))
	fitted.summary = min(p.summary, max(fitted.input/2, leastSummary))
	return &fitted
}

func summariserInput(window int) int { return max(window*bytesPerToken*2/5, leastSummary) }

// ToolResult words a call's result or failure for a model outside any session, as a session would.
func ToolResult(ok bool, result jsontext.Value) string {
	return resultText(&session.ToolCompleted{OK: ok, Result: result}, "")
}
