package telemetry

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/model"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

func detached() *Monitor {
	return &Monitor{meters: newMeters(func() (int, int) { return 3, 5 }), runs: map[string]run{}}
}

func TestAScrapeHasTheLoadAndAnyModelName(t *testing.T) {
	m, page := detached(), httptest.NewRecorder()
	m.asked(t.Context(), model.Call{Task: chat.TaskLookup, Model: chat.Model{Name: `C:\a "b",{c}\`}, Start: time.Now(), Usage: chat.Usage{Cost: new(0.25)}})
	if err := m.Serve(page, nil, access.Principal{Level: access.Viewer}); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{"turns_running 3", "queue_depth 5", `cost_total{model="C:\\a \"b\",{c}\\",task="lookup"} 0.25`} {
		if !strings.Contains(page.Body.String(), prefix+line+"\n") {
			t.Errorf("no %s in\n%s", line, page.Body)
		}
	}
}

// BenchmarkTurn is all that a turn with one tool call and six commits pays with tracing off.
func BenchmarkTurn(b *testing.B) {
	m, op := detached(), &registry.Op{Spec: registry.Spec{Name: "notes.write"}}
	c := turn.Commit{ID: "s", Events: []event.Event{{Payload: &session.TurnStarted{}}, {Payload: &session.TurnCompleted{}}}}
	for b.Loop() {
		m.observe(c)
		for range 2 {
			m.asked(b.Context(), model.Call{Task: chat.TaskTurn})
			_, end := m.calling(b.Context(), op, registry.Request{})
			end(nil)
		}
		for range 6 {
			m.committed(time.Millisecond, nil)
			m.tally(session.Summary{Status: session.Running}, session.Summary{Status: session.Running})
		}
	}
}
