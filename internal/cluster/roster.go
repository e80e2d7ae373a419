package cluster

import (
	"maps"
	"slices"
	"time"

	"orchestrator/internal/eventlog"
)

// Roster is the one value that all daemons keep, each by compare-and-set. So no
// partition, and not the lead, can be in two hands.
type Roster map[string]Member

// Member is one daemon's entry, which it alone writes and any other may remove.
type Member struct {
	Info
	// Run tells this life of the daemon from its earlier ones.
	Run string `json:"run"`
	// Beat counts the renewals of its lease.
	Beat uint64 `json:"beat"`
	// Working is set from when it can take work until it begins to stop.
	Working    bool           `json:"working"`
	Partitions eventlog.Share `json:"partitions"`
	// Leads marks the daemon that does what only one may do.
	Leads bool `json:"leads"`
	// Volunteers is set while it could be the one that takes the calls on NATS.
	Volunteers bool `json:"volunteers,omitzero"`
}

// Info is what a daemon says of itself, for people.
type Info struct {
	Host    string    `json:"host"`
	URL     string    `json:"url"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	// Config is a digest of its config, which should be the same everywhere.
	Config string `json:"config"`
}

// Lead returns the name of the daemon that leads, if any does.
func (r Roster) Lead() string {
	for name, m := range r {
		if m.Leads {
			return name
		}
	}
	return ""
}

// fair is how many partitions a daemon should have.
func (r Roster) fair(name string) int {
	working := slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(each string) bool { return !r[each].Working })
	rank := slices.Index(working, name)
	if rank < 0 {
		return 0
	}
	return (eventlog.Partitions + len(working) - 1 - rank) / len(working)
}

// wish is what a daemon wants of the roster, besides its lease.
type wish struct {
	working, volunteers bool
	// giveUp has the partitions that it has no more work in.
	giveUp     eventlog.Share
	giveUpLead bool
}

// renewed returns the roster without the dead, and with the daemon's lease renewed and its share of what is free taken.
func (r Roster) renewed(name string, w wish, dead []string) Roster {
	next := maps.Clone(r)
	for _, each := range dead {
		delete(next, each)
	}
	me := next[name]
	me.Beat, me.Working, me.Volunteers = me.Beat+1, w.working, w.volunteers
	me.Partitions, me.Leads = me.Partitions&^w.giveUp, me.Leads && !w.giveUpLead
	next[name] = me

	free := eventlog.Whole
	for _, m := range next {
		free &^= m.Partitions
	}
	me.Partitions |= (free &^ w.giveUp).First(next.fair(name) - me.Partitions.Len())
	me.Leads = me.Leads || w.working && next.Lead() == ""
	next[name] = me
	return next
}

// silences times how long each daemon's beat has stood still, by this one's own clock.
type silences map[string]silence

type silence struct {
	run   string
	beat  uint64
	since time.Time
}

// dead notes the beats of a roster that has just been read, and returns the others whose leases have run out.
func (s silences) dead(r Roster, self string, now time.Time) (names []string) {
	maps.DeleteFunc(s, func(name string, was silence) bool { return r[name].Run != was.run || r[name].Beat != was.beat })
	for name, m := range r {
		if was, ok := s[name]; !ok {
			s[name] = silence{m.Run, m.Beat, now}
		} else if name != self && now.Sub(was.since) > lease+margin {
			names = append(names, name)
		}
	}
	return names
}
