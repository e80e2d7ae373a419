package daemon

import (
	"context"
	"path/filepath"

	"orchestrator/internal/drafts"
	"orchestrator/internal/knowledge"
)

func (a *app) wireKnowledge(_ context.Context, o Options) error {
	s := knowledge.New(knowledge.Config{Dir: filepath.Join(o.DataDir, "search-indexes"), Masker: a.masker,
		Sources: a.sources, Notes: a.notes, Tickets: a.tickets, Failures: a.failures})
	a.registry.Add(append(s.Ops(), drafts.New(a.set).Ops()...)...)
	a.jobs = append(a.jobs, s.Run)
	return nil
}
