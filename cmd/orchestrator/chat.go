package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/prompt"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
)

const exitInterrupted = exitCode(128 + syscall.SIGINT)

func (a *app) chatCommand() *cobra.Command {
	var repo string
	cmd := &cobra.Command{
		Use:   "chat [SESSION]",
		Short: "Talk with the agent, a line at a time",
		Long: `Send each line as a message and stream the answers. With no SESSION, start a new
one. Ctrl-C cancels the turn in progress; at the prompt, it or Ctrl-D leaves.

On a terminal, chat asks about each call that needs approval. Piped lines are
only ever messages: the approval is printed and stays pending. With --json each
turn's outcome is one line, and nothing is asked.`,
		Args:              named("[SESSION]"),
		ValidArgsFunction: a.completeSessions(),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.ensureSession(cmd.Context(), strings.Join(args, ""), repo)
			if err != nil {
				return err
			}
			c := &repl{app: a, session: s, in: prompt.New(os.Stdin), interrupts: make(chan os.Signal, 1)}
			c.asks = c.in.Terminal && !a.json && render.IsTerminal(os.Stderr)
			signal.Notify(c.interrupts, os.Interrupt)
			defer signal.Stop(c.interrupts)
			return c.run(cmd.Context())
		},
	}
	repoFlag(cmd, &repo, newSessionRepo)
	return cmd
}

type repl struct {
	*app
	session    session.View
	in         *prompt.Reader
	interrupts chan os.Signal
	// asks says that a person can see a preview and answer it.
	asks   bool
	failed bool
}

func (c *repl) run(ctx context.Context) error {
	if c.asks {
		c.log.Linef(render.Dim, "Talking to %s on %s. Ctrl-C cancels a turn; Ctrl-D leaves.", c.session.ID, c.session.Repo)
	}
	err := c.converse(ctx, nil)
	for err == nil {
		var line string
		if line, err = c.read(ctx); err != nil || strings.TrimSpace(line) == "" {
			continue
		}
		err = c.converse(ctx, new(c.message(c.session, line)))
		if _, exits := errors.AsType[exitCode](err); err != nil && !exits && !errors.Is(err, io.EOF) && c.asks {
			c.fail(err) // a person can put it right and go on
			err = nil
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case c.asks:
		c.log.Linef(render.Dim, "To go on later: %s", c.hint("chat", c.session.ID))
	case c.failed:
		return exitCode(exitFailure)
	}
	return nil
}

func (c *repl) read(ctx context.Context) (string, error) {
	if c.asks {
		c.log.Blank()
		c.log.Text(render.Bold, "> ")
	}
	ctx, leave := context.WithCancel(ctx)
	defer c.onInterrupt(leave, leave)()
	defer leave()
	line, err := c.in.Line(ctx)
	if err != nil && c.asks {
		c.log.Blank()
	}
	switch {
	case errors.Is(err, context.Canceled) && c.asks:
		return "", io.EOF
	case errors.Is(err, context.Canceled):
		return "", exitInterrupted
	}
	return line, err
}

// onInterrupt calls first at a Ctrl-C and second at the next, until stop returns.
func (c *repl) onInterrupt(first, second func()) (stop func()) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for _, react := range []func(){first, second} {
			select {
			case <-done:
				return
			case <-c.interrupts:
				watching.Go(react)
			}
		}
	})
	return func() { close(done); watching.Wait() }
}

// converse makes a write, if there is one, and sees the turn through the approvals that it asks for.
func (c *repl) converse(ctx context.Context, w *write) (err error) {
	for {
		if w != nil {
			if err := c.turn(ctx, *w); err != nil {
				return err
			}
		}
		if !c.asks {
			return nil
		}
		if w, err = c.consent(ctx); w == nil || err != nil {
			return err
		}
	}
}

func (c *repl) turn(ctx context.Context, w write) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	// A cancel that overtook the write would find no turn to stop.
	stored, then, id := make(chan struct{}), w.stored, c.session.ID
	w.stored = func() {
		if close(stored); then != nil {
			then()
		}
	}
	stop := c.onInterrupt(func() {
		select {
		case <-ctx.Done():
		case <-stored:
			if _, err := client.Call[session.View](ctx, c.client, "sessions.cancel", client.Input{"session": id}); err != nil && ctx.Err() == nil {
				c.log.Linef(render.Red, "\nThe turn was not cancelled: %s. Ctrl-C again leaves.", err)
			}
		}
	}, leave)
	out, err := c.follow(ctx, &c.session, w, 0)
	left := ctx.Err() != nil
	leave()
	stop()
	switch {
	case left:
		return exitInterrupted
	case err != nil:
		c.session.PendingApprovals = nil // they may be what is wrong, and the next turn reads them again
		return err
	case c.json:
		c.out.JSONLine(out)
	case c.asks:
		c.showStop(out)
		return nil
	}
	if c.conclude(out) != nil {
		c.failed = true
	}
	if out.Cancelled && !c.in.Terminal {
		return exitCode(exitFailure) // the lines still to come were written for a turn that finished
	}
	return nil
}

// consent asks about the first pending approval, and returns the write that answers it.
func (c *repl) consent(ctx context.Context) (*write, error) {
	if len(c.session.PendingApprovals) == 0 {
		return nil, nil
	}
	p := c.session.PendingApprovals[0]
	asking, interrupted := context.WithCancel(ctx)
	defer interrupted()
	stop := c.onInterrupt(interrupted, interrupted)
	decision, err := c.ask(asking, c.in, p)
	stop()
	switch {
	case errors.Is(err, context.Canceled):
		after, err := client.Call[session.View](ctx, c.client, "sessions.cancel", client.Input{"session": c.session.ID})
		if err == nil {
			c.session = after.Value
			c.showStop(client.Outcome{Cancelled: true})
		}
		return nil, err
	case decision == "":
		c.log.Linef(render.Plain, "Left pending. To approve it later: %s", c.hint("approve", p.ID))
		return nil, err
	}
	return &write{op: "approvals.answer", input: client.Input{"id": p.ID, "decision": decision}}, nil
}
