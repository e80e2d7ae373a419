package tickets

import (
	"context"
	"slices"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/repourl"
)

// Version changes when a repository's tickets do. It reads nothing from the log.
func (s *Service) Version(repo string) uint64 {
	head, _ := s.storeOf(repo).Head(repourl.Key(repo))
	return head.Pos
}

// Text is the words of a ticket.
type Text struct {
	ID, State, Title, Body, Cause string
	Labels                        []string
}

// Texts returns the words of all of a repository's tickets, newest first.
func (s *Service) Texts(ctx context.Context, repo string) ([]Text, error) {
	return aggregate.View(ctx, s.storeOf(repo), repourl.Key(repo), func(b *board) ([]Text, error) {
		all := make([]Text, 0, len(b.tickets))
		for _, t := range slices.Backward(b.tickets) {
			if !t.gone() {
				all = append(all, Text{b.id(t.number), s.states.Name(t.role), t.title, t.body, t.cause, t.labels})
			}
		}
		return all, nil
	})
}
