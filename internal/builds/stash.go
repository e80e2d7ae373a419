package builds

import (
	"context"

	"orchestrator/internal/event"
)

// Stash stores bytes for a build's runner. They are no artifact, so nothing masks them and no operation shows them.
func (s *Service) Stash(ctx context.Context, repo, slug string, data []byte) (event.Blob, error) {
	return s.log.PutBlob(ctx, s.store.Name(ID(repo, slug)), data)
}

// Stashed returns what Stash stored.
func (s *Service) Stashed(ctx context.Context, repo, slug string, b event.Blob) ([]byte, error) {
	return s.log.ReadBlob(ctx, s.store.Name(ID(repo, slug)), b, 0, b.Size)
}

// Unstash deletes it, if it is there.
func (s *Service) Unstash(ctx context.Context, repo, slug string, b event.Blob) error {
	return s.log.DeleteBlob(ctx, s.store.Name(ID(repo, slug)), b)
}
