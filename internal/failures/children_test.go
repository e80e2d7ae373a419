package failures

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/event"
	"orchestrator/internal/session"
	"orchestrator/internal/tickets"
	"orchestrator/internal/turn"
)

func TestOnlyChildrenIdleForAWeekExpire(t *testing.T) {
	now, c := time.UnixMilli(1e12), newChildren()
	old := now.Add(-idleFor).UnixMilli()
	for id, m := range map[string]session.Summary{
		"old":       {Parent: "p", Status: session.Idle, Updated: old},
		"young":     {Parent: "p", Status: session.Idle, Updated: old + 5},
		"suspended": {Parent: "p", Status: session.Suspended, Updated: old},
		"retrying":  {Parent: "p", Status: session.Idle, Updated: old, Due: 1},
		"archived":  {Parent: "p", Status: session.StatusArchived, Updated: old},
		"p":         {Status: session.Idle, Updated: old},
	} {
		c.observe(turn.Commit{ID: id, Summary: m})
	}
	expired, next := c.due(now)
	if got := fmt.Sprint(expired, c.takeArchived(), next.Sub(now)); got != "[old] [archived] 5ms" {
		t.Errorf("got %s", got)
	}
}

func TestALedgerStaysBoundedAndSurvivesItsCheckpoint(t *testing.T) {
	l := newLedger("")
	for i := range int64(keptCauses + 10) {
		key := fmt.Sprint("k", i)
		l.Apply(event.Event{Seq: i + 1, Payload: &Recorded{Cause: key, Seen: tickets.Sighting{Build: key, Commit: key}}})
		if i == 0 {
			l.Apply(event.Event{Payload: &Assigned{Cause: key, Parent: "p", Wake: &session.WakeQueued{Position: 1}}})
		}
	}
	data, err := json.Marshal(l)
	restored := newLedger("")
	if err == nil {
		err = json.Unmarshal(data, restored, json.RejectUnknownMembers(true))
	}
	if err != nil {
		t.Fatal(err)
	}
	if n := len(restored.Causes); n != keptCauses/2+11 || len(restored.Commits.Values) != keptKeys || restored.child(restored.Queue[0]) == nil {
		t.Errorf("%d causes, %d commits and the queue %v", n, len(restored.Commits.Values), restored.Queue)
	}
}
