package session_test

import (
	"testing"
	"time"

	"orchestrator/internal/event"
	"orchestrator/internal/session"
)

func TestAStopThatFindsTheNextDayUsedUpWaitsForAnotherMidnight(t *testing.T) {
	s, now := new(session.State), time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	apply := func(payloads ...event.Payload) {
		for _, p := range payloads {
			s.Apply(event.Event{Seq: s.Seq + 1, TS: now, Payload: p})
		}
	}
	apply(&session.Created{Repo: "r"}, &session.MessagePosted{Text: "hello"}, &session.TurnStarted{Turn: "t1"})
	for range 2 {
		w := session.World{Now: now, Limits: session.Limits{Steps: 9, TokensPerDay: 1}, Spent: session.Spend{Day: session.Day(now), Tokens: 1}}
		for events, _ := s.Next(w); events != nil; events, _ = s.Next(w) {
			apply(events...)
		}
		if m, midnight := s.Summary(), now.Add(12*time.Hour); m.Status != session.Suspended || m.Due != midnight.UnixMilli() {
			t.Fatalf("it is %s until %s; want suspended until %s", m.Status, time.UnixMilli(m.Due).UTC(), midnight)
		}
		now = now.Add(24 * time.Hour)
	}
}
