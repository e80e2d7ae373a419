package session

import (
	"slices"
	"time"

	"orchestrator/internal/event"
	"orchestrator/internal/modelerr"
)

const (
	firstRetry   = 5 * time.Second
	longestRetry = 30 * time.Minute
	// retryFor is how long after the first failure the retries end.
	retryFor = 24 * time.Hour
)

// Outage is a run of failures that the session is waiting out. The zero Outage is none.
type Outage struct {
	Since    time.Time
	Failures int
	RetryAt  time.Time
}

func (o Outage) due(now time.Time) bool { return !o.RetryAt.IsZero() && !now.Before(o.RetryAt) }

func (o Outage) after(f *TurnFailed, at time.Time) Outage {
	if f.RetryAt.IsZero() {
		return Outage{}
	}
	if o.Failures == 0 {
		o.Since = at
	}
	return Outage{o.Since, o.Failures + 1, f.RetryAt}
}

// OnFallback reports whether the next turn should try the other model. The two take turns, so that either's recovery ends the wait.
func (o Outage) OnFallback() bool { return o.Failures%2 == 1 }

// FailModel is Fail for a model call. A turn that no person is waiting on gets a retry, if the failure may pass.
func (s *State) FailModel(failure modelerr.Error, charge Charge, through int64, now time.Time) []event.Payload {
	events := s.Fail(failure.Kind, failure.Message, through)
	failed, o := events[len(events)-1].(*TurnFailed), s.Outage
	failed.Charge = charge
	unattended := s.Turn.Unattended || slices.ContainsFunc(s.Unread, func(in Input) bool { return !in.Person && in.Seq <= through })
	if failure.Kind.Passes() && (unattended || o.Failures > 0) && (o.Failures == 0 || now.Sub(o.Since) < retryFor) {
		wait := max(firstRetry<<min(o.Failures, 16), failure.RetryAfter)
		failed.RetryAt = now.Add(min(wait, longestRetry)).UTC().Truncate(time.Millisecond)
	}
	return events
}
