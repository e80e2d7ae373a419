package daemon

import (
	"context"
	"math/rand/v2"
	"path/filepath"

	"orchestrator/internal/audit"
)

// wireAudit starts the trail. Its job outlasts the faces, and so stores their last rows.
func (a *app) wireAudit(_ context.Context, o Options) error {
	trail := audit.New(a.set.Log, filepath.Join(o.DataDir, "audit.db"), a.masker, func(session string) string {
		head, _ := a.engine.Store.Head(session)
		return head.Summary.Repo
	})
	if a.node != nil {
		const topic = "audit"
		trail.By, trail.FlushOthers = rand.Uint32(), func(ctx context.Context) { a.node.Prompt(ctx, topic) }
		a.node.Serve(topic, func(ctx context.Context, _ []byte) ([]byte, error) { return nil, trail.Flush(ctx) })
	}
	a.registry.Auditor = trail
	a.registry.Add(trail.Ops()...)
	a.jobs = append(a.jobs, trail.Run, trail.KeepUp)
	return nil
}

func (a *app) trail() *audit.Trail { return a.registry.Auditor.(*audit.Trail) }
