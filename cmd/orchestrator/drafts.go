package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/drafts"
	"orchestrator/internal/render"
)

func (a *app) draftsCommand() *cobra.Command {
	var repo string
	var pages paging
	cmd := &cobra.Command{
		Use:   "drafts [ID]",
		Short: "Read the memos and emails that the agent drafted",
		Long:  "List a repository's drafts, newest first, or show one in full. Nothing sends a draft.",
		Args:  named("[ID]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			repo, err := repoOf(ctx, repo)
			if err != nil {
				return err
			}
			input, show := client.Input{"repo": repo}, a.listDrafts
			if len(args) == 1 && args[0] != "list" && args[0] != "" {
				input["id"], show = args[0], a.showDrafts
			}
			found, err := list[drafts.Listing](ctx, a.client, "drafts.list", "drafts", input, pages)
			if err == nil {
				a.show(found.JSON, func() { show(found.Value) })
			}
			return err
		},
	}
	repoFlag(cmd, &repo, "the `repository` (default this checkout's)")
	pages.flags(cmd)
	return cmd
}

func (a *app) listDrafts(found drafts.Listing) {
	if len(found.Drafts) == 0 {
		a.out.Linef(render.Plain, "There are no drafts.")
		return
	}
	rows, now := make([][]string, len(found.Drafts)), time.Now()
	for i, d := range found.Drafts {
		rows[i] = []string{d.ID, d.Kind, render.Relative(d.CreatedAt, now), cmp.Or(d.To, "-"), d.Title}
	}
	a.out.Table([]string{"ID", "KIND", "WRITTEN", "TO", "TITLE"}, rows)
	if found.Cursor != "" {
		a.out.Linef(render.Dim, "The latest %d; --all lists the rest.", len(rows))
	}
}

func (a *app) showDrafts(found drafts.Listing) {
	for _, d := range found.Drafts {
		a.out.Linef(render.Dim, "%s: %s by %s %s, %s, not sent", d.ID, d.Kind, d.Author.Kind, d.Author.ID, render.Relative(d.CreatedAt, time.Now()))
		if d.To != "" {
			a.out.Linef(render.Plain, "To: %s", d.To)
		}
		a.out.Linef(render.Plain, "Title: %s", d.Title)
		a.out.Linef(render.Plain, "")
		a.out.Block(render.Plain, "", d.Body)
	}
}
