package main

import (
	"context"
	"crypto/rand"
	"time"

	"orchestrator/internal/client"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
)

// patience is how long a command that waits for a turn also waits for a daemon that has gone.
const patience = 2 * time.Minute

// open starts a stream for a transcript.
func (a *app) open(ctx context.Context, t *render.Transcript, after int64, limit time.Duration) (*client.Stream, error) {
	return a.client.Follow(ctx, client.Follow{Session: t.Session.ID, After: after, Live: !a.json,
		Patience: client.Patience{Limit: limit, Away: func(away bool) { t.Break(); a.noteAway(away) }}})
}

func (a *app) noteAway(away bool) {
	if away {
		a.log.Linef(render.Dim, "(lost the daemon; waiting for it to come back)")
	} else {
		a.log.Linef(render.Dim, "(the daemon is back)")
	}
}

// write is a call that sets a turn going.
type write struct {
	op    string
	input client.Input
	// stored, if set, is called once the daemon has acknowledged the write.
	stored func()
}

// send makes a write once, even if the daemon dies between storing it and saying so.
func (a *app) send(ctx context.Context, w write) (sessions.Receipt, error) {
	var receipt client.Result[sessions.Receipt]
	once := client.Options{IdempotencyKey: rand.Text()}
	err := client.Patience{Limit: patience, Away: a.noteAway}.Do(ctx, func() (err error) {
		receipt, err = client.CallWith[sessions.Receipt](ctx, a.client, w.op, w.input, once)
		return err
	})
	if err == nil && w.stored != nil {
		w.stored()
	}
	return receipt.Value, err
}

// follow makes a write, and shows the session from the event after s.Seq until the turn comes to rest.
// A wait that is not zero bounds the time after the write, and leaves the outcome running when it ends.
func (a *app) follow(ctx context.Context, s *session.View, w write, wait time.Duration) (out client.Outcome, _ error) {
	streaming, stop := context.WithCancel(ctx)
	defer stop()
	t := render.NewTranscript(a.out, a.log, *s)
	defer t.Break()
	// The stream opens first, so that the answer's first words are not missed.
	stream, err := a.open(streaming, t, s.Seq, patience)
	if err != nil {
		return out, err
	}
	defer stream.Close()
	receipt, err := a.send(ctx, w)
	if err != nil {
		return out, err
	}
	if wait > 0 {
		defer time.AfterFunc(wait, stop).Stop()
	}
	out, err = stream.Settle(receipt, w.op == "sessions.post", func(item client.Item) {
		if !a.json && item.Event.Seq != receipt.Seq {
			t.Show(item.Event, item.Live)
		}
	})
	s.Seq, s.Progress = stream.Cursor(), out.Progress
	if streaming.Err() != nil && ctx.Err() == nil {
		return out, nil
	}
	if client.Transient(err) {
		err = client.Unreachable("%v. What you sent is stored, and the turn goes on when the daemon is back", err)
	}
	return out, err
}

// conclude says how a turn came to rest, and what to do next.
func (a *app) conclude(out client.Outcome) error {
	if !a.json {
		a.showPending(out.PendingApprovals)
		a.showStop(out)
	}
	if out.LastFailure != nil || out.Cancelled {
		return exitCode(exitFailure)
	}
	return nil
}

func (a *app) showPending(pending []session.PendingApproval) {
	for _, p := range pending {
		a.out.Blank()
		a.out.Approval(p, time.Now())
		a.out.Linef(render.Plain, "To approve: %s", a.hint("approve", p.ID))
		a.out.Linef(render.Plain, "To deny:    %s", a.hint("deny", p.ID))
	}
}

func (a *app) showStop(out client.Outcome) {
	switch s := out.Suspension; {
	case out.LastFailure != nil:
		a.log.Linef(render.Red, "The turn failed (%s): %s", string(out.LastFailure.Kind), out.LastFailure.Error)
		a.log.Linef(render.Plain, "%s Then `%s` tries it again.", out.LastFailure.Kind.Remedy(), a.hint("sessions resume", out.Session))
	case out.Cancelled:
		a.log.Linef(render.Yellow, "The turn was cancelled.")
	case out.Status == session.Running:
		a.log.Linef(render.Plain, "The turn is still running; `%s` follows it.", a.hint("tail", out.Session))
	case s != nil && s.Cause == session.Restore:
		a.sayHeld(out.Session)
	case s != nil && s.Cause == session.Budget:
		a.log.Linef(render.Yellow, "%s", render.BudgetStop(s, time.Now()))
		if s.Limit != session.TokenLimit {
			a.log.Linef(render.Plain, "Another message continues it, as does `%s`.", a.hint("sessions resume", out.Session))
		}
	}
}
