package main

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/audit"
	"orchestrator/internal/client"
	"orchestrator/internal/fault"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
)

func (a *app) approvalsCommand() *cobra.Command {
	var repo, name string
	var pages paging
	cmd := &cobra.Command{
		Use:               "approvals [ID]",
		Short:             "List the calls that wait for a person",
		Long:              "List the pending approvals, oldest first, or show all of one.",
		Args:              named("[ID]"),
		ValidArgsFunction: a.completeApprovals(),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if len(args) == 1 && args[0] != "list" {
				p, err := a.findApproval(ctx, args[0])
				if err == nil && p.Session == "" {
					err = fault.Missing("approval %s is not pending", p.ID)
				}
				if err == nil {
					a.show(p, func() { a.showPending([]session.PendingApproval{p}) })
				}
				return err
			}
			repo, err := repoFilter(ctx, repo)
			if err != nil {
				return err
			}
			if name != "" {
				s, err := a.findSession(ctx, name)
				if err != nil {
					return err
				}
				name = s.Value.ID
			}
			found, err := list[sessions.Approvals](ctx, a.client, "approvals.list", "approvals", client.Input{}.With("repo", repo).With("session", name), pages)
			if err == nil {
				a.show(found.JSON, func() { a.listApprovals(found.Value) })
			}
			return err
		},
	}
	repoFlag(cmd, &repo, "only this `repository`'s")
	cmd.Flags().StringVar(&name, "session", "", "only those of the session with this `id`")
	_ = cmd.RegisterFlagCompletionFunc("session", a.completeSessions())
	pages.flags(cmd)
	cmd.AddCommand(a.approvalsReportCommand())
	return cmd
}

func (a *app) approvalsReportCommand() *cobra.Command {
	var repo, since string
	cmd := &cobra.Command{
		Use:     "report",
		Short:   "Count what became of the calls that each rule held",
		Example: "  orchestrator approvals report --since 30d",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			repo, err := repoFilter(cmd.Context(), repo)
			if err != nil {
				return err
			}
			r, err := client.Call[audit.Report](cmd.Context(), a.client, "approvals.report", client.Input{}.With("repo", repo).With("since", since))
			if err == nil {
				a.show(r.JSON, func() { a.showRules(r.Value) })
			}
			return err
		},
	}
	repoFlag(cmd, &repo, "only this `repository`'s")
	cmd.Flags().StringVar(&since, "since", "", sinceUsage)
	return cmd
}

func (a *app) showRules(r audit.Report) {
	if len(r.Rules) == 0 {
		a.out.Linef(render.Plain, "No rule has held a call.")
		return
	}
	rows := make([][]string, len(r.Rules))
	for i, c := range r.Rules {
		rows[i] = []string{c.Rule}
		for _, n := range []int{c.Approved, c.Edited, c.Denied, c.Expired, c.Cancelled, c.Pending} {
			rows[i] = append(rows[i], strconv.Itoa(n))
		}
	}
	a.out.Table([]string{"RULE", "APPROVED", "EDITED", "DENIED", "EXPIRED", "CANCELLED", "PENDING"}, rows)
}

func (a *app) listApprovals(found sessions.Approvals) {
	if len(found.Approvals) == 0 {
		a.out.Linef(render.Plain, "Nothing is waiting for approval.")
		return
	}
	rows, now := make([][]string, len(found.Approvals)), time.Now()
	for i, p := range found.Approvals {
		rows[i] = []string{p.ID, p.Session, p.Tool, render.Relative(p.ExpiresAt, now), p.Preview.Summary}
	}
	a.out.Table([]string{"ID", "SESSION", "TOOL", "EXPIRES", "WHAT"}, rows)
	if found.Cursor != "" {
		a.out.Linef(render.Dim, "The oldest %d of %d pending; --all lists the rest.", len(rows), found.Total)
	} else {
		a.out.Linef(render.Dim, "%d pending; `%s` shows each in full and asks.", len(rows), a.hint("approve"))
	}
}
