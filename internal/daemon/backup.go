package daemon

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/backup"
	"orchestrator/internal/holds"
	"orchestrator/internal/httpface"
)

func (a *app) wireBackup(context.Context, Options) error {
	a.holds = holds.New(a.set, a.engine)
	a.registry.Add(a.holds.Ops()...)
	a.mounts = append(a.mounts, func(f *httpface.Face) { f.Handle("GET /v1/backup", a.serveBackup) })
	a.loads = append(a.loads, func(context.Context) error {
		if s := a.holds.Status(access.Principal{}); s.Waiting() {
			slog.Warn("work from a backup waits for an operator; `orchestrator resume` lists it, and `orchestrator resume --all` lets it go on",
				"backup", s.BackupAt, "parts", s.Parts, "sessions", s.Total)
		}
		return nil
	})
	return nil
}

// holding makes the lead's jobs that wire adds wait while a restore holds the part.
func (a *app) holding(part holds.Part, wire func(context.Context, Options) error) func(context.Context, Options) error {
	return func(ctx context.Context, o Options) error {
		first := len(a.leadJobs)
		err := wire(ctx, o)
		for i := first; i < len(a.leadJobs); i++ {
			a.leadJobs[i] = a.holds.After(part, a.leadJobs[i])
		}
		return err
	}
}

func (a *app) serveBackup(w http.ResponseWriter, r *http.Request, caller access.Principal) error {
	if err := requireWholeAdmin(caller, "a backup"); err != nil {
		return err
	}
	messages, err := a.set.Log.Messages(r.Context())
	if err != nil {
		return err
	}
	slog.Info("a backup is being taken", "by", caller.Name)
	w.Header().Set("Content-Type", "application/octet-stream")
	header := backup.Header{TakenAt: time.Now().UTC().Truncate(time.Millisecond), Messages: messages}
	if err := backup.Write(r.Context(), a.set.Log, header, w); err != nil {
		slog.Warn("a backup was not finished", "by", caller.Name, "error", err)
	}
	return nil
}
