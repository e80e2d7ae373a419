package main

import (
	"github.com/spf13/cobra"

	"orchestrator/internal/session"
)

func (a *app) denyCommand() *cobra.Command {
	var o answering
	cmd := &cobra.Command{
		Use:               "deny ID",
		Short:             "Refuse a held call",
		Long:              "Deny one held call, and show how its turn goes on. ID may be the start of an id, in any case.",
		Args:              named("ID"),
		ValidArgsFunction: a.completeApprovals(),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.answerByID(cmd.Context(), args[0], session.Deny, nil, o)
		},
	}
	o.flags(cmd, "the `reason`, which the agent is told")
	return cmd
}
