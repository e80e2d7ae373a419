package tickets

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/repourl"
)

// Tracker is one repository's issues, kept elsewhere. Its errors are fit for a
// caller, and a write that may have landed fails with fault.CodeOutcomeUnknown.
type Tracker interface {
	// Changed returns at least the issues that changed since a time, and the time to ask from next.
	Changed(ctx context.Context, since time.Time) ([]Mirrored, time.Time, error)
	// Get returns an issue and its blockers.
	Get(ctx context.Context, n Number) ([]Mirrored, error)
	// Create files an open issue.
	Create(ctx context.Context, c Created, m Marker) (Mirrored, error)
	// Edit changes what u has, and the state unless that is empty.
	Edit(ctx context.Context, u Updated, state Role) (Mirrored, error)
	Block(ctx context.Context, n, blocker Number) error
	Unblock(ctx context.Context, n, blocker Number) error
}

// link keeps a repository's board a mirror of its tracker. The board is never
// locked during a request, so what only reads it goes on while the tracker is down.
type link struct {
	*Service
	repo    string
	tracker Tracker
	// turn is held from a refresh to the end of the write that rests on it.
	turn   chan struct{}
	nudges chan struct{}
}

// Link puts a repository's tickets in a tracker. Call it before the set is loaded, and then run the job that it returns.
func (s *Service) Link(repo string, tracker Tracker, poll time.Duration) (job func(context.Context)) {
	l := &link{s, repo, tracker, make(chan struct{}, 1), make(chan struct{}, 1)}
	s.links[repo] = l
	key := repourl.Key(repo)
	s.mirrors.Observe(func(c aggregate.Commit[aggregate.None]) {
		// A move that was made on the board by another daemon is owed to the tracker.
		if c.ID == key && slices.ContainsFunc(c.Events, func(e event.Event) bool { _, moved := e.Payload.(*Moved); return moved && c.Foreign }) {
			s.Nudge(repo)
		}
	})
	return func(ctx context.Context) { l.follow(ctx, poll) }
}

// Nudge brings a linked repository's next poll forward. It does not block.
func (s *Service) Nudge(repo string) {
	if l := s.links[repo]; l != nil {
		select {
		case l.nudges <- struct{}{}:
		default:
		}
	}
}

func (s *Service) storeOf(repo string) *aggregate.Store[*board, aggregate.None] {
	if s.links[repo] != nil {
		return s.mirrors
	}
	return s.store
}

// refresh brings a linked repository's board up to date, and the named tickets above all.
func (s *Service) refresh(ctx context.Context, repo string, ids ...string) error {
	l := s.links[repo]
	if l == nil {
		return nil
	}
	return l.inTurn(ctx, func(ctx context.Context) error { return l.sync(ctx, ids) })
}

// turnWait bounds the wait behind other calls, which is long only if the tracker is slow.
const turnWait = 30 * time.Second

func (l *link) inTurn(ctx context.Context, work func(context.Context) error) error {
	waiting, cancel := context.WithTimeout(ctx, turnWait)
	defer cancel()
	release, err := l.takeTurn(waiting)
	if err != nil {
		if ctx.Err() == nil && waiting.Err() != nil {
			return fault.Overloaded("this repository's tickets are still waiting for GitHub; try again")
		}
		return err
	}
	defer release()
	return work(ctx)
}

func (l *link) takeTurn(ctx context.Context) (release func(), _ error) {
	if l.Exclusive != nil {
		return l.Exclusive(ctx, "issues "+l.repo)
	}
	select {
	case l.turn <- struct{}{}:
		return func() { <-l.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *link) view(ctx context.Context, read func(*board)) error {
	_, err := aggregate.View(ctx, l.mirrors, repourl.Key(l.repo), func(b *board) (aggregate.None, error) {
		read(b)
		return aggregate.None{}, nil
	})
	return err
}

// absorb records what is new in the issues.
func (l *link) absorb(ctx context.Context, through time.Time, seen ...Mirrored) error {
	slices.SortStableFunc(seen, func(a, b Mirrored) int { return int(a.Ticket - b.Ticket) })
	return l.mirrors.Update(ctx, repourl.Key(l.repo), func(tx *aggregate.Tx[*board]) error {
		for _, issue := range seen {
			if news := tx.State.news(issue); news != nil {
				tx.Emit(event.Daemon, news)
			}
		}
		if through.After(tx.State.mirror.through) {
			tx.Emit(event.Daemon, &Synced{through})
		}
		return nil
	})
}

func (l *link) sync(ctx context.Context, ids []string) error {
	var since time.Time
	if err := l.view(ctx, func(b *board) { since = b.mirror.through }); err != nil {
		return err
	}
	seen, through, err := l.tracker.Changed(ctx, since)
	if err == nil {
		err = l.absorb(ctx, through, seen...)
	}
	for _, id := range ids {
		if n, ok := parseID(id); ok && err == nil {
			err = l.fetch(ctx, n)
		}
	}
	return err
}

// fetch reads one issue, since a list shows neither a deletion nor every change of blockers.
func (l *link) fetch(ctx context.Context, n Number) error {
	seen, err := l.tracker.Get(ctx, n)
	if err != nil {
		return err
	}
	return l.absorb(ctx, time.Time{}, seen...)
}

func (l *link) edit(ctx context.Context, u Updated, state Role) error {
	seen, err := l.tracker.Edit(ctx, u, state)
	if err == nil {
		err = l.absorb(ctx, time.Time{}, seen)
	}
	if err == nil && state != "" && seen.State != state {
		return fault.Refused("GitHub left %s in %s: it drops labels unless the token has push access", u.Ticket.issue(), l.states.Name(seen.State))
	}
	return err
}

// pay sends the moves that the runner has made on the board.
func (l *link) pay(ctx context.Context) error {
	var owed []Moved
	err := l.view(ctx, func(b *board) {
		for _, t := range b.tickets {
			if t.owed() {
				owed = append(owed, Moved{t.number, t.role})
			}
		}
	})
	for _, m := range owed {
		if failed := l.edit(ctx, Updated{Ticket: m.Ticket}, m.State); failed != nil {
			err = errors.Join(err, failed, l.fetch(ctx, m.Ticket))
		}
	}
	return err
}

func (l *link) poll(ctx context.Context) error {
	var waiting []string
	err := l.view(ctx, func(b *board) {
		for n := range b.ready {
			if t := b.at(n); !b.claimable(t) && !t.unvouched() {
				waiting = append(waiting, b.id(n))
			}
		}
	})
	if err == nil {
		err = l.sync(ctx, waiting)
	}
	if err != nil {
		return err
	}
	return l.pay(ctx)
}

func (l *link) follow(ctx context.Context, every time.Duration) {
	for failing := false; ; {
		err := l.inTurn(ctx, l.poll)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("issues are out of step, and will be tried again", "repo", l.repo, "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		case <-l.nudges:
		}
	}
}
