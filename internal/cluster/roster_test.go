package cluster

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"orchestrator/internal/eventlog"
)

var _ = flag.Set("rapid.seed", "1")

func TestNothingIsInTwoHandsAndAllIsSharedEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"a", "b", "c", "d", "e"})
		r := Roster{}
		check := func() (held eventlog.Share, leads int) {
			for _, m := range r {
				if held&m.Partitions != 0 {
					t.Fatalf("a partition has two owners: %+v", r)
				}
				if held |= m.Partitions; m.Leads {
					leads++
				}
			}
			if leads > 1 {
				t.Fatalf("two lead: %+v", r)
			}
			return held, leads
		}
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			who, working := name.Draw(t, "who"), rapid.Bool().Draw(t, "working")
			dead := slices.DeleteFunc(rapid.SliceOfN(name, 0, 1).Draw(t, "dead"), func(n string) bool { return n == who })
			r = r.renewed(who, wish{working: working, giveUp: eventlog.Share(rapid.Uint32().Draw(t, "given up")), giveUpLead: !working}, dead)
			check()
		}
		for range 3 { // one round each to offer, to shed and to take
			for _, who := range slices.Sorted(maps.Keys(r)) {
				mine := r[who].Partitions
				r = r.renewed(who, wish{working: true, giveUp: mine.First(mine.Len() - r.fair(who))}, nil)
			}
		}
		if held, leads := check(); held != eventlog.Whole || leads != 1 {
			t.Fatalf("work is left over: %+v", r)
		}
		for _, m := range r {
			if over := m.Partitions.Len() - eventlog.Partitions/len(r); over < 0 || over > 1 {
				t.Fatalf("uneven: %+v", r)
			}
		}
	})
}

func TestOnlyABeatThatStandsStillPastTheLeaseIsDead(t *testing.T) {
	s, start := silences{}, time.Now()
	r := Roster{"self": {}, "silent": {Run: "1", Beat: 7}, "beating": {Run: "1", Beat: 7}, "restarted": {Run: "1", Beat: 7}}
	for _, after := range []time.Duration{0, lease} {
		if dead := s.dead(r, "self", start.Add(after)); dead != nil {
			t.Errorf("after %v, dead: %v", after, dead)
		}
	}
	r["beating"], r["restarted"] = Member{Run: "1", Beat: 8}, Member{Run: "2", Beat: 7}
	if dead := s.dead(r, "self", start.Add(2*lease)); !slices.Equal(dead, []string{"silent"}) {
		t.Errorf("dead: %v", dead)
	}
}
