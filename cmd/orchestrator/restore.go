package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/backup"
	"orchestrator/internal/client"
	"orchestrator/internal/daemon"
	"orchestrator/internal/fault"
	"orchestrator/internal/holds"
	"orchestrator/internal/render"
)

func (a *app) restoreCommand() *cobra.Command {
	var o daemon.Options
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty data directory or cluster from a backup",
		Long: `Fill an empty data directory from a backup, or with --nats-url an empty NATS
server or cluster. If it is interrupted, run it again.

Work that was in flight or pending in the backup may have been done since, so it
waits for "orchestrator resume".`,
		Args: named("FILE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := startLogging("warn", "text"); err != nil {
				return err
			}
			o.Remote = o.Remote.WithEnv(os.Getenv)
			target := "the NATS server"
			if o.Remote.URL == "" {
				if o.DataDir, err = dataDir(a.dataDir, os.Getenv); err != nil {
					return err
				}
				target = o.DataDir
			}
			file, err := os.Open(args[0])
			if err != nil {
				return fault.Invalid("cannot read the backup: %v", err)
			}
			defer file.Close()
			if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
				return cmp.Or[error](err, fault.Invalid("%s is not a regular file; a backup is read twice, so it cannot be a pipe", args[0]))
			}
			checked, err := backup.Check(file, a.progress("Checking"))
			if err != nil {
				return prefixed("cannot restore "+args[0], err)
			}
			held, err := daemon.Restore(cmd.Context(), o, checked, a.progress("Restoring"))
			if err != nil {
				return prefixed("cannot restore into "+target, err)
			}
			a.show(struct {
				backup.Contents
				Held holds.Status `json:"held"`
			}{checked.Contents, held}, func() {
				a.out.Linef(render.Plain, "Restored %s into %s. Stop any daemon that still uses the old store, and then start `%s`.",
					render.Count(int(checked.Commits), "commit"), target, a.hint("serve"))
				a.out.Linef(render.Yellow, "Tokens revoked or rotated since the backup work again, and newer ones do not; check `%s`. Console logins have been ended.", a.hint("tokens list"))
				a.out.Blank()
				a.showHolds(held)
			})
			return nil
		},
	}
	natsFlags(cmd, &o.Remote, 10*time.Second)
	replicasFlag(cmd, &o.Replicas)
	return cmd
}

// prefixed keeps a failure's kind, and so its exit status.
func prefixed(what string, err error) error {
	if failure, ok := errors.AsType[*fault.Error](err); ok {
		return fault.New(failure.Kind, "%s: %v", what, err).WithCode(failure.Code)
	}
	return fmt.Errorf("%s: %w", what, err)
}

func (a *app) resumeCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "resume [PART]",
		Short: "List the work that waits after a restore, or let it go on",
		Args:  named("[PART]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case all && len(args) > 0:
				return fault.Invalid("give a part or --all, not both")
			case all:
				args = []string{"all"}
			case len(args) == 0:
				r, err := client.Call[holds.Status](cmd.Context(), a.client, "holds.list", client.Input{})
				if err == nil {
					a.show(r.JSON, func() { a.showHolds(r.Value) })
				}
				return err
			}
			r, err := client.Call[holds.Result](cmd.Context(), a.client, "holds.release", client.Input{"part": args[0]})
			if err == nil {
				a.show(r.JSON, func() {
					a.out.Linef(render.Plain, "Released %s and %s.", render.Count(len(r.Value.Parts), "part"), render.Count(r.Value.Sessions, "session"))
				})
			}
			return err
		},
	}
	for _, part := range holds.Parts {
		cmd.ValidArgs = append(cmd.ValidArgs, string(part))
	}
	cmd.Flags().BoolVar(&all, "all", false, "let every part and every session go on")
	return cmd
}

func (a *app) showHolds(s holds.Status) {
	if !s.Waiting() {
		a.out.Linef(render.Plain, "Nothing waits after a restore.")
		return
	}
	a.out.Linef(render.Plain, "This waits for you, since it may have run after the backup of %s:", s.BackupAt.Format("2 January 2006, 15:04 UTC"))
	var rows [][2]string
	for _, id := range s.Sessions {
		rows = append(rows, [2]string{a.hint("sessions resume", id), "its turn, unread input, approvals or due timers"})
	}
	for _, part := range s.Parts {
		rows = append(rows, [2]string{a.hint("resume", string(part)), part.What()})
	}
	a.out.Fields("  ", rows...)
	if more := s.Total - len(s.Sessions); more > 0 {
		a.out.Linef(render.Dim, "  And %s; `%s` marks them.", render.Count(more, "more session"), a.hint("sessions --all"))
	}
	a.out.Linef(render.Plain, "`%s` lets all of it go on.", a.hint("resume --all"))
}

// sayHeld follows whatever shows a session that a restore holds.
func (a *app) sayHeld(id string) {
	a.log.Linef(render.Yellow, "Held after a restore, since the work may have been done after the backup. `%s` lets it go on, and `%s` lets everything.",
		a.hint("sessions resume", id), a.hint("resume --all"))
}
