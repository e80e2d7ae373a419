package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"orchestrator/internal/audit"
	"orchestrator/internal/client"
	"orchestrator/internal/render"
	"orchestrator/internal/text"
)

const sinceUsage = "only from this `time` on: a date, an RFC 3339 time, or an age such as 7d"

func (a *app) auditCommand() *cobra.Command {
	var repo, session, tool, status, actor, since string
	var lines bool
	var pages paging
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "List who called what, and how it ended",
		Long:    "List the calls on every face and by every session, newest first. It takes an admin's token.",
		Example: "  orchestrator audit --status denied --since 7d\n  orchestrator audit --all --jsonl > audit.jsonl",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			repo, err := repoFilter(ctx, repo)
			if err != nil {
				return err
			}
			session, _, err := a.sessionFilter(ctx, session)
			if err != nil {
				return err
			}
			input := client.Input{}.With("repo", repo).With("session", session).With("tool", tool).With("status", status).With("actor", actor).With("since", since)
			if lines {
				return a.auditLines(ctx, input, pages)
			}
			found, err := list[audit.Listing](ctx, a.client, "audit.list", "entries", input, pages)
			if err == nil {
				a.show(found.JSON, func() { a.listAudit(found.Value) })
			}
			return err
		},
	}
	repoFlag(cmd, &repo, "only this `repository`'s")
	cmd.Flags().StringVar(&session, "session", "", "only calls by or on the session with this `id`")
	_ = cmd.RegisterFlagCompletionFunc("session", a.completeSessions())
	cmd.Flags().StringVar(&tool, "tool", "", "only this `operation`")
	choiceFlag(cmd, &status, "status", "", "only calls that ended so", "success", "error", "denied", "dry-run")
	cmd.Flags().StringVar(&actor, "actor", "", "only calls by, or on behalf of, the token with this `name`")
	cmd.Flags().StringVar(&since, "since", "", sinceUsage)
	cmd.Flags().BoolVar(&lines, "jsonl", false, "print JSON Lines, one call to a line")
	pages.flags(cmd)
	return cmd
}

// auditLines prints each page as it comes, so that an export of any length takes little memory.
func (a *app) auditLines(ctx context.Context, input client.Input, pages paging) error {
	if input["limit"] = pages.limit; pages.all {
		input["limit"] = 1000
	}
	for {
		page, err := client.Call[audit.Listing](ctx, a.client, "audit.list", input)
		if err != nil {
			return err
		}
		for _, e := range page.Value.Entries {
			a.out.JSONLine(e)
		}
		if input["cursor"] = page.Value.Cursor; !pages.all || page.Value.Cursor == "" || a.out.Err() != nil {
			return nil //nolint:nilerr // main reports a failed write
		}
	}
}

func (a *app) listAudit(found audit.Listing) {
	rows := make([][]string, len(found.Entries))
	for i, e := range found.Entries {
		who := cmp.Or(e.Actor.ID, "(unknown)")
		if e.Actor.Via != "" {
			who += " via " + e.Actor.Via
		}
		what := cmp.Or(e.Error, string(e.Input))
		if e.Status == audit.DryRun {
			what = cmp.Or(gjson.GetBytes(e.Output, "preview.summary").Str, what)
		}
		rows[i] = []string{e.TS.Local().Format(time.DateTime), who, e.Face, e.Tool, string(e.Status), fmt.Sprint(e.DurationMs), text.Line(what, 80)}
	}
	if len(rows) == 0 {
		a.out.Linef(render.Plain, "No calls.")
	} else {
		a.out.Table([]string{"TIME", "ACTOR", "FACE", "TOOL", "STATUS", "MS", "WHAT"}, rows)
	}
	if found.Cursor != "" {
		a.out.Linef(render.Dim, "The newest %d; --all lists the rest.", len(rows))
	}
	if found.Dropped > 0 {
		a.out.Linef(render.Dim, "Calls that came too fast to get a row: %d.", found.Dropped)
	}
}
