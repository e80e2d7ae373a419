package notes

import "orchestrator/internal/repourl"

// Version changes when a repository's notes do. It reads nothing from the log.
func (s *Service) Version(repo string) uint64 {
	head, _ := s.store.Head(repourl.Key(repo))
	return head.Pos
}
