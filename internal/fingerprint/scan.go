package fingerprint

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
)

const (
	bom     = "\ufeff"
	escape  = 0x1b
	minLine = 4 // a shorter line says nothing
)

// findings is what one pass over a log gives.
type findings struct {
	runners
	main   mainLine
	binary bool
}

func scan(log []byte) *findings {
	log = utf8Text(log)
	f := &findings{binary: bytes.IndexByte(log, 0) >= 0}
	var scratch []byte
	for start := 0; start < len(log); {
		end, coloured, garbled := lineEnd(log, start)
		line := log[start:end]
		start = end + 1
		if len(line) < minLine || garbled {
			continue
		}
		if coloured {
			scratch = uncolour(scratch[:0], line)
			line = scratch
		}
		if line = trim(unstamp(line)); len(line) < minLine {
			continue
		}
		line = f.read(line[:min(len(line), maxLine)])
		if len(line) >= minLine && f.tests.empty() && len(f.goTests) == 0 {
			f.main.offer(line)
		}
	}
	f.finish()
	return f
}

// lineEnd finds the end of the line at start, and says whether the line holds
// escape sequences or bytes that no text has.
func lineEnd(log []byte, start int) (end int, coloured, garbled bool) {
	for i, c := range log[start:] {
		if c >= ' ' {
			continue
		}
		switch {
		case c == '\n' || c == '\r':
			return start + i, coloured, garbled
		case c == escape:
			coloured = true
		case c < '\a':
			garbled = true
		}
	}
	return len(log), coloured, garbled
}

// utf8Text drops a byte-order mark, and converts the UTF-16 that PowerShell writes.
func utf8Text(b []byte) []byte {
	if has(b, "\xff\xfe") || has(b, "\xfe\xff") {
		if out, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(b); err == nil {
			return out
		}
	}
	return bytes.TrimPrefix(b, []byte(bom))
}

// uncolour appends line without its control sequences. Unlike text.Clean it
// does not allocate, which a log of a million coloured lines needs.
func uncolour(out, line []byte) []byte {
	for i := 0; i < len(line) && len(out) < 2*maxLine; i++ {
		if line[i] != escape || i+1 == len(line) || line[i+1] != '[' {
			out = append(out, line[i])
			continue
		}
		for i += 2; i < len(line) && line[i] < '@'; {
			i++
		}
	}
	return out
}

// unstamp drops the time that a CI service puts before a line: RFC 3339, bare
// or in brackets, or a bracketed time of day.
func unstamp(line []byte) []byte {
	if has(line, bom) { // GitHub starts each step's log with one
		line = line[len(bom):]
	}
	if len(line) >= 10 && line[0] == '[' && line[3] == ':' && line[6] == ':' && line[9] == ']' {
		return line[10:]
	}
	if t := bytes.TrimPrefix(line, []byte("[")); len(t) >= 20 && t[4] == '-' && t[7] == '-' && t[10] == 'T' && t[13] == ':' {
		return after(t[19:], " ")
	}
	return line
}

func trim(b []byte) []byte {
	for len(b) > 0 && b[0] <= ' ' {
		b = b[1:]
	}
	for len(b) > 0 && b[len(b)-1] <= ' ' {
		b = b[:len(b)-1]
	}
	return b
}

func has(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}

func ends(b []byte, suffix string) bool {
	return len(b) >= len(suffix) && string(b[len(b)-len(suffix):]) == suffix
}

func contains(b []byte, s string) bool { return bytes.Contains(b, []byte(s)) }

// before returns b up to the first separator, or all of it.
func before(b []byte, separator string) []byte {
	b, _, _ = bytes.Cut(b, []byte(separator))
	return b
}

// after returns what follows the first separator, or nothing.
func after(b []byte, separator string) []byte {
	_, b, _ = bytes.Cut(b, []byte(separator))
	return b
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }
