package console

import (
	"cmp"
	"strconv"

	"orchestrator/internal/builds"
	"orchestrator/internal/fault"
	"orchestrator/internal/repository"
)

type buildsView struct {
	builds.ListResult
	Repo   place
	Status repository.Status
	Scope  string
	Tabs   []navLink
}

func buildsPage(v *visit, repo place) (err error) {
	page := buildsView{Repo: repo, Scope: cmp.Or(v.Query("scope"), "all")}
	if page.ListResult, err = call[builds.ListResult](v, "builds.list", args{"repo": repo, "scope": page.Scope, "cursor": v.Query("cursor"), "limit": listRows}); err != nil {
		return err
	}
	if page.Status, err = peek[repository.Status](v, "repository.status", args{"repo": repo}); err != nil {
		return err
	}
	page.Tabs = tabsOf(v, "scope", page.Scope, "all", "active", "queued")
	return v.page("builds", "Builds", page)
}

// setRepository never toggles: a page that is out of date would then do the opposite of what its button says.
func setRepository(v *visit, repo place) error {
	enabled, err := strconv.ParseBool(v.field("enabled"))
	if err != nil {
		return fault.Invalid("enabled: must be true or false")
	}
	return repo.submit(v, "repository.settings", args{"setting": v.field("setting"), "enabled": enabled}, repo.To("/builds"), buildsPage)
}

func controlRepository(v *visit, repo place) error {
	return repo.submit(v, "repository.bulk_control", args{"action": v.field("action")}, repo.To("/builds"), buildsPage)
}
