package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"orchestrator/internal/client"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/render"
	"orchestrator/internal/suggest"
)

func (a *app) toolsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "tools [NAME]",
		Short:             "List the operations, or describe one",
		Long:              "List the daemon's operations. NAME is an operation to describe, or the start of some, such as builds.",
		Args:              named("[NAME]"),
		ValidArgsFunction: a.completeOperations(),
		RunE: func(cmd *cobra.Command, args []string) error {
			all, err := client.Call[registry.Listing](cmd.Context(), a.client, "tools.list", client.Input{})
			if err != nil {
				return err
			}
			name := strings.ToLower(strings.Join(args, ""))
			var known []string
			var matches registry.Listing
			for _, op := range all.Value.Tools {
				if op.Name == name {
					a.show(op, func() { a.describeTool(op) })
					return nil
				}
				if known = append(known, op.Name); strings.HasPrefix(op.Name, name) {
					matches.Tools = append(matches.Tools, op)
				}
			}
			if len(matches.Tools) == 0 {
				return fault.Missing("there is no operation %.80q%s", name, suggest.Hint(name, known))
			}
			a.show(matches, func() { a.listTools(matches.Tools) })
			return nil
		},
	}
}

func (a *app) listTools(ops []registry.Description) {
	rows := make([][]string, len(ops))
	for i, op := range ops {
		first, _, _ := strings.Cut(op.Description, ". ")
		rows[i] = []string{op.Name, string(op.Level), yesNo(op.Agent), strings.TrimSuffix(first, ".")}
	}
	a.out.Table([]string{"NAME", "LEVEL", "AGENT", "DESCRIPTION"}, rows)
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func (a *app) describeTool(op registry.Description) {
	a.out.Linef(render.Bold, "%s", op.Name)
	a.out.Linef(render.Plain, "%s\n", op.Description)
	rule := ""
	if op.Discriminator != "" {
		rule = op.Name + ":" + strings.ToUpper(op.Discriminator)
	}
	a.out.Fields("", [][2]string{{"Level", string(op.Level)}, {"Read-only", yesNo(op.Hints.ReadOnly)}, {"Agent's tool", yesNo(op.Agent)}, {"Approval rule", rule},
		{"Verifiers", strings.Join(op.Verifiers, ", ")}}...)
	schema := gjson.ParseBytes(op.Schema)
	required := words(schema.Get("required"))
	for name, field := range schema.Get("properties").ForEach {
		facts := words(field.Get("type"))
		if enum := words(field.Get("enum")); len(enum) > 0 {
			facts = []string{strings.Join(enum, " | ")}
		}
		if slices.Contains(required, name.Str) {
			facts = append(facts, "required")
		}
		if initial := field.Get("default"); initial.Exists() {
			facts = append(facts, "default "+initial.String())
		}
		a.out.Text(render.Bold, "\n  "+name.Str)
		a.out.Linef(render.Dim, "  %s", strings.Join(facts, ", "))
		a.out.Block(render.Plain, "      ", field.Get("description").Str)
	}
}

func words(list gjson.Result) (out []string) {
	for _, item := range list.Array() {
		out = append(out, fmt.Sprint(item))
	}
	return out
}
