package daemon

import (
	"context"
	"path/filepath"

	"orchestrator/internal/audit"
)

// wireAudit starts the trail. Its job outlasts the faces, and so stores their last rows.
func (a *app) wireAudit(_ context.Context, o Options) error {
	trail := audit.New(a.set.Log, filepath.Join(o.DataDir, "audit.db"), a.masker, func(session string) string {
		head, _ := a.engine.Store.Head(session)
		return head.Summary.Repo
	})
	a.registry.Auditor = trail
	a.registry.Add(trail.Ops()...)
	a.jobs = append(a.jobs, trail.Run, trail.KeepUp)
	return nil
}

func (a *app) trail() *audit.Trail { return a.registry.Auditor.(*audit.Trail) }
