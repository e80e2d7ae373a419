package main

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/fault"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
)

func (a *app) sessionsRequestCommand() *cobra.Command {
	cmd := a.onSession("request SESSION SEQ", "Print the exact model request behind a step", func(ctx context.Context, s client.Result[session.View], args []string) error {
		seq, err := strconv.ParseInt(args[0], 10, 64)
		if err != nil {
			return fault.Invalid("SEQ is the number of a step.completed, which `%s` lists", a.hint("sessions", "events", s.Value.ID))
		}
		r, err := client.Call[sessions.Request](ctx, a.client, "sessions.request", client.Input{"session": s.Value.ID, "seq": seq})
		if err == nil {
			a.show(r.JSON, func() { fmt.Fprintln(os.Stdout, r.Value.Body) }) // JSON of cleaned text, so safe for a terminal as it is
		}
		return err
	})
	cmd.Args = named("SESSION", "SEQ")
	return cmd
}

func (a *app) sessionsForkCommand() *cobra.Command {
	var id string
	var seq uint32
	cmd := a.onSession("fork SESSION", "Start a session with another's history", func(ctx context.Context, from client.Result[session.View], _ []string) error {
		input := client.Input{"session": from.Value.ID}.With("id", id)
		if seq > 0 {
			input["seq"] = seq
		}
		return a.changeSession(ctx, "sessions.fork", input, func(s session.View) string { return fmt.Sprintf("Created session %s: %s.", s.ID, s.Title) })
	})
	cmd.Flags().StringVar(&id, "id", "", "the new session's `id`")
	cmd.Flags().Uint32Var(&seq, "at", 0, "the `seq` of the last event to take (default the latest)")
	return cmd
}
