package main

import (
	"strings"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/registry"
	"orchestrator/internal/render"
)

// coverage says which tools' results are checked.
type coverage struct {
	// Tools are the agent's, and any other operation that has a verifier.
	Tools []toolCoverage `json:"tools"`
	// UnverifiedWrites are the agent's writing tools that have none.
	UnverifiedWrites []string `json:"unverifiedWrites"`
}

type toolCoverage struct {
	Name      string   `json:"name"`
	Writes    bool     `json:"writes"`
	Verifiers []string `json:"verifiers"`
}

func (a *app) verifiersCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verifiers",
		Short: "Show which tools' results are checked, and the writing tools with no check",
		Args:  named(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			all, err := client.Call[registry.Listing](cmd.Context(), a.client, "tools.list", client.Input{})
			if err != nil {
				return err
			}
			var c coverage
			for _, op := range all.Value.Tools {
				if op.Agent || len(op.Verifiers) > 0 {
					c.Tools = append(c.Tools, toolCoverage{op.Name, !op.Hints.ReadOnly, op.Verifiers})
				}
				if op.Agent && !op.Hints.ReadOnly && len(op.Verifiers) == 0 {
					c.UnverifiedWrites = append(c.UnverifiedWrites, op.Name)
				}
			}
			a.show(c, func() { a.showCoverage(c) })
			return nil
		},
	}
}

func (a *app) showCoverage(c coverage) {
	var rows [][]string
	for _, tool := range c.Tools {
		if len(tool.Verifiers) > 0 {
			rows = append(rows, []string{tool.Name, yesNo(tool.Writes), strings.Join(tool.Verifiers, ", ")})
		}
	}
	if len(rows) == 0 {
		a.out.Linef(render.Plain, "No tool has a verifier. Add [[verifiers]] to the config to check results.")
	} else {
		a.out.Table([]string{"TOOL", "WRITES", "VERIFIERS"}, rows)
		a.out.Blank()
		a.out.Linef(render.Plain, "Tools with a verifier: %d of %d.", len(rows), len(c.Tools))
	}
	if len(c.UnverifiedWrites) > 0 {
		a.out.Blank()
		a.out.Linef(render.Bold, "Writing tools with no verifier:")
		a.out.Block(render.Plain, "  ", strings.Join(c.UnverifiedWrites, "\n"))
	}
}
