package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/fault"
	"orchestrator/internal/prompt"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
	"orchestrator/internal/text"
)

// answering is what approve and deny have in common.
type answering struct {
	reason string
	wait   time.Duration
	noWait bool
}

func (o *answering) flags(cmd *cobra.Command, reason string) {
	cmd.Flags().StringVar(&o.reason, "reason", "", reason)
	cmd.Flags().DurationVar(&o.wait, "wait", time.Minute, "how long to follow the turn afterwards")
	cmd.Flags().BoolVar(&o.noWait, "no-wait", false, "return once the answer is stored")
}

func (a *app) approveCommand() *cobra.Command {
	var o answering
	var input string
	cmd := &cobra.Command{
		Use:   "approve [ID]",
		Short: "Let a held call run",
		Long: `Approve one held call, and show how its turn goes on. ID may be the start of an
id, in any case. With no ID, show each pending approval in full and ask.`,
		Args: cobra.MatchAll(named("[ID]"), func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && (a.json || cmd.Flags().Changed("input")) {
				return errors.New("--input and --json need an ID")
			}
			return nil
		}),
		ValidArgsFunction: a.completeApprovals(),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return a.review(cmd.Context(), o)
			}
			var edited jsontext.Value
			if cmd.Flags().Changed("input") {
				if edited, err = readJSON(input); err != nil {
					return err
				}
			}
			return a.answerByID(cmd.Context(), args[0], session.Approve, edited, o)
		},
	}
	cmd.Flags().StringVar(&input, "input", "", "run the call with these arguments instead, whole: `JSON`, - or @FILE")
	o.flags(cmd, "a `note` to store with the answer")
	return cmd
}

// answered is what approve and deny print as JSON.
type answered struct {
	ID       string           `json:"id"`
	Decision session.Decision `json:"decision"`
	client.Outcome
}

func (a *app) answerByID(ctx context.Context, prefix string, decision session.Decision, edited jsontext.Value, o answering) error {
	p, err := a.findApproval(ctx, prefix)
	if err != nil {
		return err
	}
	out, err := a.answer(ctx, p, decision, edited, o)
	if err != nil {
		return err
	}
	a.show(answered{p.ID, decision, out}, func() {})
	return a.conclude(out)
}

func (a *app) answer(ctx context.Context, p session.PendingApproval, decision session.Decision, edited jsontext.Value, o answering) (client.Outcome, error) {
	w := write{op: "approvals.answer", input: client.Input{"id": p.ID, "decision": decision}.With("reason", o.reason)}
	style, verb, what := render.Green, "Approved", text.Line(p.Preview.Summary, 1000)
	if decision == session.Deny {
		style, verb = render.Yellow, "Denied"
	}
	if edited != nil {
		w.input["input"], what = edited, p.Tool+" with your input in place of the agent's."
	}
	if !a.json {
		w.stored = func() { a.out.Linef(style, "%s %s: %s", verb, p.ID, what) }
	}
	if o.noWait || o.wait <= 0 || p.Session == "" {
		receipt, err := a.send(ctx, w)
		return client.Outcome{Receipt: receipt}, err
	}
	s, err := a.client.Session(ctx, p.Session)
	if err != nil {
		return client.Outcome{}, err
	}
	out, err := a.follow(ctx, &s.Value, w, o.wait)
	if err == nil && !a.json && out.Status == session.Idle && out.LastFailure == nil && !out.Cancelled {
		a.log.Linef(render.Dim, "The turn completed.")
	}
	return out, err
}

// ask shows an approval and returns the person's decision, which is empty if they leave it.
func (a *app) ask(ctx context.Context, in *prompt.Reader, p session.PendingApproval) (session.Decision, error) {
	// The preview goes where the question does, so that nobody is asked about what was redirected away.
	a.log.Blank()
	a.log.Approval(p, time.Now())
	reply, err := in.Ask(ctx, a.log, "Approve? [y approves, n denies, Enter leaves it pending]")
	return map[prompt.Answer]session.Decision{prompt.Yes: session.Approve, prompt.No: session.Deny}[reply], err
}

// review asks about each approval that is pending, oldest first.
func (a *app) review(ctx context.Context, o answering) (worst error) {
	var in *prompt.Reader
	for cursor := ""; ; {
		// One at a time, since others answer too, and a turn that goes on may ask for more.
		next, err := client.Call[sessions.Approvals](ctx, a.client, "approvals.list", client.Input{"limit": 1}.With("cursor", cursor))
		switch {
		case err != nil:
			return err
		case len(next.Value.Approvals) == 0 && next.Value.Cursor != "":
			cursor = next.Value.Cursor
			continue
		case len(next.Value.Approvals) == 0:
			if in == nil {
				a.listApprovals(next.Value)
			}
			return worst
		case in == nil:
			in = prompt.New(os.Stdin)
			a.log.Linef(render.Plain, "%s waiting.", render.Count(next.Value.Total, "approval"))
		}
		p := next.Value.Approvals[0]
		cursor = p.ID
		decision, err := a.ask(ctx, in, p)
		if errors.Is(err, io.EOF) {
			err = errors.New("no answer came")
		}
		if err != nil {
			return fault.Invalid("%v, so %s is still pending; to approve it without a question, run `%s`", err, p.ID, a.hint("approve", p.ID))
		}
		if decision == "" {
			a.log.Linef(render.Dim, "Left pending.")
			continue
		}
		out, err := a.answer(ctx, p, decision, nil, o)
		if client.IsKind(err, fault.Conflict) {
			a.fail(err)
			worst = exitCode(exitFailure)
			continue
		} else if err != nil {
			return err
		}
		out.PendingApprovals = nil // their turn comes
		worst = cmp.Or(a.conclude(out), worst)
	}
}
