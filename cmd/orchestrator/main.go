// Command orchestrator is the daemon, and the client that people and CI use to talk to it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/fault"
	"orchestrator/internal/render"
)

func main() { os.Exit(run(context.Background(), os.Args[1:])) }

const (
	exitFailure = 1
	exitUsage   = 2
)

// exitCode ends the program with a code, once the command has said what there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// app is what the commands share.
type app struct {
	// out has results, and log has what is said about them.
	out, log *render.Writer
	client   *client.Client
	json     bool
	dataDir  string
}

func run(ctx context.Context, args []string) int {
	a := &app{out: render.New(os.Stdout, os.Getenv), log: render.New(os.Stderr, os.Getenv)}
	a.client = client.New(func() (client.Endpoint, error) { return locate(a.dataDir, os.Getenv) })
	root, parsed := a.root(), false
	root.SetArgs(args)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		if err = a.out.Err(); err == nil {
			return 0
		}
		a.json = false // stdout is what failed
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if !parsed {
		a.json = a.json || slices.Contains(args, "--json")
		a.fail(fault.Invalid("%v\nUsage: %s\nRun `%s --help` for more.", err, cmd.UseLine(), cmd.CommandPath()))
		return exitUsage
	}
	a.fail(err)
	return exitFailure
}

func (a *app) fail(err error) {
	if !a.json {
		a.log.Linef(render.Red, "orchestrator: %s", err)
		return
	}
	failure, ok := errors.AsType[*fault.Error](err)
	if !ok {
		failure = fault.New(fault.Internal, "%v", err)
	}
	a.out.JSONLine(failure)
}

// show prints a result: its JSON if that was asked for, and else for a person.
func (a *app) show(result any, forPerson func()) {
	if a.json {
		a.out.JSON(result)
	} else {
		forPerson()
	}
}
