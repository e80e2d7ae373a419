package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/fault"
	"orchestrator/internal/render"
	"orchestrator/internal/usage"
)

func (a *app) usageCommand() *cobra.Command {
	var repo, session, since string
	var limit uint32
	cmd := &cobra.Command{
		Use:     "usage",
		Short:   "Show tokens and cost by model, task, session, build and day",
		Example: "  orchestrator usage --since 7d",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			repo, err := repoFilter(ctx, repo)
			if err != nil {
				return err
			}
			var missing error // a purged session is not found, and still has usage
			if session != "" {
				if s, err := a.findSession(ctx, session); err == nil {
					session = s.Value.ID
				} else if missing = err; fault.From(err).Kind != fault.NotFound {
					return err
				}
			}
			r, err := client.Call[usage.Report](ctx, a.client, "usage.report",
				client.Input{"limit": limit}.With("repo", repo).With("session", session).With("since", since))
			if err != nil {
				return err
			} else if missing != nil && r.Value.Total.Calls == 0 {
				return missing
			}
			a.show(r.JSON, func() { a.showUsage(r.Value) })
			return nil
		},
	}
	repoFlag(cmd, &repo, "only this `repository`'s")
	cmd.Flags().StringVar(&session, "session", "", "only this `session`'s")
	cmd.Flags().StringVar(&since, "since", "", "only from this `time` on: a date, an RFC 3339 time, or an age such as 7d")
	cmd.Flags().Uint32Var(&limit, "limit", 10, "the most `rows` in each table, up to 500")
	return cmd
}

func costOf(s usage.Sum) string {
	switch {
	case s.Cost != nil:
		return money(*s.Cost)
	case s.PricedCost == 0:
		return "unknown"
	}
	return fmt.Sprintf("unknown (%s and %s)", money(s.PricedCost), render.Count(s.UnpricedCalls, "unpriced call"))
}

func money(amount float64) string {
	if amount > 0 && amount < 0.0001 {
		return "<0.0001"
	}
	return fmt.Sprintf("%.4f", amount)
}

func (a *app) showUsage(r usage.Report) {
	t := r.Total
	if t.Calls == 0 {
		a.out.Linef(render.Plain, "No model calls.")
		return
	}
	a.out.Linef(render.Plain, "%s, %d tokens in (%d cached), %d out. Cost: %s.", render.Count(t.Calls, "model call"), t.InputTokens, t.CachedTokens, t.OutputTokens, costOf(t))
	if t.UnpricedCalls > 0 {
		a.out.Linef(render.Dim, "Set input_price and output_price under [model] to price later calls.")
	}
	table := func(by string, rows []usage.Row) {
		if len(rows) == 0 {
			return
		}
		header, cells := []string{strings.ToUpper(by), "CALLS", "FAILED", "IN", "OUT", "COST"}, make([][]string, len(rows))
		if rows[0].Repo != "" {
			header = append(header, "REPO")
		}
		for i, row := range rows {
			cells[i] = []string{row.Name(), fmt.Sprint(row.Calls), fmt.Sprint(row.FailedCalls), fmt.Sprint(row.InputTokens), fmt.Sprint(row.OutputTokens), costOf(row.Sum), row.Repo}[:len(header)]
		}
		a.out.Blank()
		a.out.Table(header, cells)
		if n := r.Omitted["by"+by]; n > 0 {
			a.out.Linef(render.Dim, "And %d more; --limit shows them.", n)
		}
	}
	table("Model", r.ByModel)
	table("Task", r.ByTask)
	table("Session", r.BySession)
	table("Build", r.ByBuild)
	table("Day", r.ByDay)
}
