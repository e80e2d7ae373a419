package audit

import (
	"regexp"
	"strings"
	"sync"

	"orchestrator/internal/text"
)

func isAlnum(c byte) bool { return c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z' }

// nameBefore returns the name that s ends in, quoted or not.
func nameBefore(s string) string {
	s = strings.TrimRight(s[max(0, len(s)-64):], `"'\ `)
	start := len(s)
	for start > 0 && (isAlnum(s[start-1]) || s[start-1] == '_' || s[start-1] == '-') {
		start--
	}
	return s[start:]
}

// hideAssigned hides the value in password=x, "token": "x", Cookie: x and --api-key x.
func hideAssigned(s string) string {
	var out strings.Builder
	done, flags := 0, strings.Contains(s, "--")
	for i := 0; i < len(s); i++ {
		if s[i] != '=' && s[i] != ':' && (s[i] != ' ' || !flags) {
			continue
		}
		name := nameBefore(s[done:i])
		if s[i] == ' ' && !strings.HasPrefix(name, "--") || name == "PASS" || secrecyOf(name) != secret {
			continue
		}
		value := strings.TrimLeft(s[i+1:], " \t=>")
		start := len(s) - len(value)
		from, to := valueIn(value, strings.ToLower(name))
		if to > from {
			out.WriteString(s[done : start+from])
			out.WriteString(text.Marker)
			done = start + to
		}
		i = max(i, start+to-1)
	}
	if done == 0 {
		return s
	}
	return out.String() + s[done:]
}

// valueIn places the value that s starts with.
func valueIn(s, name string) (from, to int) {
	if slashes := len(s) - len(strings.TrimLeft(s, `\`)); slashes < len(s) && (s[slashes] == '"' || s[slashes] == '\'') {
		quote := s[:slashes+1]
		for to = len(quote); to < len(s) && (!strings.HasPrefix(s[to:], quote) || s[to-1] == '\\'); {
			to++
		}
		return len(quote), to
	}
	ends := " \t\r\n&\"'"
	switch {
	case strings.HasPrefix(s, text.Marker) && !strings.Contains(name, "cookie"):
		return 0, 0
	case strings.HasPrefix(s, "{"), strings.HasPrefix(s, "[") && !strings.HasPrefix(s, text.Marker):
		return 0, len(s) // JSON that was cut, so that its end cannot be told
	case strings.Contains(name, "cookie"), strings.Contains(name, "authorization"):
		ends = "\r\n\"'"
	}
	if to = strings.IndexAny(s, ends); to < 0 {
		to = len(s)
	}
	return 0, to
}

var (
	email = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`[\pL\d._%+-]+(?:@|%40)[\pL\d-]+(?:\.[\pL\d-]+)*\.\pL{2,}`)
	})
	// A bare run of digits is left alone, since it is more often an id or a count.
	phone = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:\+|%2B)[1-9](?:[ .()-]{0,2}\d){7,14}` +
			`|(?:1[ .-])?(?:\(\d{3}\)[ .-]?|\d{3}[ .-])\d{3}[ .-]\d{4}` +
			`|(?:\(0\d{1,4}\) ?|0\d{1,4}[ -])\d{3,4}[ -]?\d{3,4}|0\d(?:[ .]\d\d){4}`)
	})
)

func hideEmails(s string) string {
	if !strings.Contains(s, "@") && !strings.Contains(s, "%40") {
		return s
	}
	return hide(s, email().FindAllStringIndex(s, -1), func(from, _ int) bool { return !strings.HasPrefix(s[from:], "git@") })
}

func hideContacts(s string) string {
	s = hideEmails(s)
	// joined reports whether the match goes on, in that direction, as part of a longer id.
	joined := func(at, step int) bool {
		if at >= 0 && at < len(s) && (s[at] == '-' || s[at] == '.') {
			at += step
		}
		return at >= 0 && at < len(s) && isAlnum(s[at])
	}
	return hide(s, phonesIn(s), func(from, to int) bool {
		extension := strings.HasPrefix(s[to:], "x") || strings.HasPrefix(s[to:], "ext")
		return !joined(from-1, -1) && (s[from] == '+' || extension || !joined(to, 1))
	})
}

// phonesIn tries the pattern only on runs with enough digits, since it is slow and every call comes by here.
func phonesIn(s string) (found [][]int) {
	var to int
	for from := 0; from < len(s); from = to + 1 {
		digits := 0
		for to = from; to < len(s); to++ {
			if c := s[to]; c >= '0' && c <= '9' {
				digits++
			} else if strings.HasPrefix(s[to:], "%2B") {
				to += 2
			} else if strings.IndexByte(" .()+-", c) < 0 {
				break
			}
		}
		if digits < 7 {
			continue
		}
		if isContact(nameBefore(strings.TrimRight(s[:from], ":="))) { // phone: 4155550100
			run := s[from:to]
			found = append(found, []int{to - len(strings.TrimLeft(run, " .-")), from + len(strings.TrimRight(run, " .()+-"))})
			continue
		}
		for _, m := range phone().FindAllStringIndex(s[from:to], -1) {
			found = append(found, []int{from + m[0], from + m[1]})
		}
	}
	return found
}

func hide(s string, matches [][]int, really func(from, to int) bool) string {
	if len(matches) == 0 {
		return s
	}
	var out strings.Builder
	done := 0
	for _, m := range matches {
		if really(m[0], m[1]) {
			out.WriteString(s[done:m[0]])
			out.WriteString(text.Marker)
			done = m[1]
		}
	}
	return out.String() + s[done:]
}

// shorten cuts between words and before any number, since half an address or a key is no longer recognised.
func shorten(s string, size int) string {
	if len(s) <= size {
		return s
	}
	s = text.Cut(s, size)
	s = s[:strings.LastIndexAny(s, " \t\n\",")+1]
	return strings.TrimRight(s, "0123456789 ().+-") + more
}
