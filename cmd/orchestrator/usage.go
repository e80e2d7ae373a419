package main

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/render"
	"orchestrator/internal/usage"
)

func (a *app) usageCommand() *cobra.Command {
	var repo, session, since string
	var limit uint32
	var calls bool
	cmd := &cobra.Command{
		Use:     "usage",
		Short:   "Show tokens and cost by model, task, session, build and day",
		Example: "  orchestrator usage --since 7d\n  orchestrator usage --calls --since 1h",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			repo, err := repoFilter(ctx, repo)
			if err != nil {
				return err
			}
			session, missing, err := a.sessionFilter(ctx, session)
			if err != nil {
				return err
			}
			filter := client.Input{}.With("repo", repo).With("session", session).With("since", since)
			if calls {
				if !cmd.Flags().Changed("limit") {
					limit = math.MaxUint32
				}
				return a.listCalls(ctx, filter, int64(limit), missing)
			}
			filter["limit"] = limit
			r, err := client.Call[usage.Report](ctx, a.client, "usage.report", filter)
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
	cmd.Flags().StringVar(&since, "since", "", sinceUsage)
	cmd.Flags().Uint32Var(&limit, "limit", 10, "the most `rows` in each table, up to 500; --calls has no limit unless you give one")
	cmd.Flags().BoolVar(&calls, "calls", false, "list each model call, oldest first; with --json, one on each line")
	return cmd
}

// listCalls prints a page at a time. None is the error, if any, for finding nothing.
func (a *app) listCalls(ctx context.Context, filter client.Input, limit int64, none error) error {
	for {
		filter["limit"] = min(limit, 1000)
		r, err := client.Call[usage.Listing](ctx, a.client, "usage.calls", filter)
		if err != nil {
			return err
		} else if len(r.Value.Calls) == 0 {
			if none == nil && !a.json {
				a.out.Linef(render.Plain, "No model calls.")
			}
			return none
		}
		a.showCalls(r.Value.Calls)
		if limit -= int64(len(r.Value.Calls)); limit == 0 || r.Value.Cursor == "" {
			return nil
		}
		filter["cursor"] = r.Value.Cursor
	}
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

func (a *app) showCalls(calls []usage.Entry) {
	var cells [][]string
	for i, c := range calls {
		if a.json {
			a.out.JSONLine(&calls[i])
			continue
		}
		cells = append(cells, []string{c.At.Format(time.RFC3339), c.Decision, c.Task, c.Model, fmt.Sprint(c.InputTokens), fmt.Sprint(c.OutputTokens),
			costOf(usage.Total([]usage.Call{c.Call})), strings.TrimSuffix(c.Outcome+": "+c.Failure, ": "), c.Repo})
	}
	if cells != nil {
		a.out.Table([]string{"AT", "DECISION", "TASK", "MODEL", "IN", "OUT", "COST", "ENDED", "REPO"}, cells)
	}
}
