package console

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"orchestrator/internal/fault"
	"orchestrator/internal/usage"
)

var usagePeriods = []string{"7", "30", "90"}

type usageView struct {
	usage.Report
	Days int
	Tabs []navLink
	Plot plot
	// BySessionLink is set while the page leaves the sessions out, since they take a reading of every call.
	BySessionLink string
}

func usagePage(v *visit) (err error) {
	period, now := cmp.Or(v.Query("days"), "30"), time.Now().UTC()
	if !slices.Contains(usagePeriods, period) {
		return fault.Invalid("days: %.40q is not one of %v", period, usagePeriods)
	}
	page := usageView{Tabs: tabsOf(v, "days", period, usagePeriods...)}
	page.Days, _ = strconv.Atoi(period)
	if v.Query("by") != "session" {
		page.BySessionLink = "/usage?" + url.Values{"days": {period}, "by": {"session"}, "repo": {v.Query("repo")}}.Encode()
	}
	since := now.AddDate(0, 0, 1-page.Days).Format(time.DateOnly)
	if page.Report, err = call[usage.Report](v, "usage.report", args{"repo": v.repoFilter(), "since": since, "brief": page.BySessionLink != ""}); err != nil {
		return err
	}
	for i := range page.Tabs {
		page.Tabs[i].Name += " days"
	}
	page.Plot = plotUsage(page.Report, now, page.Days)
	return v.page("usage", "Usage", page)
}

// plotUsage draws tokens if any call had no price, since its day would look cheaper than it was.
func plotUsage(r usage.Report, now time.Time, days int) plot {
	m, values := spending, map[string]float64{}
	if r.Total.Cost == nil {
		m = counting("Tokens")
	}
	for _, row := range r.ByDay {
		if values[row.Day] = row.PricedCost; r.Total.Cost == nil {
			values[row.Day] = float64(row.InputTokens + row.OutputTokens)
		}
	}
	return plotDays(m, values, now, days)
}

type usageTable struct {
	Of      string
	Rows    []usage.Row
	Omitted int
}

// Tables are the report's lists that have rows. Of sessions it keeps the largest few.
func (u usageView) Tables() []usageTable {
	top := u.BySession[:min(len(u.BySession), 10)]
	return slices.DeleteFunc([]usageTable{
		{"model", u.ByModel, u.Omitted["byModel"]},
		{"task", u.ByTask, u.Omitted["byTask"]},
		{"session", top, u.Omitted["bySession"] + len(u.BySession) - len(top)},
	}, func(t usageTable) bool { return len(t.Rows) == 0 })
}

// Cost spells what calls cost, as far as that is known.
func (usageView) Cost(s usage.Sum) string {
	switch {
	case s.Cost != nil:
		return amount(*s.Cost)
	case s.PricedCost > 0:
		return "≥ " + amount(s.PricedCost)
	}
	return "unknown"
}

// amount spells a cost, with more decimals where two would hide it. It names no currency, since prices can be in any.
func amount(cost float64) string {
	format := "%.2f"
	if cost > 0 && cost < 1 {
		format = "%.4f"
	}
	return message.NewPrinter(language.English).Sprintf(format, cost)
}
