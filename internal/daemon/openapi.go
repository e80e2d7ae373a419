package daemon

import (
	"context"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/access"
	"orchestrator/internal/httpface"
	"orchestrator/internal/openapi"
)

// wireOpenAPI serves the description to whoever may call tools.list. It is made on first use, when every tool is in.
func (a *app) wireOpenAPI(context.Context, Options) error {
	document := sync.OnceValues(func() (jsontext.Value, error) { return openapi.Document(a.registry.Ops()) })
	a.mounts = append(a.mounts, func(f *httpface.Face) {
		f.Handle("GET /v1/openapi.json", func(w http.ResponseWriter, _ *http.Request, caller access.Principal) error {
			if err := caller.Require(access.Viewer, "the API's description"); err != nil {
				return err
			}
			body, err := document()
			if err != nil {
				return err
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(body) // the client has gone
			return nil
		})
	})
	return nil
}
