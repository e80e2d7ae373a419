// Package glob matches event types and tool names against wildcard patterns.
package glob

import (
	"slices"
	"unicode/utf8"
)

// Match reports whether pattern covers all of s. A '*' stands for any run of
// characters and a '?' for exactly one; everything else, backslashes and
// brackets included, stands for itself.
//
// Only the latest '*' is ever retried, so the work is at most
// len(pattern) * len(s) steps.
func Match(pattern, s string) bool {
	p, i := 0, 0
	afterStar, retry := -1, 0
	for i < len(s) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			afterStar, retry = p, i
		case p < len(pattern) && pattern[p] == '?':
			p, i = p+1, nextChar(s, i)
		case p < len(pattern) && pattern[p] == s[i]:
			p, i = p+1, i+1
		case afterStar >= 0:
			retry = nextChar(s, retry)
			p, i = afterStar, retry
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// MatchAny reports whether at least one of the patterns matches s.
func MatchAny(patterns []string, s string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return Match(p, s) })
}

func nextChar(s string, i int) int {
	_, size := utf8.DecodeRuneInString(s[i:])
	return i + size
}
