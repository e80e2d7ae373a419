package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

var levels = []string{"viewer", "operator", "admin", "reporter"}

// choice is a flag that takes one of a few words.
type choice struct {
	value   *string
	allowed []string
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "string" }

func (c choice) Set(s string) error {
	if s = strings.ToLower(s); !slices.Contains(c.allowed, s) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = s
	return nil
}

func choiceFlag(cmd *cobra.Command, value *string, name, initial, usage string, allowed ...string) {
	*value = initial
	cmd.Flags().Var(choice{value, allowed}, name, usage+": "+strings.Join(allowed, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

// named checks a command's arguments against their names, of which those in
// brackets are optional. An empty one is refused: it is usually an unset shell
// variable, and as a prefix it would match anything.
func named(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q; put quotes around text that has spaces", args[len(names)])
		}
		for i, name := range names {
			switch {
			case i >= len(args) && name[0] != '[':
				return fmt.Errorf("%s is missing", name)
			case i < len(args) && strings.TrimSpace(args[i]) == "":
				return fmt.Errorf("%s is empty", strings.Trim(name, "[]"))
			}
		}
		return nil
	}
}
