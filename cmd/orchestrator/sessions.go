package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"orchestrator/internal/client"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
	"orchestrator/internal/sessions"
)

func (a *app) sessionsCommand() *cobra.Command {
	cmd := a.sessionsListCommand()
	cmd.Use, cmd.Short, cmd.Aliases = "sessions", "List and manage sessions", []string{"session"}
	cmd.AddCommand(a.sessionsListCommand(), a.sessionsCreateCommand(), a.sessionsGetCommand(), a.sessionsEventsCommand(), a.sessionsWakeCommand(),
		a.sessionsRequestCommand(), a.sessionsForkCommand(), a.sessionsScheduleCommand(), a.sessionsPurgeCommand(),
		a.steerCommand("cancel", "Stop a session's turn and close its approvals"),
		a.steerCommand("resume", "Continue a session after a budget stop, a failure or a restore"),
		a.steerCommand("archive", "Cancel any turn and make a session read-only"))
	return cmd
}

func (a *app) sessionsListCommand() *cobra.Command {
	var repo, status string
	var pages paging
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List sessions, newest first",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			repo, err := repoFilter(cmd.Context(), repo)
			if err != nil {
				return err
			}
			found, err := list[sessions.List](cmd.Context(), a.client, "sessions.list", "sessions", client.Input{}.With("repo", repo).With("status", status), pages)
			if err == nil {
				a.show(found.JSON, func() { a.listSessions(found.Value) })
			}
			return err
		},
	}
	repoFlag(cmd, &repo, "only this `repository`'s")
	choiceFlag(cmd, &status, "status", "", "only those with this status", "idle", "running", "suspended", "archived")
	pages.flags(cmd)
	return cmd
}

func (a *app) listSessions(found sessions.List) {
	if len(found.Sessions) == 0 {
		a.out.Linef(render.Plain, "No sessions. `%s` starts one.", a.hint("chat"))
		return
	}
	rows, now := make([][]string, len(found.Sessions)), time.Now()
	held := false
	for i, s := range found.Sessions {
		status := string(s.Status)
		if s.Stopped == string(session.Restore) {
			status, held = status+", held", true
		}
		if len(s.Pending) > 0 {
			status += " (" + render.Count(len(s.Pending), "approval") + ")"
		}
		rows[i] = []string{s.ID, status, render.Relative(s.UpdatedAt, now), s.Repo, s.Title}
	}
	a.out.Table([]string{"ID", "STATUS", "UPDATED", "REPO", "TITLE"}, rows)
	if held {
		a.sayHeld("ID")
	}
	if found.Cursor != "" {
		a.out.Linef(render.Dim, "The newest %d; --all lists the rest.", len(rows))
	}
}

func (a *app) sessionsCreateCommand() *cobra.Command {
	var repo, title, level string
	var wake []string
	var split bool
	cmd := &cobra.Command{
		Use:     "create [ID]",
		Short:   "Start a session",
		Example: "  orchestrator sessions create nightly --wake 'phase.failed,escalation.*'",
		Args:    named("[ID]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			repo, err := repoOf(cmd.Context(), repo)
			if err != nil {
				return err
			}
			input := client.Input{"repo": repo, "wake": wake, "split": split}.With("id", strings.Join(args, "")).With("title", title).With("access", level)
			return a.changeSession(cmd.Context(), "sessions.create", input, func(s session.View) string {
				return fmt.Sprintf("Created session %s on %s.", s.ID, s.Repo)
			})
		},
	}
	repoFlag(cmd, &repo, newSessionRepo)
	cmd.Flags().StringVar(&title, "title", "", "a name for people")
	cmd.Flags().StringSliceVar(&wake, "wake", nil, "`globs` of the event types that wake it")
	cmd.Flags().BoolVar(&split, "split", false, "hand each cause of failure to a child session")
	choiceFlag(cmd, &level, "access", "operator", "the most that its calls may do", "viewer", "operator", "admin")
	return cmd
}

func (a *app) changeSession(ctx context.Context, op string, input client.Input, describe func(session.View) string) error {
	after, err := client.Call[session.View](ctx, a.client, op, input)
	if err == nil {
		a.show(after.JSON, func() { a.out.Linef(render.Plain, "%s", describe(after.Value)) })
	}
	return err
}

// onSession makes a command whose first argument is a session.
func (a *app) onSession(use, short string, run func(ctx context.Context, s client.Result[session.View], args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: named("SESSION"), ValidArgsFunction: a.completeSessions(),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.findSession(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return run(cmd.Context(), s, args[1:])
		},
	}
}

func (a *app) sessionsGetCommand() *cobra.Command {
	cmd := a.onSession("get SESSION", "Show a session", func(_ context.Context, s client.Result[session.View], _ []string) error {
		a.show(s.JSON, func() { a.showSession(s.Value) })
		return nil
	})
	cmd.Aliases = []string{"show"}
	return cmd
}

func (a *app) showSession(s session.View) {
	now, failure, stop := time.Now(), "", ""
	if f := s.LastFailure; f != nil {
		failure = fmt.Sprintf("%s: %s", f.Kind, f.Error)
	}
	if s.Suspension != nil && s.Suspension.Cause == session.Budget {
		stop = render.BudgetStop(s.Suspension, now)
	}
	a.out.Fields("", [][2]string{
		{"Session", s.ID}, {"Title", s.Title}, {"Repo", s.Repo}, {"Status", string(s.Status)}, {"Stopped", stop},
		{"Operator", fmt.Sprintf("%s, at level %s", s.Operator, s.Access)}, {"Wakes on", render.Globs(s.Wake)},
		{"Parent", *cmp.Or(s.Parent, new(""))}, {"Cause", s.Cause}, {"Schedules", describeSchedules(s.Schedules)},
		{"Events", fmt.Sprint(s.Seq)}, {"Usage", render.Usage(s.Usage)},
		{"Created", render.Relative(s.CreatedAt, now)}, {"Updated", render.Relative(s.UpdatedAt, now)},
		{"Last failure", failure}, {"Last words", s.Text},
	}...)
	if a.showPending(s.PendingApprovals); s.Held {
		a.sayHeld(s.ID)
	}
}

func (a *app) sessionsEventsCommand() *cobra.Command {
	var after, limit uint32
	cmd := a.onSession("events SESSION", "List a session's stored events", func(ctx context.Context, s client.Result[session.View], _ []string) error {
		all := sessions.Events{Cursor: int64(after)}
		end := s.Value.Seq
		if limit > 0 {
			end = min(end, all.Cursor+int64(limit))
		}
		for all.Cursor < end {
			page, err := client.Call[sessions.Events](ctx, a.client, "sessions.events",
				client.Input{"session": s.Value.ID, "cursor": all.Cursor, "limit": min(end-all.Cursor, 1000)})
			if err != nil {
				return err
			} else if len(page.Value.Events) == 0 {
				break
			}
			all.Events, all.Cursor = append(all.Events, page.Value.Events...), page.Value.Cursor
		}
		a.show(all, func() { a.listEvents(all.Events) })
		return nil
	})
	cmd.Flags().Uint32Var(&after, "after", 0, "start after the event with this `seq`")
	cmd.Flags().Uint32Var(&limit, "limit", 0, "list at most this `number` (default all)")
	return cmd
}

func (a *app) listEvents(events []jsontext.Value) {
	rows := make([][]string, len(events))
	for i, e := range events {
		f := gjson.GetManyBytes(e, "seq", "ts", "actor.id", "type", "payload")
		rows[i] = []string{f[0].Raw, f[1].Time().Local().Format(time.DateTime), f[2].Str, f[3].Str, f[4].Raw}
	}
	a.out.Table([]string{"SEQ", "TIME", "ACTOR", "TYPE", "PAYLOAD"}, rows)
}

func (a *app) sessionsWakeCommand() *cobra.Command {
	var none bool
	cmd := a.onSession("wake SESSION GLOB...", "Replace the globs of the events that wake a session", func(ctx context.Context, s client.Result[session.View], args []string) error {
		globs := strings.FieldsFunc(strings.Join(args, ","), func(r rune) bool { return r == ',' })
		return a.changeSession(ctx, "sessions.wake", client.Input{"session": s.Value.ID, "globs": globs}, func(s session.View) string {
			return fmt.Sprintf("Session %s now wakes on %s.", s.ID, render.Globs(s.Wake))
		})
	})
	cmd.Example = "  orchestrator sessions wake oncall phase.failed 'escalation.*'"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if none {
			return named("SESSION")(cmd, args)
		}
		return named("SESSION", "GLOB (or --none)")(cmd, args[:min(len(args), 2)])
	}
	cmd.Flags().BoolVar(&none, "none", false, "wake on nothing")
	return cmd
}

func (a *app) steerCommand(verb, short string) *cobra.Command {
	return a.onSession(verb+" SESSION", short, func(ctx context.Context, before client.Result[session.View], _ []string) error {
		return a.changeSession(ctx, "sessions."+verb, client.Input{"session": before.Value.ID}, func(s session.View) string {
			switch {
			case s.Seq == before.Value.Seq:
				return fmt.Sprintf("Session %s is %s, so there was nothing to %s.", s.ID, s.Status, verb)
			case s.Status == session.Running:
				return fmt.Sprintf("Session %s is running; `%s` follows it.", s.ID, a.hint("tail", s.ID))
			}
			return fmt.Sprintf("Session %s is now %s.", s.ID, s.Status)
		})
	})
}
