package natsface

import (
	"testing"
	"time"

	"orchestrator/internal/broker"
)

func TestASeatChangesHandsOnlyWhenNothingOfItsHolderIsLeft(t *testing.T) {
	var s seating
	now, revoked, deserted := time.Unix(1, 0), "", false
	give := func(why, hash string, want int) {
		t.Helper()
		if got, _ := s.give(hash, 2, now, func(h string) bool { return h != revoked }, func(int) bool { return deserted }); got != want {
			t.Fatalf("%s: seat %d, want %d", why, got, want)
		}
	}
	give("empty", "a", 0)
	give("unused", "b", 1)
	deserted, now = true, now.Add(time.Hour)
	give("both holders are valid", "c", -1)
	revoked = "b"
	give("a reply may be on its way", "c", -1)
	deserted, now = false, now.Add(broker.ReplyWindow+1)
	give("a client may be left", "c", -1)
	deserted = true
	give("free", "c", 1)
	give("taken again", "d", -1)
}
