package failures

import (
	"context"

	"github.com/tidwall/gjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/repourl"
	"orchestrator/internal/tickets"
)

// Version changes when a repository's failures do. It reads nothing from the log.
func (s *Service) Version(repo string) uint64 {
	head, _ := s.store.Head(repourl.Key(repo))
	return head.Pos
}

// Text is the words of a cause.
type Text struct {
	Cause string
	Tests []string
	// Seen is its latest failure, and Seq that failure's number, for ErrorOf.
	Seen tickets.Sighting
	Seq  int64
}

// Texts returns the words of all of a repository's causes, latest first.
func (s *Service) Texts(ctx context.Context, repo string) ([]Text, error) {
	return aggregate.View(ctx, s.store, repourl.Key(repo), func(l *ledger) (all []Text, _ error) {
		for _, key := range l.newestFirst() {
			c := l.Causes[key]
			all = append(all, Text{key, c.Tests, c.Recent[len(c.Recent)-1], c.Latest})
		}
		return all, nil
	})
}

// ErrorOf returns the error that a failure was reported with, or nothing if its build is gone.
func (s *Service) ErrorOf(ctx context.Context, repo string, seq int64) (string, error) {
	lines, err := s.store.Events(ctx, repourl.Key(repo), seq-1, 1, 0)
	if err != nil || len(lines) == 0 {
		return "", err
	}
	recorded := gjson.GetBytes(lines[0], "payload")
	lines, err = s.Builds.Store().Events(ctx, builds.ID(repo, recorded.Get("seen.build").Str), recorded.Get("seq").Int()-1, 1, 0)
	if err != nil || len(lines) == 0 {
		return "", err
	}
	return gjson.GetBytes(lines[0], "payload.error").Str, nil
}
