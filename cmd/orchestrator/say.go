package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/fault"
	"orchestrator/internal/render"
	"orchestrator/internal/repourl"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

const newSessionRepo = "the `repository` of a new session, as a URL or a checkout's path (default this checkout's)"

func (a *app) sayCommand() *cobra.Command {
	var repo string
	var noWait bool
	cmd := &cobra.Command{
		Use:   "say SESSION TEXT",
		Short: "Send the agent a message and print its answer",
		Long: `Send a message and stream the answer to stdout, with tool calls on stderr.
TEXT is the message, or - to read it from stdin. Put -- before one that starts with a dash.

SESSION is an id or, without --repo, the start of one. A session that does not
exist is created. The exit status is 1 if the turn fails or is cancelled.
Interrupting this command leaves the turn running.`,
		Example: `  orchestrator say oncall "Why is main red?"
  git diff | orchestrator say review -`,
		Args:              named("SESSION", "TEXT"),
		ValidArgsFunction: a.completeSessions(),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			message, err := readMessage(args[1])
			if err != nil {
				return err
			}
			s, err := a.ensureSession(ctx, args[0], repo)
			if err != nil {
				return err
			}
			if noWait {
				return a.post(ctx, s, message)
			}
			out, err := a.follow(ctx, &s, a.message(s, message), 0)
			if err != nil {
				return err
			}
			a.show(out, func() {})
			return a.conclude(out)
		},
	}
	repoFlag(cmd, &repo, newSessionRepo)
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the message is stored")
	return cmd
}

// readMessage refuses early what the daemon would, so that a bad message creates no session.
func readMessage(arg string) (string, error) {
	if arg == "-" {
		data, err := text.Decode(os.Stdin, session.MaxMessage>>10)
		if err != nil {
			return "", fault.Invalid("read the message from stdin: %v", err)
		}
		arg = string(data)
	}
	if strings.TrimSpace(text.Clean(arg)) == "" {
		return "", fault.Invalid("the message is empty")
	}
	return arg, nil
}

func (a *app) message(s session.View, text string) write {
	w := write{op: "sessions.post", input: client.Input{"session": s.ID, "text": text}}
	if len(s.PendingApprovals) > 0 {
		w.stored = func() {
			a.log.Linef(render.Yellow, "The message is stored, but it approves nothing. The agent reads it once the approval is answered.")
		}
	}
	return w
}

func (a *app) post(ctx context.Context, s session.View, text string) error {
	receipt, err := a.send(ctx, a.message(s, text))
	if err == nil {
		a.show(receipt, func() {
			a.out.Linef(render.Plain, "Sent to %s as event %d; `%s` shows the answer.", s.ID, receipt.Seq, a.hint("tail", s.ID))
			a.showPending(receipt.PendingApprovals)
		})
	}
	return err
}

// ensureSession finds a session or creates it, and says so unless it is the very one that was named.
// With no name it creates one with a new id.
func (a *app) ensureSession(ctx context.Context, name, repoFlag string) (session.View, error) {
	if name != "" && repoFlag == "" {
		found, err := a.findSession(ctx, name)
		if err == nil && found.Value.ID != name {
			a.log.Linef(render.Yellow, "Using session %s, whose id starts with %s. For a new session named %[2]s, add --repo.", found.Value.ID, name)
		}
		if !client.IsKind(err, fault.NotFound) {
			return found.Value, err
		}
	}
	repo, err := repoOf(ctx, repoFlag)
	if err != nil {
		return session.View{}, fault.Invalid("cannot create the session: %v, or use one from `%s`", err, a.hint("sessions"))
	}
	made, err := client.Call[session.View](ctx, a.client, "sessions.create", client.Input{"repo": repo}.With("id", name))
	if client.IsKind(err, fault.Conflict) {
		if made, err = a.client.Session(ctx, name); err == nil && !sameRepo(repo, made.Value.Repo) {
			err = fault.Conflicts("session %s is on %s; leave --repo out, or choose another name", name, made.Value.Repo)
		}
	} else if err == nil {
		a.log.Linef(render.Dim, "Created session %s on %s.", made.Value.ID, made.Value.Repo)
	}
	return made.Value, err
}

func sameRepo(raw, normalised string) bool {
	repo, err := repourl.Normalize(raw)
	return err == nil && repo == normalised
}
