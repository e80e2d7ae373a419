package main

import (
	"github.com/spf13/cobra"

	"orchestrator/internal/fault"
	"orchestrator/internal/mcpface"
	"orchestrator/internal/repourl"
)

func (a *app) mcpCommand() *cobra.Command {
	var relay mcpface.Relay
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve the agent's tools to an MCP client, on stdio",
		Long: `Serve the agent's tools over the Model Context Protocol, on stdin and stdout.
A coding agent starts this command, which passes each call to the running daemon.
A call that an approval rule holds is refused, unless --client-approves is given.`,
		Example: `  orchestrator mcp --repo https://github.com/acme/widgets`,
		Args:    named(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			a.json = false // stdout is the protocol's
			if cmd.Flags().Changed("repo") {
				if relay.Repo, err = repoFilter(cmd.Context(), relay.Repo); err != nil {
					return err
				}
				if relay.Repo, err = repourl.Normalize(relay.Repo); err != nil {
					return fault.Invalid("--repo: %v", err)
				}
			}
			relay.Client = a.client
			return relay.ServeStdio(cmd.Context(), buildVersion().Version)
		},
	}
	cmd.Flags().StringVar(&relay.Repo, "repo", "", "work on the repository with this origin `URL`, or of the checkout at this path, alone")
	cmd.Flags().BoolVar(&relay.ClientApproves, "client-approves", false, "run the calls that a rule holds, because the client asks you first")
	choiceFlag(cmd, &relay.Access, "access", "", "act at a lower level than the token's", levels...)
	return cmd
}
