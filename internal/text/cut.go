package text

import (
	"strings"
	"unicode/utf8"
)

// Cut returns the longest start of s that fits in maxBytes and splits no character.
// Mask before cutting: half a secret is no longer recognised.
func Cut(s string, maxBytes int) string {
	if len(s) <= maxBytes {
		return s
	}
	if maxBytes <= 0 {
		return ""
	}
	start, _ := charAround(s, maxBytes)
	return s[:start]
}

// Tail returns the longest end of s that fits in maxBytes and splits no character.
func Tail(s string, maxBytes int) string {
	if len(s) <= maxBytes {
		return s
	}
	if maxBytes <= 0 {
		return ""
	}
	_, end := charAround(s, len(s)-maxBytes)
	return s[end:]
}

// charAround returns the bounds of the character that a cut before s[i] would
// split, or i twice when there is none.
func charAround(s string, i int) (start, end int) {
	for start = i - 1; start >= 0 && start > i-utf8.UTFMax; start-- {
		if _, size := utf8.DecodeRuneInString(s[start:]); start+size > i {
			return start, start + size
		}
	}
	return i, i
}

// Line returns s cleaned and on one line, with single spaces between its words.
// It has at most maxRunes characters, and ends in "…" if it was cut.
func Line(s string, maxRunes int) string {
	if maxRunes <= 0 {
		return ""
	}
	var line []rune
	for word := range strings.FieldsSeq(Clean(s)) {
		if len(line) > 0 {
			line = append(line, ' ')
		}
		for _, r := range word {
			if line = append(line, r); len(line) > maxRunes {
				return strings.TrimRight(string(line[:maxRunes-1]), " ") + "…"
			}
		}
	}
	return string(line)
}
