// Package render writes for a terminal. Whatever it is given is cleaned first,
// so no text from a build, a person or a model can act on the screen.
package render

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"orchestrator/internal/text"
)

// Style is how text looks where there is colour.
type Style string

// The styles, as SGR parameters.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Writer is safe for concurrent use.
type Writer struct {
	w      io.Writer
	colour bool

	mu  sync.Mutex
	err error
}

// New returns a Writer that uses colour if w is a terminal that wants it.
func New(w io.Writer, getenv func(string) string) *Writer {
	return &Writer{w: w, colour: IsTerminal(w) && getenv("NO_COLOR") == "" && getenv("TERM") != "dumb"}
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Err returns the first failure to write.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

func (w *Writer) write(s string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		_, w.err = io.WriteString(w.w, s)
	}
}

func (w *Writer) paint(style Style, s string) string {
	if s = text.Clean(s); !w.colour || style == Plain || s == "" {
		return s
	}
	return "\x1b[" + string(style) + "m" + s + ansi.ResetStyle
}

// Text writes s with no newline after it.
func (w *Writer) Text(style Style, s string) { w.write(w.paint(style, s)) }

// Linef writes a line. Each argument is cleaned by itself, so that none can swallow the words after it.
func (w *Writer) Linef(style Style, format string, args ...any) {
	clean := make([]any, len(args))
	for i, arg := range args {
		if clean[i] = arg; isText(arg) {
			clean[i] = text.Clean(fmt.Sprint(arg))
		}
	}
	w.write(w.paint(style, fmt.Sprintf(format, clean...)) + "\n")
}

func isText(arg any) bool {
	switch arg.(type) {
	case string, error:
		return true
	}
	return false
}

// Blank writes an empty line.
func (w *Writer) Blank() { w.write("\n") }

// Block writes each line of s behind a gutter, so that none can pass for a line of ours.
func (w *Writer) Block(style Style, gutter, s string) {
	for line := range strings.SplitSeq(strings.TrimSuffix(text.Clean(s), "\n"), "\n") {
		w.write(w.paint(Dim, gutter) + w.paint(style, line) + "\n")
	}
}

// Table writes rows in columns, under a header. Each cell becomes one line.
func (w *Writer) Table(header []string, rows [][]string) {
	const longestCell = 100
	cells, widths := make([][]string, 0, len(rows)+1), make([]int, len(header))
	for _, row := range append([][]string{header}, rows...) {
		line := make([]string, len(row))
		for i, cell := range row {
			line[i] = text.Line(cell, longestCell)
			widths[i] = max(widths[i], ansi.StringWidth(line[i]))
		}
		cells = append(cells, line)
	}
	var table strings.Builder
	style := Bold
	for _, row := range cells {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2))
		}
		table.WriteString(w.paint(style, strings.TrimRight(line.String(), " ")) + "\n")
		style = Plain
	}
	w.write(table.String())
}

// Fields writes pairs of a name and a value, leaving out those with no value. Nothing is cut.
func (w *Writer) Fields(indent string, pairs ...[2]string) {
	width := 0
	for _, p := range pairs {
		if p[1] != "" {
			width = max(width, ansi.StringWidth(oneLine(p[0])))
		}
	}
	for _, p := range pairs {
		name, value := oneLine(p[0]), text.Clean(p[1])
		label := indent + name + strings.Repeat(" ", max(width-ansi.StringWidth(name), 0)+2)
		switch {
		case value == "":
		case strings.Contains(value, "\n"):
			w.Linef(Dim, "%s", indent+name)
			w.Block(Plain, indent+"  │ ", value)
		default:
			w.write(w.paint(Dim, label) + value + "\n")
		}
	}
}

func oneLine(s string) string { return text.Line(s, len(s)+1) }

// Relative says roughly how far t is from now, as "5m ago" or "in 3d".
func Relative(t, now time.Time) string {
	const day = 24 * time.Hour
	d := t.Sub(now).Abs()
	size := fmt.Sprintf("%ds", d/time.Second)
	switch {
	case d >= 2*day:
		size = fmt.Sprintf("%dd", d.Round(day)/day)
	case d >= 2*time.Hour:
		size = fmt.Sprintf("%dh", d.Round(time.Hour)/time.Hour)
	case d >= time.Minute:
		size = fmt.Sprintf("%dm", d.Round(time.Minute)/time.Minute)
	}
	if t.After(now) {
		return "in " + size
	}
	return size + " ago"
}
