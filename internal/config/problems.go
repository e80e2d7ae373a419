package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"orchestrator/internal/text"
)

// maxProblems keeps the answer readable when the file is not a config at all.
const maxProblems = 20

// A file is a config being read, and what has been found wrong with it.
// Its keys are paths such as "model.name" and "repos[0].url".
type file struct {
	name   string
	dir    string
	getenv func(string) string

	lines    map[string]int
	problems []problem
	rejected map[string]bool
}

type problem struct {
	line    int // 0 for a value from the environment
	message string
}

// reject records what is wrong with a key. Only the first reason counts: a
// value of the wrong type is not also reported as missing.
func (f *file) reject(key, format string, args ...any) {
	if f.rejected[key] {
		return
	}
	if f.rejected == nil {
		f.rejected = map[string]bool{}
	}
	f.rejected[key] = true
	f.problems = append(f.problems, problem{f.line(key), displayKey(key) + " " + fmt.Sprintf(format, args...)})
}

// line returns where key is written, or else where the table or list around it is.
func (f *file) line(key string) int {
	for key != "" && f.lines[key] == 0 {
		key = key[:max(0, strings.LastIndexAny(key, ".["))]
	}
	return f.lines[key]
}

// displayKey drops list positions, since the line number says which entry is meant.
func displayKey(key string) string {
	parts := strings.Split(key, ".")
	for i, part := range parts {
		if parts[i], _, _ = strings.Cut(part, "["); text.LooksSecret(parts[i]) {
			parts[i] = text.Marker
		}
	}
	return text.Line(strings.Join(parts, "."), 80)
}

func (f *file) err() error {
	slices.SortStableFunc(f.problems, func(a, b problem) int { return a.line - b.line })
	var errs []error
	for i, p := range f.problems {
		switch {
		case i == maxProblems:
			return errors.Join(append(errs, fmt.Errorf("%s: and %d more", f.name, len(f.problems)-i))...)
		case p.line == 0:
			errs = append(errs, errors.New(p.message))
		default:
			errs = append(errs, fmt.Errorf("%s:%d: %s", f.name, p.line, p.message))
		}
	}
	return errors.Join(errs...)
}

func child(table, name string) string {
	if name == "" || strings.ContainsAny(name, ".[") {
		name = strconv.Quote(name)
	}
	if table == "" {
		return name
	}
	return table + "." + name
}

func element(list string, i int) string { return list + "[" + strconv.Itoa(i) + "]" }

// A locator finds the line of every key and list entry in a valid document.
type locator struct {
	lines    map[string]int
	newlines []int          // offsets
	tables   map[string]int // how many [[tables]] of each name have been seen
}

func locate(data []byte) map[string]int {
	l := locator{lines: map[string]int{}, tables: map[string]int{}}
	for i, c := range data {
		if c == '\n' {
			l.newlines = append(l.newlines, i)
		}
	}
	var parser unstable.Parser
	parser.Reset(data)
	for table := ""; parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			l.value(l.key(table, node), node.Value())
		} else {
			table = l.key("", node)
		}
	}
	return l.lines
}

// maxKeyLen stops a deeply nested document from making paths of quadratic size.
const maxKeyLen = 256

// key follows the dotted key of a header or an assignment, and returns its path.
func (l *locator) key(path string, node *unstable.Node) string {
	for parts := node.Key(); parts.Next() && len(path) < maxKeyLen; {
		path = child(path, string(parts.Node().Data))
		l.mark(path, parts.Node())
		if node.Kind == unstable.ArrayTable && parts.IsLast() {
			l.tables[path]++
		}
		if n := l.tables[path]; n > 0 {
			path = element(path, n-1)
			l.mark(path, parts.Node())
		}
	}
	return path
}

func (l *locator) value(path string, node *unstable.Node) {
	for i, children := 0, node.Children(); len(path) < maxKeyLen && children.Next(); i++ {
		if entry := children.Node(); node.Kind == unstable.InlineTable {
			l.value(l.key(path, entry), entry.Value())
		} else {
			l.mark(element(path, i), entry)
			l.value(element(path, i), entry)
		}
	}
}

func (l *locator) mark(path string, node *unstable.Node) {
	if l.lines[path] == 0 && node.Raw.Length > 0 {
		before, _ := slices.BinarySearch(l.newlines, int(node.Raw.Offset))
		l.lines[path] = before + 1
	}
}
