package turn_test

import (
	"context"
	"sync/atomic"
	"testing"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
	"orchestrator/internal/session"
	"orchestrator/internal/turn"
)

// A client's repeat reaches two daemons at once. The one that loses had already decided to start the call.
func TestAnAnswerThatLosesToItsOwnRepeatRunsTheCallOnce(t *testing.T) {
	var runs atomic.Int64
	held := registry.Define(registry.Spec{Name: "test.held", Level: access.Operator, Tool: true, Outside: true},
		func(_ context.Context, c *registry.Call, _ *struct{ registry.Repo }) (int64, error) {
			if err := c.Proceed(event.Proposal{}); err != nil {
				return 0, err
			}
			return runs.Add(1), nil
		})
	client := func(context.Context, chat.Message) chat.Reply {
		if runs.Load() == 0 {
			return calls("test.held {}")
		}
		return chat.Reply{Text: "Done."}
	}
	log := logtest.Open(t)
	owner := start(t, log, 0, client, held)
	owner.post("s", "go")
	id := owner.settled("s").PendingApprovals[0].ID
	other := start(t, log, 0, client, held)
	other.Stop(t.Context()) // it takes requests, and runs no turns

	for _, daemon := range []rig{other, owner} {
		_, err := turn.Run(t.Context(), daemon.Engine, turn.Command[bool]{
			Session: "s", Intent: aggregate.Intent{Actor: event.Actor{Kind: event.Human, ID: "oncall"}, Key: "the same"},
			Decide: func(tx *turn.Tx) (event.Plan, error) {
				call, err := tx.State.Answerable(id, tx.Now)
				return call.Decide(session.ApprovalAnswered{ID: id, Decision: session.Approve}), err
			},
			Result: func(*turn.State) bool { return true }})
		if err != nil {
			t.Fatal(err)
		}
	}
	if text := owner.settled("s").Text; text != "Done." || runs.Load() != 1 {
		t.Errorf("the call ran %d times, and the turn ended with %q", runs.Load(), text)
	}
}
