package builds

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"regexp/syntax"
	"slices"
	"time"
	"unicode"
	"unicode/utf8"

	"orchestrator/internal/fault"
)

const (
	grepChunk = 1 << 20
	grepTime  = 20 * time.Second
	// maxShown is the most of one line that a match shows.
	maxShown = 512
	// A line longer than longLine is matched in a way that can be interrupted.
	longLine = 16 << 10
)

var errSlow = fault.Refused("grep: the search took over %v; put some literal text in the pattern, or start at a later offset", grepTime)

// grep returns the matching lines from the one that has the offset, until they
// would pass limit bytes. It returns at least one if there is any.
func (s source) grep(ctx context.Context, pattern string, offset, limit int64) (excerpt, error) {
	m, err := compile(pattern)
	if err != nil {
		return excerpt{}, fault.Invalid("grep: %v", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, grepTime, errSlow)
	defer cancel()
	out := excerpt{start: offset}
	number := 0
	// Lines before the offset are read too, since they must be counted.
	for line, err := range s.lines {
		if err != nil {
			return out, err
		}
		number++
		if out.end+int64(len(line)) > offset {
			at := m.find(ctx, bytes.TrimSuffix(line, []byte{'\n'}))
			if ctx.Err() != nil {
				return out, context.Cause(ctx)
			}
			if at >= 0 {
				more := appendMatch(out.data, number, out.end, line, at)
				if int64(len(more)) > limit && out.matches > 0 {
					break
				}
				out.data = more
				out.matches++
			}
		}
		out.end += int64(len(line))
	}
	return out, nil
}

// lines yields each line with its newline. A line is valid until the next.
func (s source) lines(yield func([]byte, error) bool) {
	var unfinished []byte
	for at := int64(0); at < s.size; at += grepChunk {
		chunk, err := s.read(at, grepChunk)
		if err != nil {
			yield(nil, err)
			return
		}
		for line := range bytes.Lines(chunk) {
			whole := line[len(line)-1] == '\n'
			if !whole || len(unfinished) > 0 {
				unfinished = append(unfinished, line...)
				line = unfinished
			}
			if whole {
				if unfinished = unfinished[:0]; !yield(line, nil) {
					return
				}
			}
		}
	}
	if len(unfinished) > 0 {
		yield(unfinished, nil)
	}
}

// appendMatch shows a line, or the part of a long one that is around the match.
// The offset is that of the first byte shown.
func appendMatch(out []byte, number int, offset int64, line []byte, match int) []byte {
	line = bytes.TrimSuffix(line, []byte{'\n'})
	from, lead := 0, ""
	if len(line) > maxShown && match > maxShown/4 {
		from, lead = nextChar(line, match-maxShown/4), "…"
	}
	shown := shorten(string(line[from:min(len(line), from+2*maxShown)]), maxShown)
	return fmt.Appendf(out, "%d:%d:%s%s\n", number, offset+int64(from), lead, shown)
}

// matcher passes over most lines by their literal text, which is many times
// quicker than the regexp package.
type matcher struct {
	re *regexp.Regexp
	// Every match has one of the needles in it, unless there are none.
	needles [][]byte
	// fold says that the needles, and so the lines, have their case folded.
	fold   bool
	folded []byte
}

func compile(pattern string) (*matcher, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	m := &matcher{re: re}
	literals := required(tree)
	m.fold = slices.ContainsFunc(literals, func(l *syntax.Regexp) bool { return l.Flags&syntax.FoldCase != 0 })
	for _, l := range literals {
		needle := []byte(string(l.Rune))
		if m.fold {
			needle = appendFolded(nil, needle)
		}
		m.needles = append(m.needles, needle)
	}
	return m, nil
}

// required returns literals of which every match has one, or nil if it finds none.
func required(re *syntax.Regexp) (literals []*syntax.Regexp) {
	switch {
	case re.Op == syntax.OpLiteral:
		return []*syntax.Regexp{re}
	case re.Op == syntax.OpCapture, re.Op == syntax.OpPlus, re.Op == syntax.OpRepeat && re.Min > 0:
		return required(re.Sub[0])
	case re.Op == syntax.OpConcat:
		for _, sub := range re.Sub {
			if l := required(sub); shortest(l) > shortest(literals) {
				literals = l
			}
		}
	case re.Op == syntax.OpAlternate:
		for _, sub := range re.Sub {
			l := required(sub)
			if l == nil {
				return nil
			}
			literals = append(literals, l...)
		}
	}
	return literals
}

func shortest(literals []*syntax.Regexp) (n int) {
	for i, l := range literals {
		if i == 0 || len(l.Rune) < n {
			n = len(l.Rune)
		}
	}
	return n
}

// appendFolded spells each character as the lowest of those that equal it in any case.
func appendFolded(out, s []byte) []byte {
	for i := 0; i < len(s); {
		if c := s[i]; c < utf8.RuneSelf {
			if 'a' <= c && c <= 'z' {
				c -= 'a' - 'A'
			}
			out = append(out, c)
			i++
			continue
		}
		r, size := utf8.DecodeRune(s[i:])
		lowest := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			lowest = min(lowest, other)
		}
		out = utf8.AppendRune(out, lowest)
		i += size
	}
	return out
}

// find returns where the line first matches, or -1. It gives up when ctx ends.
func (m *matcher) find(ctx context.Context, line []byte) int {
	haystack := line
	if m.fold {
		m.folded = appendFolded(m.folded[:0], line)
		haystack = m.folded
	}
	if m.needles != nil && !slices.ContainsFunc(m.needles, func(n []byte) bool { return bytes.Contains(haystack, n) }) {
		return -1
	}
	var span []int
	if len(line) > longLine {
		span = m.re.FindReaderIndex(untilDone{ctx, bytes.NewReader(line)})
	} else {
		span = m.re.FindIndex(line)
	}
	if span == nil {
		return -1
	}
	return span[0]
}

type untilDone struct {
	ctx context.Context
	r   io.RuneReader
}

func (u untilDone) ReadRune() (rune, int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, 0, err
	}
	return u.r.ReadRune()
}
