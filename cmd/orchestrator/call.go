package main

import (
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

// maxInputKiB is the most that any operation takes.
const maxInputKiB = 32 << 10

func (a *app) callCommand() *cobra.Command {
	var o client.Options
	cmd := &cobra.Command{
		Use:   "call OPERATION [JSON]",
		Short: "Call any operation",
		Long: `Call an operation and print its result, or its failure with exit status 1.
JSON is the input itself, - for stdin, or @FILE. "orchestrator tools" lists the
operations, and "orchestrator tools NAME" describes one's input.`,
		Example: `  orchestrator call builds.list '{"repo":"https://github.com/acme/widgets"}'
  orchestrator call --dry-run tickets.create @ticket.json`,
		Args:              named("OPERATION", "[JSON]"),
		ValidArgsFunction: a.completeOperations(),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			a.json = true
			input := jsontext.Value("{}")
			if len(args) == 2 {
				if input, err = readJSON(args[1]); err != nil {
					return err
				}
			}
			result, err := a.client.Raw(cmd.Context(), args[0], input, o)
			if err == nil {
				a.out.JSON(result)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "print what a write would do, and write nothing")
	cmd.Flags().StringVar(&o.IdempotencyKey, "idempotency-key", "", "a `key` that makes a repeat return the first result")
	choiceFlag(cmd, &o.Access, "access", "", "act at a lower level than the token's", levels...)
	return cmd
}

// readJSON reads an argument that is JSON, - or @FILE.
func readJSON(arg string) (data jsontext.Value, err error) {
	data = jsontext.Value(arg)
	if name, isFile := strings.CutPrefix(arg, "@"); isFile {
		var f *os.File
		if f, err = os.Open(name); err == nil {
			defer f.Close()
			data, err = text.Decode(f, maxInputKiB)
		}
	} else if arg == "-" {
		data, err = text.Decode(os.Stdin, maxInputKiB)
	}
	if err != nil {
		return nil, fault.Invalid("read the input: %v", err)
	}
	if err := json.Unmarshal(data, new(jsontext.Value)); err != nil {
		return nil, fault.Invalid("the input is not JSON (%v); in a shell, put single quotes around it", err)
	}
	return data, nil
}
