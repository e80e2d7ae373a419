package notify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"orchestrator/internal/config"
	"orchestrator/internal/event"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
)

// memory is what a target has been told, as far as it decides what to tell next.
type memory struct {
	// Down has when each model's outage began.
	Down map[string]time.Time `json:"down"`
	// Stopped has the last day on which each daily limit was reached.
	Stopped map[session.Limit]int64 `json:"stopped"`
	// Asked has each session's scheduled messages that have no answer yet.
	Asked map[string][]asked `json:"asked"`
}

type asked struct {
	Schedule string `json:"schedule"`
	Seq      int64  `json:"seq"`
}

func newMemory() memory {
	return memory{map[string]time.Time{}, map[session.Limit]int64{}, map[string][]asked{}}
}

// fact is an event with what is needed of its session.
type fact struct {
	event.Event
	session, repo string
	// retrying says that the session was waiting out an outage before the event.
	retrying bool
}

func (f fact) where() string { return fmt.Sprintf("session `%s` (%s)", f.session, name(bare(f.repo))) }

func bare(repo string) string { return strings.TrimPrefix(repo, "https://") }

// audience decides what one target is told. It does no I/O.
type audience struct {
	config.Notify
	publicURL string
}

func (a audience) wants(kind string, f fact) bool {
	return (len(a.Kinds) == 0 || slices.Contains(a.Kinds, kind)) && (len(a.Repos) == 0 || slices.Contains(a.Repos, f.repo))
}

// hear folds the next fact into m, and returns the messages that it calls for.
func (a audience) hear(m memory, f fact, now time.Time) (out []message) {
	switch p := f.Payload.(type) {
	case *session.ApprovalRequested:
		if a.wants(config.NotifyApproval, f) {
			out = append(out, a.approval(f, p, now))
		}
	case *session.TurnSuspended:
		if p.Cause != session.Budget || !a.wants(config.NotifyBudget, f) {
			break
		}
		if p.Limit.Daily() {
			day := session.Day(p.Until)
			if m.Stopped[p.Limit] >= day {
				break
			}
			m.Stopped[p.Limit] = day
		}
		out = append(out, budget(f, p))
	case *session.TurnResumed:
		// A person can resume only while no daily budget is used up, so the next stop is news.
		if p.Cause == session.Budget && f.Actor.Kind == event.Human {
			clear(m.Stopped)
		}
	case *session.TurnFailed:
		if p.RetryAt.IsZero() {
			m.settle(f.session, p.Through)
		}
		out = a.failure(m, f, p)
	case *session.MessagePosted:
		if p.Schedule != "" && a.wants(config.NotifySchedule, f) {
			waiting := slices.Concat(m.Asked[f.session], []asked{{p.Schedule, f.Seq}})
			m.Asked[f.session] = waiting[max(0, len(waiting)-2*session.MaxSchedules):]
		}
	case *session.StepCompleted:
		// Whoever heard of the start hears of the end, whichever repository saw it.
		if since, down := m.Down[p.Model]; down {
			delete(m.Down, p.Model)
			out = append(out, message{head: fmt.Sprintf("The outage is over: model %s answers again, after %s.", name(p.Model), f.TS.Sub(since).Round(time.Second))})
		}
		if len(p.Calls) > 0 {
			break
		}
		if schedules := m.settle(f.session, p.Through); len(schedules) > 0 {
			out = append(out, message{head: fmt.Sprintf("%s, from %s:", name(strings.Join(schedules, ", ")), f.where()), quote: cmp.Or(p.Text, "(no words)")})
		}
	case *session.TurnCancelled:
		m.settle(f.session, p.Through)
	case *session.Archived, *session.Created: // a purged session's id may be used again
		delete(m.Asked, f.session)
	}
	return out
}

// settle forgets the scheduled messages that a turn has read, and returns their names.
func (m memory) settle(id string, through int64) (schedules []string) {
	waiting := m.Asked[id]
	for ; len(waiting) > 0 && waiting[0].Seq <= through; waiting = waiting[1:] {
		if !slices.Contains(schedules, waiting[0].Schedule) {
			schedules = append(schedules, waiting[0].Schedule)
		}
	}
	if m.Asked[id] = waiting; len(waiting) == 0 {
		delete(m.Asked, id)
	}
	return schedules
}

func (a audience) approval(f fact, p *session.ApprovalRequested, now time.Time) message {
	var preview strings.Builder
	render.New(&preview, func(string) string { return "" }).Approval(
		session.PendingApproval{Tool: p.Tool, Input: p.Input, Preview: p.Preview, ExpiresAt: p.ExpiresAt, Rule: p.Rule}, now)
	foot := fmt.Sprintf("Answer with `orchestrator approve %s` or `orchestrator deny %[1]s`", p.ID)
	if a.publicURL != "" {
		foot += ", or at " + a.publicURL + "/approvals/" + p.ID
	}
	return message{"A call is waiting for a person in " + f.where() + ".", preview.String(), foot}
}

func budget(f fact, p *session.TurnSuspended) message {
	m := message{head: fmt.Sprintf("The budget `%s` has stopped %s.", p.Limit, f.where()),
		foot: fmt.Sprintf("`orchestrator sessions resume %s` continues it now.", f.session)}
	if p.Limit.Daily() {
		m = message{head: fmt.Sprintf("The budget `%s` is used up, so every session waits.", p.Limit),
			foot: fmt.Sprintf("To go on sooner, raise it in the config, restart the daemon, and run `orchestrator sessions resume %s`, and the same for each session that has stopped.", f.session)}
	}
	if !p.Until.IsZero() {
		m.head += " Work resumes by itself at " + p.Until.UTC().Format("15:04 UTC on 2 January") + "."
	}
	return m
}

func (a audience) failure(m memory, f fact, p *session.TurnFailed) (out []message) {
	byHand := fmt.Sprintf("%s Then `orchestrator sessions resume %s` tries it again.", p.Kind.Remedy(), f.session)
	if !p.Kind.Passes() || p.Model == "" {
		if a.wants(config.NotifyFailure, f) {
			out = append(out, message{fmt.Sprintf("A turn failed (%s) in %s.", p.Kind, f.where()), p.Error, byHand})
		}
		return out
	}
	if !a.wants(config.NotifyOutage, f) {
		return nil
	}
	if _, down := m.Down[p.Model]; !down {
		m.Down[p.Model] = f.TS
		out = append(out, message{fmt.Sprintf("An outage has begun: model %s failed (%s) in %s.", name(p.Model), p.Kind, f.where()), p.Error,
			p.Kind.Remedy() + " Unattended turns are retried for a day. You will hear when it answers again."})
	}
	if f.retrying && p.RetryAt.IsZero() {
		out = append(out, message{fmt.Sprintf("After a day of retries, %s has given up (%s).", f.where(), p.Kind), p.Error, byHand})
	}
	return out
}
