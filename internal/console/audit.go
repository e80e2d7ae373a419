package console

import (
	"strings"

	"orchestrator/internal/audit"
	"orchestrator/internal/fault"
)

type auditView struct {
	audit.Listing
	Statuses []audit.Status
	Filtered bool
}

func auditPage(v *visit) (err error) {
	page := auditView{Statuses: []audit.Status{audit.Success, audit.Error, audit.Denied, audit.DryRun}}
	in := args{"repo": v.repoFilter(), "cursor": v.Query("cursor"), "limit": listRows}
	for _, name := range []string{"tool", "actor", "session", "status", "since"} {
		value := strings.TrimSpace(v.Query(name))
		in[name], page.Filtered = value, page.Filtered || value != ""
	}
	if page.Listing, err = call[audit.Listing](v, "audit.list", in); err != nil {
		if v.Failure = fault.From(err); v.Failure.Kind != fault.Validation { // a bad filter stays in its field, to be mended
			return err
		}
	}
	return v.page("audit", "Audit", page)
}
