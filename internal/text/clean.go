// Package text makes untrusted text safe to store, print and send to a model:
// it removes control characters, masks secrets and cuts on character boundaries.
package text

import (
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// Clean returns s as valid UTF-8 with no terminal escape sequences, no
// bidirectional overrides and no control characters but '\n' and '\t'. CRLF and
// a lone CR become LF, and a run of invalid bytes becomes one U+FFFD. Text that
// is already clean is returned as it is.
func Clean(s string) string {
	out, _ := clean(s, false)
	return out
}

// clean is Clean for a text of which more may follow. If so, it stops at a tail
// whose meaning depends on what comes next, and returns that as rest.
func clean(s string, more bool) (out, rest string) {
	n := cleanPrefix(s)
	if n == len(s) {
		return s, ""
	}
	var b strings.Builder
	b.Grow(len(s))
	for {
		b.WriteString(s[:n])
		if s = s[n:]; s == "" {
			break
		}
		size, replacement, open := dirt(s)
		if open && more {
			break
		}
		b.WriteString(replacement)
		s = s[size:]
		n = cleanPrefix(s)
	}
	return b.String(), s
}

// cleanPrefix returns how many leading bytes of s need no change.
func cleanPrefix(s string) int {
	for i := 0; i < len(s); {
		c := s[i]
		if c-' ' < ansi.DEL-' ' || c == '\n' || c == '\t' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		if size == 1 || isWideControl(r) {
			return i
		}
		i += size
	}
	return len(s)
}

// isWideControl covers the C1 controls and the characters that reorder text on screen.
func isWideControl(r rune) bool {
	return r <= 0x9f || 0x202a <= r && r <= 0x202e || 0x2066 <= r && r <= 0x2069
}

// dirt measures what must go from the start of s, and says what takes its
// place. It is open when more input could change the answer.
func dirt(s string) (size int, replacement string, open bool) {
	switch c := s[0]; {
	case c == ansi.ESC:
		size, open = escapeLen(s)
		return size, "", open
	case strings.HasPrefix(s, "\r\n"):
		return 2, "\n", false
	case c == '\r':
		return 1, "\n", len(s) == 1
	case c < utf8.RuneSelf:
		return 1, "", false
	}
	if _, size := utf8.DecodeRuneInString(s); size > 1 {
		return size, "", false
	}
	for size = 1; size < len(s); size++ {
		if r, n := utf8.DecodeRuneInString(s[size:]); r != utf8.RuneError || n > 1 {
			break
		}
	}
	return size, string(utf8.RuneError), size == len(s)
}

// escapeLen measures the escape sequence at the start of s.
func escapeLen(s string) (size int, open bool) {
	final := 1
	for final < len(s) && ' ' <= s[final] && s[final] <= '/' {
		final++
	}
	if final == len(s) || strings.IndexByte("]PX^_", s[final]) < 0 {
		_, _, size, state := ansi.DecodeSequence(s, ansi.NormalState, nil)
		return size, state != ansi.NormalState
	}
	if final > 1 {
		return final + 1, false // after an intermediate byte these open no string
	}
	// A title or a link runs to its terminator. A terminal would wait for that
	// for ever, and would see one inside a character such as ✓. Here a string
	// that does not end on its own line loses only its introducer.
	for i := 2; i < len(s); i++ {
		switch s[i] {
		case ansi.BEL:
			return i + 1, false
		case ansi.ESC:
			if strings.HasPrefix(s[i+1:], `\`) {
				return i + 2, false
			}
			return 2, i+1 == len(s)
		case '\n', '\r':
			return 2, false
		}
	}
	return 2, true
}
