package builds

import "orchestrator/internal/event"

// Blobs returns the artifacts that have not expired, for a check of the store.
func (b *Build) Blobs() (kept []event.Blob) {
	for _, revisions := range b.artifacts {
		for _, u := range revisions {
			if !u.Expired {
				kept = append(kept, u.blob())
			}
		}
	}
	return kept
}
