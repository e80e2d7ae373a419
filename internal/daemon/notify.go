package daemon

import (
	"context"
	"fmt"
	"net/http"

	"github.com/oklog/ulid/v2"

	"orchestrator/internal/httpface"
	"orchestrator/internal/notify"
)

func (a *app) wireNotify(_ context.Context, o Options) error {
	n := notify.New(a.set.Log, a.engine, o.Config, o.Getenv)
	a.loads, a.jobs = append(a.loads, n.Load), append(a.jobs, n.Run)
	a.mounts = append(a.mounts, func(face *httpface.Face) { face.HandlePublic("GET /approvals/{id}", http.HandlerFunc(approvalPage)) })
	return nil
}

// approvalPage is where a notification's link leads. It needs no token, so it reads nothing.
func approvalPage(w http.ResponseWriter, r *http.Request) {
	id, err := ulid.ParseStrict(r.PathValue("id"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "To see and answer this approval, run:\n\n  orchestrator approvals %[1]s\n  orchestrator approve %[1]s\n  orchestrator deny %[1]s --reason WHY\n", id)
}
