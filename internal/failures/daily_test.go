package failures

import (
	"testing"
	"time"

	"orchestrator/internal/tickets"
)

func TestDailyCountsOutlastTheKeptOccurrences(t *testing.T) {
	now := time.Date(2026, 3, 10, 23, 30, 0, 0, time.FixedZone("west", -3600))
	l, seq := newLedger(""), int64(0)
	fail := func(cause string, daysAgo int) {
		seq++
		l.record(&Recorded{Cause: cause, Seen: tickets.Sighting{At: now.AddDate(0, 0, -daysAgo)}}, seq)
	}
	for ago := range 50 {
		fail("a", ago)
		fail("a", ago)
	}
	fail("b", 0)
	all, one := l.daily("", now), l.daily("b", now)
	if len(all) != keptDays || all[0] != (Day{"2026-02-10", 2}) || all[keptDays-1] != (Day{"2026-03-11", 3}) {
		t.Errorf("all causes: %v", all)
	}
	if one[0].Count != 0 || one[keptDays-1].Count != 1 || len(l.Causes["a"].Days) != keptDays {
		t.Errorf("one cause: %v; kept %d days", one, len(l.Causes["a"].Days))
	}
}
