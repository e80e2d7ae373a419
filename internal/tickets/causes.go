package tickets

import (
	"cmp"
	"context"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/repourl"
)

// Sighting is one failure of a build.
type Sighting struct {
	Build  string    `json:"build"`
	Phase  string    `json:"phase,omitzero"`
	Commit string    `json:"commit,omitzero"`
	Branch string    `json:"branch,omitzero"`
	At     time.Time `json:"at"`
}

// Tally is the recorded failures of one cause. Their numbers run from After+1 to Last, and are never used again.
type Tally struct {
	After, Last int64
	// Recent are the latest, oldest first.
	Recent []Sighting
}

// Failures is the record of build failures.
type Failures interface {
	// Tally runs under the tickets' lock.
	Tally(ctx context.Context, repo, cause string) (Tally, error)
	// CauseOf returns the cause that a session looks after, if it has one. That session may be locked.
	CauseOf(session string) string
}

// Standing is what the tickets say of a cause.
type Standing struct {
	// Ticket is the open one, or else the one that was closed last.
	Ticket string
	Open   bool
	// Closure grows each time that a ticket of the cause is closed.
	Closure int64
}

// history is what outlasts the tickets of one cause.
type history struct {
	counted int64 // the last failure that a ticket has as an occurrence
	closed  Number
	closure int64
}

func (b *board) remember(cause string, change func(*history)) {
	if h := b.histories[cause]; cause != "" {
		change(&h)
		b.histories[cause] = h
	}
}

// uncounted is the number after which the tally's failures are on no ticket.
func (b *board) uncounted(cause string, t Tally) int64 {
	return max(b.histories[cause].counted, t.After)
}

// missed returns the occurrences that the cause's open ticket lacks.
func (b *board) missed(cause string, t Tally) (events []event.Payload) {
	open, from := b.byCause[cause], b.uncounted(cause, t)
	for i, seen := range t.Recent {
		if n := t.Last - int64(len(t.Recent)-1-i); n > from && len(open) > 0 {
			events = append(events, &Recurred{Ticket: open[0], Title: "Build " + seen.Build + " failed in " + cmp.Or(seen.Phase, "a phase"),
				Failure: n, Earlier: int(n - from - 1), Seen: &seen})
			from = n
		}
	}
	return events
}

func (s *Service) tally(ctx context.Context, repo, cause string) (Tally, error) {
	if s.Failures == nil || cause == "" {
		return Tally{}, nil
	}
	return s.Failures.Tally(ctx, repo, cause)
}

func (s *Service) catchUp(ctx context.Context, tx *aggregate.Tx[*board], repo, cause string) error {
	t, err := s.tally(ctx, repo, cause)
	tx.Emit(event.Daemon, tx.State.missed(cause, t)...)
	return err
}

// Recur gives the open ticket of each cause the failures that it lacks. It is safe to repeat.
func (s *Service) Recur(ctx context.Context, repo string, causes []string) error {
	return s.storeOf(repo).Update(ctx, repourl.Key(repo), func(tx *aggregate.Tx[*board]) error {
		for _, cause := range causes {
			if err := s.catchUp(ctx, tx, repo, cause); err != nil {
				return err
			}
		}
		return nil
	})
}

// StandingOf returns what the tickets say of a cause.
func (s *Service) StandingOf(ctx context.Context, repo, cause string) (Standing, error) {
	return aggregate.View(ctx, s.storeOf(repo), repourl.Key(repo), func(b *board) (Standing, error) {
		h := b.histories[cause]
		if open := b.byCause[cause]; len(open) > 0 {
			return Standing{b.id(open[0]), true, h.closure}, nil
		} else if h.closed != 0 {
			return Standing{b.id(h.closed), false, h.closure}, nil
		}
		return Standing{}, nil
	})
}
