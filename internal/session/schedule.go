package session

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones of its own

	"github.com/robfig/cron/v3"

	"orchestrator/internal/event"
)

// Limits on schedules.
const (
	MaxSchedules     = 20
	maxScheduledText = 16 << 10
)

// Schedule is a message that is posted at set times.
type Schedule struct {
	Name     string `json:"name" toml:"name" default:"required" jsonschema:"required,pattern=^[A-Za-z0-9_-]+$,maxLength=64" doc:"What to call it." jsonschema_description:"What to call it."`
	Cron     string `json:"cron" toml:"cron" default:"required" jsonschema:"required,maxLength=128" doc:"When: minute, hour, day, month and weekday, as in 0 9 * * mon-fri." jsonschema_description:"When: minute, hour, day, month and weekday, as in 0 9 * * mon-fri."`
	TimeZone string `json:"timeZone,omitzero" toml:"time_zone" default:"UTC" jsonschema:"maxLength=64" doc:"An IANA zone, such as Europe/Berlin." jsonschema_description:"An IANA zone, such as Europe/Berlin. By default UTC."`
	Text     string `json:"text" toml:"text" default:"required" jsonschema:"required" doc:"The message, at most 16 KiB." jsonschema_description:"The message, at most 16 KiB."`
}

// Scheduled is a schedule in force.
type Scheduled struct {
	Schedule
	Next time.Time `json:"next"`
	// Posted is the seq of its latest message.
	Posted int64 `json:"posted,omitzero"`
}

var cronFields = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

// After returns the first time that the schedule names after t. It goes by the wall
// clock, so a time that daylight saving skips or repeats still comes once.
func (s Schedule) After(t time.Time) (time.Time, error) {
	zone, err := time.LoadLocation(s.TimeZone)
	if err != nil || s.TimeZone == "Local" {
		return time.Time{}, fmt.Errorf("the time zone %q is unknown; use an IANA name such as Europe/Berlin", s.TimeZone)
	}
	if strings.Contains(s.Cron, "=") {
		return time.Time{}, errors.New("cron must not have a time zone in it, which has a field of its own")
	}
	times, err := cronFields.Parse(s.Cron)
	if err != nil {
		return time.Time{}, fmt.Errorf("cron is not five fields such as 0 9 * * mon-fri: %w", err)
	}
	relabel := func(t time.Time, zone *time.Location) time.Time {
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, zone)
	}
	for wall := times.Next(relabel(t.In(zone), time.UTC)); !wall.IsZero(); wall = times.Next(wall) {
		if next := relabel(wall, zone); next.After(t) {
			return next.UTC(), nil
		}
	}
	return time.Time{}, errors.New("cron names a day that never comes")
}

// CheckSchedules returns the first fault in a list, and the index of the schedule that has it.
func CheckSchedules(all []Schedule, now time.Time) (int, error) {
	for i, s := range all {
		switch _, err := s.After(now); {
		case i == MaxSchedules:
			return i, fmt.Errorf("a session has at most %d schedules", MaxSchedules)
		case s.Name == "" || slices.ContainsFunc(all[:i], func(other Schedule) bool { return other.Name == s.Name }):
			return i, errors.New("each schedule needs a name of its own")
		case strings.TrimSpace(s.Text) == "" || len(s.Text) > maxScheduledText:
			return i, errors.New("text is required, and at most 16 KiB")
		case err != nil:
			return i, err
		}
	}
	return 0, nil
}

// SetSchedules replaces the schedules with ones that have passed CheckSchedules.
func (s *State) SetSchedules(all []Schedule) event.Plan {
	return plan(fmt.Sprintf("Give session %s %d scheduled messages, in place of %d.", s.ID, len(all), len(s.Schedules)), &SchedulesSet{all})
}

func (s *State) schedule(p *SchedulesSet, e event.Event) {
	old := s.Schedules
	s.Schedules = nil
	for _, each := range p.Schedules {
		// One that is unchanged keeps a time that it has missed.
		if i := slices.IndexFunc(old, func(o Scheduled) bool { return o.Schedule == each }); i >= 0 {
			s.Schedules = append(s.Schedules, old[i])
		} else {
			next, _ := each.After(e.TS) // with no next time it never fires
			s.Schedules = append(s.Schedules, Scheduled{Schedule: each, Next: next})
		}
	}
	if e.Actor.Kind == event.System {
		s.StandingSchedules = p.Schedules
	}
}

func (s *State) fired(name string, e event.Event) {
	for i := range s.Schedules {
		if each := &s.Schedules[i]; each.Name == name {
			each.Next, _ = each.After(e.TS)
			each.Posted = e.Seq
		}
	}
}

// armed is false while a schedule's last message is unread, so that they do not pile up in a suspended session.
func (s *State) armed(each Scheduled) bool { return !each.Next.IsZero() && each.Posted <= s.Read }

func (s *State) dueMessages(now time.Time) (events []event.Payload) {
	for _, each := range s.Schedules {
		if s.armed(each) && !now.Before(each.Next) {
			events = append(events, &MessagePosted{Text: each.Text, Schedule: each.Name})
		}
	}
	return events
}
