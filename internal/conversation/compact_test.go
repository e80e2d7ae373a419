package conversation_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"orchestrator/internal/chat"
	"orchestrator/internal/conversation"
	"orchestrator/internal/event"
	"orchestrator/internal/session"
)

func TestCompactionBoundsTheSummariserAndEndsUnderTheWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c conversation.Conversation
		var seq int64
		apply := func(p event.Payload) { seq++; c.Apply(event.Event{Seq: seq, Payload: p}) }
		apply(&session.MessagePosted{Text: "Find the break."})
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, 15_000), 1, 40).Draw(t, "results") {
			key := fmt.Sprint(i)
			apply(&session.StepCompleted{Through: seq, Calls: []chat.Call{{Key: key, ID: key}}})
			apply(&session.ToolCompleted{Call: key, OK: true, Result: []byte(`"` + strings.Repeat("😀", size) + `"`)})
		}
		room := conversation.Room{Window: rapid.IntRange(8000, 64_000).Draw(t, "window"), Fixed: 10_000}
		if plan := c.Compaction(room, seq, nil); plan != nil {
			if system, ask := plan.Prompt(); len(system)+len(ask.Text) > 2*room.Window {
				t.Fatalf("the summariser is sent %d bytes", len(ask.Text))
			}
			written := strings.Repeat("é", rapid.SampledFrom([]int{0, 10, 100_000}).Draw(t, "summary"))
			apply(&session.Compacted{Through: plan.Through, Summary: plan.Summary(written)})
		}
		history, _ := c.Messages()
		if (c.Bytes+room.Fixed)/4 > room.Window || c.Compaction(room, seq, nil) != nil || !strings.Contains(history[0].Text, "Find the break.") {
			t.Fatalf("%d bytes are left, starting %.200q", c.Bytes, history[0].Text)
		}
	})
}
