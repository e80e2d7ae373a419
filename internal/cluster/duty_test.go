package cluster

import (
	"testing"
	"time"
)

func TestTheOldestVolunteerIsOnDuty(t *testing.T) {
	member := func(started int64, volunteers bool) Member {
		return Member{Info: Info{Started: time.Unix(started, 0)}, Volunteers: volunteers}
	}
	r := Roster{"starting": member(1, false), "x": member(2, true), "y": member(2, true), "a": member(3, true)}
	// One that is about to displace another takes the duty up first.
	for name, want := range map[string]bool{"starting": true, "x": true, "y": false, "a": false} {
		if r.onDuty(name) != want {
			t.Errorf("%s on duty: %v", name, !want)
		}
	}
}
