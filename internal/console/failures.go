package console

import (
	"cmp"
	"slices"
	"time"

	"orchestrator/internal/failures"
)

type failuresView struct {
	failures.Listing
	Repo place
	Plot plot
}

func failuresPage(v *visit, repo place) (err error) {
	page := failuresView{Repo: repo}
	if page.Listing, err = call[failures.Listing](v, "failures.list", args{"repo": repo, "cursor": v.Query("cursor"), "limit": listRows}); err != nil {
		return err
	}
	if page.Plot, err = plotFailures(v, repo, ""); err != nil {
		return err
	}
	return v.page("failures", "Failures", page)
}

type failureView struct {
	failures.Failure
	Repo place
	Plot plot
}

func failurePage(v *visit, repo place) (err error) {
	page := failureView{Repo: repo}
	if page.Failure, err = call[failures.Failure](v, "failures.get", args{"repo": repo, "cause": cmp.Or(v.r.PathValue("cause"), v.Query("cause"))}); err != nil {
		return err
	}
	if page.Plot, err = plotFailures(v, repo, page.Cause); err != nil {
		return err
	}
	slices.Reverse(page.Occurrences)
	return v.page("failure", page.Cause, page)
}

func plotFailures(v *visit, repo place, cause string) (plot, error) {
	daily, err := peek[failures.Daily](v, "failures.daily", args{"repo": repo, "cause": cause})
	counts := map[string]float64{}
	for _, d := range daily.Days {
		counts[d.Day] = float64(d.Count)
	}
	if err != nil {
		return plot{}, err
	}
	return plotDays(counting("Failures"), counts, time.Now(), len(daily.Days)), nil
}
