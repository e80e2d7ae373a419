package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/client"
	"orchestrator/internal/fault"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
)

func (a *app) sessionsScheduleCommand() *cobra.Command {
	var next session.Schedule
	var remove, now bool
	cmd := a.onSession("schedule SESSION NAME", "Set or remove a message that is posted at set times", func(ctx context.Context, s client.Result[session.View], args []string) error {
		all := []session.Schedule{}
		for _, old := range s.Value.Schedules {
			if old.Name != args[0] {
				all = append(all, old.Schedule)
			}
		}
		if next.Name = args[0]; !remove {
			all = append(all, next)
		} else if len(all) == len(s.Value.Schedules) {
			return fault.Missing("session %s has no schedule %s", s.Value.ID, next.Name)
		}
		input := client.Input{"session": s.Value.ID, "schedules": all}
		if now {
			input["postNow"] = next.Name
		}
		return a.changeSession(ctx, "sessions.schedule", input, func(s session.View) string {
			return fmt.Sprintf("Schedules of session %s: %s.", s.ID, cmp.Or(describeSchedules(s.Schedules), "none"))
		})
	})
	cmd.Args = named("SESSION", "NAME")
	cmd.Example = "  orchestrator sessions schedule oncall digest --cron '0 9 * * mon-fri' --time-zone Europe/Berlin --text 'What failed overnight?'"
	f := cmd.Flags()
	f.StringVar(&next.Cron, "cron", "", "when: minute, hour, day, month and weekday")
	f.StringVar(&next.TimeZone, "time-zone", "", "an IANA `zone` (default UTC)")
	f.StringVar(&next.Text, "text", "", "the message")
	f.BoolVar(&remove, "remove", false, "remove the schedule")
	f.BoolVar(&now, "now", false, "also post it at once, to try it")
	cmd.MarkFlagsMutuallyExclusive("now", "remove")
	cmd.MarkFlagsOneRequired("cron", "remove")
	cmd.MarkFlagsMutuallyExclusive("cron", "remove")
	cmd.MarkFlagsRequiredTogether("cron", "text")
	return cmd
}

func describeSchedules(all []session.Scheduled) string {
	var each []string
	for _, s := range all {
		each = append(each, fmt.Sprintf("%s (%s, next %s)", s.Name, s.Cron, render.Relative(s.Next, time.Now())))
	}
	return strings.Join(each, ", ")
}
