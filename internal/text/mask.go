package text

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Marker stands where a secret was.
const Marker = "[REDACTED]"

// A Masker hides known secrets by value and common kinds of secret by shape.
// It is immutable and safe for concurrent use. A nil Masker masks by shape only.
type Masker struct {
	// starts has a bit for the hash of each rule's first three bytes, so one
	// pass serves any number of rules.
	starts  [1 << hashBits / 64]uint64
	rules   [256][]rule // by first byte
	longest int         // of the rules' prefixes
}

// A rule finds one kind of secret, which begins with a literal prefix.
type rule struct {
	prefix string
	// word restricts the rule to the start of a word: "sk-" is also in "task-".
	word bool
	// match is given the text from the prefix on. It is nil when the prefix is itself the secret.
	match func(s string) match
}

// A match places a secret, or nothing when end is 0. It is open when more text could change it.
type match struct {
	start, end int
	open       bool
}

// A span is a secret in a text, found by the rule whose prefix begins at origin.
type span struct{ origin, start, end int }

const (
	hashBits  = 15
	hashBytes = 3
)

// roll adds a byte to a hash from which all but the last hashBytes have been shifted out.
func roll(hash uint, c byte) uint {
	return (hash<<(hashBits/hashBytes) ^ uint(c)) & (1<<hashBits - 1)
}

var shapesOnly = NewMasker()

// NewMasker returns a Masker that also hides the given values, as they are and
// as they look inside a URL or a JSON string. Values too short to tell from
// ordinary words, and the placeholder keys of local models, are ignored.
func NewMasker(secrets ...string) *Masker {
	m := new(Masker)
	for _, r := range shapes() {
		m.add(r)
	}
	var forms []string
	for _, secret := range secrets {
		secret = strings.TrimSpace(secret)
		cleaned := Clean(secret)
		if isPlaceholder(cleaned) {
			continue
		}
		quoted, _ := jsontext.AppendQuote(nil, cleaned) // fails only on invalid UTF-8
		forms = append(forms, secret, cleaned, url.QueryEscape(secret), string(quoted[1:len(quoted)-1]))
	}
	slices.Sort(forms)
	for _, form := range slices.Compact(forms) {
		m.add(rule{prefix: form})
	}
	return m
}

func (m *Masker) add(r rule) {
	hash := roll(roll(roll(0, r.prefix[0]), r.prefix[1]), r.prefix[2])
	m.starts[hash/64] |= 1 << (hash % 64)
	m.rules[r.prefix[0]] = append(m.rules[r.prefix[0]], r)
	m.longest = max(m.longest, len(r.prefix))
}

// Mask replaces each secret in s with Marker. Masking twice changes nothing more.
func (m *Masker) Mask(s string) string {
	m = cmp.Or(m, shapesOnly)
	for {
		spans, _ := m.find(s, 0)
		if len(spans) == 0 {
			return s
		}
		// Hiding one secret can complete the shape of another around it.
		s = redact(s, 0, spans)
	}
}

// Scrub cleans s and then masks it, so an escape sequence inside a secret does not hide it.
func (m *Masker) Scrub(s string) string {
	return m.Mask(Clean(s))
}

// find returns the secrets in s[from:], by origin, and the origin of the first
// open match, or len(s).
func (m *Masker) find(s string, from int) (spans []span, firstOpen int) {
	firstOpen = len(s)
	covered := -1 // the end of the latest secret that began at its origin
	for at := m.candidate(s, from); at < len(s); at = m.candidate(s, at+1) {
		rest, before := s[at:], covered
		for _, r := range m.rules[rest[0]] {
			// Measuring again from inside a secret would take quadratic time.
			if at+len(r.prefix) <= before || !strings.HasPrefix(rest, r.prefix) {
				continue
			}
			if r.word && at > before && !startsWord(s, at) {
				continue
			}
			found := match{end: len(r.prefix)}
			if r.match != nil {
				found = r.match(rest)
			} else if touchesMarker(s, at, at+found.end) {
				continue
			}
			if found.open {
				firstOpen = min(firstOpen, at)
			}
			if found.end > 0 {
				spans = append(spans, span{at, at + found.start, at + found.end})
				if found.start == 0 {
					covered = max(covered, at+found.end)
				}
			}
		}
	}
	return spans, firstOpen
}

// candidate returns the first index from i on at which a rule may begin, or len(s).
func (m *Masker) candidate(s string, i int) int {
	if len(s)-i < hashBytes {
		return len(s)
	}
	hash := roll(roll(0, s[i]), s[i+1])
	for i += hashBytes - 1; i < len(s); i++ {
		hash = roll(hash, s[i])
		if m.starts[hash/64]&(1<<(hash%64)) != 0 {
			return i - (hashBytes - 1)
		}
	}
	return len(s)
}

func touchesMarker(s string, start, end int) bool {
	const reach = len(Marker) - 1
	return strings.Contains(s[max(0, start-reach):min(len(s), end+reach)], Marker)
}

// redact returns s[from:] with one Marker for each group of overlapping spans.
func redact(s string, from int, spans []span) string {
	if len(spans) == 0 {
		return s[from:]
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var b strings.Builder
	b.Grow(len(s) - from)
	for _, sp := range spans {
		if sp.start >= from {
			b.WriteString(s[from:sp.start])
			b.WriteString(Marker)
		}
		from = max(from, sp.end)
	}
	b.WriteString(s[from:])
	return b.String()
}
