package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/event"
	"orchestrator/internal/feed"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

const briefRunes = 100

// Transcript writes a session's events as a conversation. The agent's words go
// to Words as they come, and all else to Notes.
type Transcript struct {
	Words, Notes *Writer
	// Full adds who spoke and when, and what a caller who waits for one turn says at its end.
	Full    bool
	Session session.View

	shown   strings.Builder // the live text of the step in progress
	midLine bool
	// agentSpeaks says that the last heading was the agent's.
	agentSpeaks bool
	// muted drops live text whose start was missed. The stored step makes up for it.
	muted   bool
	started string // the call that is running, if it writes
}

// NewTranscript returns a transcript of a session that was as given when its stream was opened.
func NewTranscript(words, notes *Writer, s session.View) *Transcript {
	return &Transcript{Words: words, Notes: notes, Session: s, muted: s.Status == session.Running}
}

// Show writes what the model is saying now, or with no such note a stored event.
func (t *Transcript) Show(e event.Event, note *feed.Live) {
	if note == nil {
		t.event(e)
	} else if t.muted = t.muted || note.Type == feed.Reset; !t.muted {
		t.say(time.Now(), note.Text)
	}
}

func (t *Transcript) say(at time.Time, s string) {
	if s == "" {
		return
	}
	t.agentsTurn(at)
	t.Words.Text(Plain, s)
	t.shown.WriteString(s)
	t.midLine = !strings.HasSuffix(s, "\n")
}

func (t *Transcript) agentsTurn(at time.Time) {
	if t.Full && !t.agentSpeaks {
		t.heading(at, "agent")
		t.agentSpeaks = true
	}
}

// Break ends a line that the agent's words left open.
func (t *Transcript) Break() {
	if t.midLine {
		t.Words.Blank()
		t.midLine = false
	}
}

func (t *Transcript) heading(at time.Time, who string) {
	t.Break()
	t.agentSpeaks = false
	t.Notes.Blank()
	t.Notes.Text(Bold, oneLine(who))
	t.Notes.Linef(Dim, "  %s", at.Local().Format(time.DateTime))
}

// note writes a line between the agent's words.
func (t *Transcript) note(style Style, format string, args ...any) {
	t.Break()
	t.Notes.Linef(style, format, args...)
}

// endStep makes what was shown agree with what was stored.
func (t *Transcript) endStep(e event.Event, stored string) {
	rest, agrees := strings.CutPrefix(stored, t.shown.String())
	if !agrees && strings.TrimSpace(stored) == strings.TrimSpace(t.shown.String()) {
		rest = ""
	} else if !agrees {
		t.note(Dim, "(that reply broke off; disregard it)")
		t.shown.Reset()
	}
	t.say(e.TS, rest)
	t.nextStep(e)
}

func (t *Transcript) nextStep(after event.Event) {
	t.Break()
	t.shown.Reset()
	t.muted = t.muted && after.Seq <= t.Session.Seq
}

func (t *Transcript) event(e event.Event) {
	switch p := e.Payload.(type) {
	case *session.StepCompleted:
		t.agentsTurn(e.TS)
		t.endStep(e, p.Text)
		if p.Truncated {
			t.note(Yellow, "(the reply was cut at its length limit)")
		}
		for _, c := range p.Calls {
			t.note(Dim, "→ %s %s", oneLine(c.Tool), text.Line(c.Arguments, briefRunes))
		}
	case *session.ToolStarted:
		t.started = p.Call
	case *session.ToolCompleted:
		if !p.OK {
			t.note(Red, "✗ %s: %s", oneLine(p.Tool), text.Line(gjson.GetBytes(p.Result, "error").Str, 3*briefRunes))
		} else if p.Call == t.started {
			t.note(Green, "✓ %s", oneLine(p.Tool))
		}
	case *session.MessagePosted:
		t.heading(e.TS, cmp.Or(p.Schedule, e.Actor.ID))
		t.Notes.Block(Plain, "> ", p.Text)
	case *session.WakeQueued:
		t.heading(e.TS, "wake")
		t.Notes.Linef(Cyan, "%s", WakeLine(p))
	case *session.TurnCompleted, *session.TurnCancelled, *session.TurnFailed:
		t.nextStep(e)
	}
	if t.Full {
		t.state(e)
	}
}

// WakeLine says what woke a session, and why.
func WakeLine(w *session.WakeQueued) string {
	line := w.Event.Type + " on the repository"
	if w.Build != "" {
		line = w.Event.Type + " on build " + w.Build
	}
	for _, field := range []string{"error", "question", "summary"} {
		if why := gjson.GetBytes(w.Event.Payload, field).Str; why != "" {
			return oneLine(line) + ": " + text.Line(why, briefRunes)
		}
	}
	return oneLine(line)
}

// state writes the events that change what the session is doing.
func (t *Transcript) state(e event.Event) {
	switch p := e.Payload.(type) {
	case *session.ApprovalRequested:
		t.Break()
		t.Notes.Approval(session.PendingApproval{ID: p.ID, Tool: p.Tool, Input: p.Input, Preview: p.Preview, ExpiresAt: p.ExpiresAt, Rule: p.Rule}, time.Now())
	case *session.ApprovalAnswered:
		t.heading(e.TS, e.Actor.ID)
		t.note(Yellow, "%s", answerLine(p))
	case *session.TurnFailed:
		t.note(Red, "Turn failed (%s): %s", p.Kind, oneLine(p.Error))
		if !p.RetryAt.IsZero() {
			t.note(Dim, "It is tried again at %s.", p.RetryAt.Local().Format(time.DateTime))
		}
	default:
		if line, style := StateLine(t.Session.ID, e, time.Now()); line != "" {
			t.note(style, "%s", line)
		}
	}
}

// StateLine words an event of session id that one line can tell, and gives "" for any other.
func StateLine(id string, e event.Event, now time.Time) (string, Style) {
	switch p := e.Payload.(type) {
	case *session.Created:
		return fmt.Sprintf("Session %s on %s", id, p.Repo), Dim
	case *session.WakeSet:
		return "Wakes on " + Globs(p.Globs), Dim
	case *session.Archived:
		return fmt.Sprintf("Archived by %s.", e.Actor.ID), Dim
	case *session.Held:
		return "Held after a restore from a backup.", Yellow
	case *session.Released:
		return fmt.Sprintf("Released by %s.", e.Actor.ID), Dim
	case *session.TurnSuspended:
		if p.Cause == session.Budget {
			return BudgetStop(p, now), Yellow
		}
	case *session.TurnResumed:
		if p.Cause == session.Restart || p.Cause == session.Crash {
			return fmt.Sprintf("The turn goes on after a %s.", p.Cause), Dim
		}
	case *session.TurnCompleted:
		return fmt.Sprintf("Turn completed (%s).", Usage(p.Usage)), Dim
	case *session.TurnCancelled:
		return fmt.Sprintf("Turn cancelled by %s.", e.Actor.ID), Yellow
	case *session.Compacted:
		return fmt.Sprintf("The history up to event %d gave way to a summary.", p.Through), Dim
	case *session.Forked:
		return fmt.Sprintf("Forked from session %s at event %d.", p.From, p.Seq), Dim
	case nil:
		return "(" + oneLine(e.Type) + ")", Dim
	}
	return "", Plain
}

func answerLine(a *session.ApprovalAnswered) string {
	line := "Approval " + a.ID + " expired"
	switch a.Decision {
	case session.Approve:
		line = "Approved " + a.ID
	case session.Deny:
		line = "Denied " + a.ID
	}
	if len(a.Input) > 0 {
		line += " with the input " + string(a.Input)
	}
	if a.Reason != "" {
		line += ": " + a.Reason
	}
	return oneLine(line)
}

// BudgetStop says which limit suspended a turn.
func BudgetStop(s *session.TurnSuspended, now time.Time) string {
	if s.Until.After(now) {
		return fmt.Sprintf("The turn stopped at %s, and goes on by itself %s.", s.Limit, Relative(s.Until, now))
	}
	return fmt.Sprintf("The turn stopped at %s.", s.Limit)
}

// Usage describes what model calls came to.
func Usage(u session.Usage) string {
	return fmt.Sprintf("%s, %d tokens in, %d out", Count(u.Steps, "step"), u.InputTokens, u.OutputTokens)
}

// Globs lists what wakes a session.
func Globs(globs []string) string {
	if len(globs) == 0 {
		return "nothing"
	}
	return oneLine(strings.Join(globs, ", "))
}

// Count gives a number with its noun.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
