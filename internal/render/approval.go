package render

import (
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"orchestrator/internal/event"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

// Approval writes all that a person consents to by approving. Nothing is cut.
func (w *Writer) Approval(a session.PendingApproval, now time.Time) {
	w.Linef(Yellow, "Approval needed: %s", oneLine(a.Preview.Summary))
	expires := ""
	if a.ExpiresAt.After(now) {
		expires = Relative(a.ExpiresAt, now)
	}
	w.Fields("  ", [2]string{"Id", a.ID}, [2]string{"Session", a.Session}, [2]string{"Repo", a.Repo}, [2]string{"Held by", a.Rule},
		[2]string{"Expires", expires}, [2]string{"Call", a.Tool + " " + inert(string(a.Input))})
	w.Preview(a.Preview)
}

// Preview writes a preview's details and changes.
func (w *Writer) Preview(p event.Preview) {
	details := make([][2]string, len(p.Details))
	for i, d := range p.Details {
		details[i] = [2]string{d.Name, d.Value}
	}
	w.Fields("  ", details...)
	for _, c := range p.Changes {
		w.Linef(Dim, "  Change to %s", oneLine(c.Field))
		w.diff(text.Clean(c.Before), text.Clean(c.After))
	}
}

func (w *Writer) diff(before, after string) {
	if !strings.HasSuffix(before, "\n") && !strings.HasSuffix(after, "\n") {
		before, after = ended(before), ended(after) // or each title would come with a remark about its missing newline
	}
	lines := strings.Split(strings.TrimSuffix(udiff.Unified("", "", before, after), "\n"), "\n")
	if len(lines) < 3 {
		w.Block(Dim, "    │ ", "(none)")
		return
	}
	for _, line := range lines[2:] { // after the file names
		w.Block(diffStyles[line[0]], "    │ ", line)
	}
}

var diffStyles = map[byte]Style{'+': Green, '-': Red, '@': Dim}

func ended(s string) string {
	if s == "" {
		return s
	}
	return s + "\n"
}
