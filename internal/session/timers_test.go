package session_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"orchestrator/internal/chat"
	"orchestrator/internal/event"
	"orchestrator/internal/modelerr"
	"orchestrator/internal/session"
)

// clocked is a session whose time the test moves.
type clocked struct {
	session.State
	session.World
	types []string
}

func begin(at string, first ...event.Payload) *clocked {
	c := &clocked{World: session.World{Now: parse(at), Limits: session.Limits{Steps: 10}, Pin: func(*session.State) session.Pin { return session.Pin{} }}}
	c.emit(append([]event.Payload{&session.Created{}}, first...)...)
	return c
}

func parse(at string) time.Time {
	t, _ := time.Parse(time.RFC3339, at)
	return t
}

// emit applies the events, and then all that follows from them.
func (c *clocked) emit(events ...event.Payload) {
	for {
		for _, p := range events {
			c.Apply(event.Event{Seq: c.Seq + 1, TS: c.Now, Payload: p})
			c.types = append(c.types, p.EventType())
		}
		if events, _ = c.Next(c.World); events == nil {
			return
		}
	}
}

func (c *clocked) ring() {
	c.Now = time.UnixMilli(c.Summary().Due)
	c.emit()
}

func (c *clocked) fail(kind modelerr.Kind) {
	c.emit(c.FailModel(modelerr.Error{Kind: kind}, session.Charge{}, c.Seq, c.Now)...)
}

func (c *clocked) count(kind string) int { return strings.Count(strings.Join(c.types, " "), kind) }

func TestAnOutageIsRetriedWithGrowingWaitsForADay(t *testing.T) {
	c := begin("2027-01-01T00:00:00Z", &session.WakeQueued{Build: "b"})
	start, last := c.Now, time.Duration(0)
	for c.fail(modelerr.ProviderUnavailable); c.Summary().Due != 0; c.fail(modelerr.Exhausted) {
		before := c.Now
		c.ring()
		wait := c.Now.Sub(before)
		if wait < last || wait > 30*time.Minute || c.Turn.Trigger != (session.Trigger{Kind: session.ByRetry, Build: "b"}) {
			t.Fatalf("a wait of %s after one of %s, for %+v", wait, last, c.Turn.Trigger)
		}
		last = wait
	}
	if took := c.Now.Sub(start); took < 24*time.Hour || took > 25*time.Hour || c.count("turn.failed") > 60 {
		t.Fatalf("%d failures over %s", c.count("turn.failed"), took)
	}
}

func TestOnlyAnUnattendedTurnIsRetried(t *testing.T) {
	for name, play := range map[string]func(*clocked){
		"a person's message": func(c *clocked) { c.emit(&session.MessagePosted{Text: "hi"}); c.fail(modelerr.Exhausted) },
		"a bad key":          func(c *clocked) { c.emit(&session.WakeQueued{}); c.fail(modelerr.Credentials) },
		"a cancel": func(c *clocked) {
			c.emit(&session.WakeQueued{})
			c.fail(modelerr.Exhausted)
			c.emit(c.Cancel(c.World).Events...)
		},
	} {
		c := begin("2027-01-01T00:00:00Z")
		if play(c); c.Summary().Due != 0 || c.Status() != session.Idle {
			t.Errorf("after %s the session is %+v", name, c.Summary())
		}
	}
}

func TestACostStopLiftsAtMidnight(t *testing.T) {
	c := begin("2027-01-01T15:00:00Z")
	c.Limits.CostPerDay, c.Spent = 5, session.SpendOf(chat.Usage{Cost: new(5.0)}, c.Now)
	if c.emit(&session.MessagePosted{Text: "hi"}); c.Turn.Suspended.Limit != session.CostLimit {
		t.Fatalf("%+v", c.Turn.Suspended)
	}
	if c.ring(); c.Status() != session.Running || !c.Now.Equal(parse("2027-01-02T00:00:00Z")) {
		t.Fatalf("%s at %s", c.Status(), c.Now)
	}
}

func TestMissedTimesOfAScheduleFireOnce(t *testing.T) {
	digest := session.Schedule{Name: "digest", Cron: "0 9 * * *", TimeZone: "Europe/Berlin", Text: "Digest."}
	c := begin("2027-01-01T00:00:00Z", &session.SchedulesSet{Schedules: []session.Schedule{digest}})
	c.Now = parse("2027-01-05T12:00:00Z")
	c.emit()
	c.emit(&session.StepCompleted{Through: c.Seq})
	if due := time.UnixMilli(c.Summary().Due); c.count("message.posted") != 1 || !due.Equal(parse("2027-01-06T08:00:00Z")) {
		t.Fatalf("%q, and next due %s", c.types, due)
	}
}

func TestDaylightSavingNeitherSkipsNorRepeatsASchedule(t *testing.T) {
	s := session.Schedule{Cron: "30 2 * * *", TimeZone: "Europe/Berlin"}
	for from, want := range map[string]string{"2027-03-26T12:00:00Z": "[27 28 29]", "2027-10-29T12:00:00Z": "[30 31 1]"} {
		var days []int
		for at := parse(from); len(days) < 3; days = append(days, at.Day()) {
			at, _ = s.After(at)
		}
		if fmt.Sprint(days) != want {
			t.Errorf("from %s it fired on %v", from, days)
		}
	}
}
