package main

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/failures"
	"orchestrator/internal/render"
)

func (a *app) failuresCommand() *cobra.Command {
	var repo string
	var pages paging
	cmd := &cobra.Command{
		Use:   "failures [CAUSE]",
		Short: "List the causes of build failures",
		Long:  "List the causes of a repository's build failures, latest first, or show one with its occurrences.",
		Args:  named("[CAUSE]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			repo, err := repoOf(ctx, repo)
			if err != nil {
				return err
			}
			if len(args) == 1 && args[0] != "list" {
				found, err := client.Call[failures.Failure](ctx, a.client, "failures.get", client.Input{"repo": repo, "cause": args[0]})
				if err == nil {
					a.show(found.JSON, func() { a.showFailure(found.Value) })
				}
				return err
			}
			found, err := list[failures.Listing](ctx, a.client, "failures.list", "failures", client.Input{"repo": repo}, pages)
			if err == nil {
				a.show(found.JSON, func() { a.listFailures(found.Value) })
			}
			return err
		},
	}
	repoFlag(cmd, &repo, "the `repository` (default this checkout's)")
	pages.flags(cmd)
	return cmd
}

func (a *app) listFailures(found failures.Listing) {
	if len(found.Failures) == 0 {
		a.out.Linef(render.Plain, "No build has failed.")
		return
	}
	rows, now := make([][]string, len(found.Failures)), time.Now()
	for i, f := range found.Failures {
		rows[i] = []string{strconv.FormatInt(f.Count, 10), render.Relative(f.LastAt, now), cmp.Or(f.Ticket, "-"), cmp.Or(f.Session, "-"), failureNotes(f, now), f.Cause}
	}
	a.out.Table([]string{"COUNT", "LAST", "TICKET", "SESSION", "NOTES", "CAUSE"}, rows)
	if found.Cursor != "" {
		a.out.Linef(render.Dim, "The latest %d; --all lists the rest.", len(rows))
	}
}

func failureNotes(f failures.Failure, now time.Time) string {
	var notes []string
	note := func(applies bool, words string) {
		if applies {
			notes = append(notes, words)
		}
	}
	note(f.DefaultBranch, "default branch")
	note(f.Flaky, "flaky")
	note(f.TicketClosed, "ticket closed")
	note(f.Waiting && f.WaitingUntil.IsZero(), "waiting")
	note(!f.WaitingUntil.IsZero(), "over budget, starts "+render.Relative(f.WaitingUntil, now))
	return cmp.Or(strings.Join(notes, ", "), "-")
}

func (a *app) showFailure(f failures.Failure) {
	a.listFailures(failures.Listing{Failures: []failures.Failure{f}})
	a.out.Linef(render.Plain, "")
	for _, test := range f.Tests {
		a.out.Linef(render.Plain, "Failing test: %s", test)
	}
	rows, now := make([][]string, len(f.Occurrences)), time.Now()
	for i, o := range f.Occurrences {
		rows[i] = []string{render.Relative(o.At, now), o.Build, cmp.Or(o.Phase, "-"), cmp.Or(o.Branch, "-"), cmp.Or(o.Commit, "-")}
	}
	a.out.Table([]string{"WHEN", "BUILD", "PHASE", "BRANCH", "COMMIT"}, rows)
}
