package main

import (
	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/render"
	"orchestrator/internal/retention"
)

// sessionsPurgeCommand takes no prefix of an id: run twice, it would find another session.
func (a *app) sessionsPurgeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "purge SESSION", Short: "Delete an archived session for good, by its whole id", Args: named("SESSION"), ValidArgsFunction: a.completeSessions(),
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := client.Call[retention.Result](cmd.Context(), a.client, "sessions.purge", client.Input{"session": args[0]})
			if err == nil {
				a.show(r.JSON, func() {
					a.out.Linef(render.Plain, "Purged session %s and its %s.", r.Value.Session, render.Count(int(r.Value.Events), "event"))
				})
			}
			return err
		},
	}
}
