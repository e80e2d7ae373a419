package tickets

import (
	"context"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/repourl"
)

// Version changes when a repository's tickets do. It reads nothing from the log.
func (s *Service) Version(repo string) uint64 {
	head, _ := s.store.Head(repourl.Key(repo))
	return head.Pos
}

// Text is the words of a ticket.
type Text struct {
	ID, State, Title, Body, Cause string
	Labels                        []string
}

// Texts returns the words of all of a repository's tickets, newest first.
func (s *Service) Texts(ctx context.Context, repo string) ([]Text, error) {
	return aggregate.View(ctx, s.store, repourl.Key(repo), func(b *board) ([]Text, error) {
		all := make([]Text, len(b.tickets))
		for i, t := range b.tickets {
			all[len(all)-1-i] = Text{t.number.String(), s.states.Name(t.role), t.title, t.body, t.cause, t.labels}
		}
		return all, nil
	})
}
