package daemon

import (
	"net/http"
	"net/http/pprof"

	"orchestrator/internal/access"
	"orchestrator/internal/fault"
)

func requireWholeAdmin(caller access.Principal, what string) error {
	if err := caller.Require(access.Admin, what); err != nil {
		return err
	}
	if len(caller.Repos) > 0 {
		return fault.Forbidden("%s covers every repository, and %s does not", what, caller.Name)
	}
	return nil
}

// profile serves Go's runtime profiles to an admin of every repository.
func profile(w http.ResponseWriter, r *http.Request, caller access.Principal) error {
	if err := requireWholeAdmin(caller, "a profile"); err != nil {
		return err
	}
	if name := r.PathValue("name"); name == "profile" {
		pprof.Profile(w, r)
	} else {
		pprof.Handler(name).ServeHTTP(w, r)
	}
	return nil
}
