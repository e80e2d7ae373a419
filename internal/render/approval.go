package render

import (
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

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
	fields := [][2]string{{"Id", a.ID}, {"Session", a.Session}, {"Repo", a.Repo}, {"Held by", a.Rule},
		{"Expires", expires}, {"Call", a.Tool + " " + inert(string(a.Input))}}
	for _, d := range a.Preview.Details {
		fields = append(fields, [2]string{d.Name, d.Value})
	}
	w.Fields("  ", fields...)
	for _, c := range a.Preview.Changes {
		w.Linef(Dim, "  Change to %s", oneLine(c.Field))
		w.diff(text.Clean(c.Before), text.Clean(c.After))
	}
}

func (w *Writer) diff(before, after string) {
	lines := Diff(before, after)
	if len(lines) == 0 {
		w.Block(Dim, "    │ ", "(none)")
	}
	for _, line := range lines {
		w.Block(diffStyles[line[0]], "    │ ", line)
	}
}

// Diff returns the lines of a unified diff, without the file names. None is empty.
func Diff(before, after string) []string {
	if !strings.HasSuffix(before, "\n") && !strings.HasSuffix(after, "\n") {
		before, after = ended(before), ended(after) // or each title would come with a remark about its missing newline
	}
	lines := strings.Split(strings.TrimSuffix(udiff.Unified("", "", before, after), "\n"), "\n")
	return lines[min(2, len(lines)):]
}

var diffStyles = map[byte]Style{'+': Green, '-': Red, '@': Dim}

func ended(s string) string {
	if s == "" {
		return s
	}
	return s + "\n"
}
