package failures

import (
	"context"
	"slices"
	"strings"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
)

const keptDays = 30

// Day counts the failures of one UTC day.
type Day struct {
	Day   string `json:"day"`
	Count int64  `json:"count"`
}

func dayOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func findDay(days []Day, day string) (int, bool) {
	return slices.BinarySearchFunc(days, day, func(d Day, day string) int { return strings.Compare(d.Day, day) })
}

// counted adds one failure, and forgets all but the latest days.
func counted(days []Day, at time.Time) []Day {
	i, known := findDay(days, dayOf(at))
	if !known {
		days = slices.Insert(days, i, Day{Day: dayOf(at)})
	}
	days[i].Count++
	return days[max(0, len(days)-keptDays):]
}

// DailyInput is the input of failures.daily.
type DailyInput struct {
	registry.Repo
	Cause string `json:"cause,omitzero" jsonschema:"maxLength=512" jsonschema_description:"Only this cause, as listed."`
}

// Daily is the result of failures.daily.
type Daily struct {
	Days []Day `json:"days"`
}

func (s *Service) daily(ctx context.Context, _ *registry.Call, in *DailyInput) (Daily, error) {
	return aggregate.View(ctx, s.store, repourl.Key(in.Repo.Repo), func(l *ledger) (Daily, error) {
		return Daily{l.daily(tidy(in.Cause), time.Now())}, nil
	})
}

// daily has a count for every day up to now. An empty cause is all of them.
func (l *ledger) daily(only string, now time.Time) []Day {
	days := make([]Day, keptDays)
	for i := range days {
		days[i].Day = dayOf(now.UTC().AddDate(0, 0, i+1-keptDays))
	}
	for key, c := range l.Causes {
		if only != "" && key != only {
			continue
		}
		for _, d := range c.Days {
			if i, shown := findDay(days, d.Day); shown {
				days[i].Count += d.Count
			}
		}
	}
	return days
}
