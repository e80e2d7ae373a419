package main

import (
	"context"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
)

func (a *app) tailCommand() *cobra.Command {
	var noFollow bool
	var after uint32
	cmd := &cobra.Command{
		Use:   "tail SESSION",
		Short: "Print a session's transcript, and follow it",
		Long: `Print what has happened in a session, and then what happens, until it is archived.
If the daemon restarts, tail waits for it and misses nothing. With --json each
stored event is one line.`,
		Args:              named("SESSION"),
		ValidArgsFunction: a.completeSessions(),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.findSession(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.tail(cmd.Context(), s.Value, min(int64(after), s.Value.Seq), !noFollow && s.Value.Status != session.StatusArchived)
		},
	}
	cmd.Flags().BoolVar(&noFollow, "no-follow", false, "stop at the end of what is stored")
	cmd.Flags().Uint32Var(&after, "after", 0, "start after the event with this `seq`")
	return cmd
}

func (a *app) tail(ctx context.Context, s session.View, after int64, follow bool) error {
	t := render.NewTranscript(a.out, a.out, s)
	t.Full = true
	defer t.Break()
	wait := patience
	if follow {
		wait = 0
	}
	stream, err := a.open(ctx, t, after, wait)
	if err != nil {
		return err
	}
	defer stream.Close()
	for (follow || stream.Cursor() < s.Seq) && a.out.Err() == nil {
		var item client.Item
		if item, err = stream.Next(); err != nil {
			return err
		}
		if !a.json {
			t.Show(item.Event, item.Live)
		} else if item.Live == nil {
			a.out.JSONLine(item.JSON)
		}
		if _, archived := item.Event.Payload.(*session.Archived); archived {
			break
		}
	}
	return nil
}
