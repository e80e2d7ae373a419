package text

import (
	"cmp"
	"slices"
	"strings"
)

// maxHeld bounds what a Stream holds back. It is twice an 8192-bit RSA key.
const maxHeld = 16 << 10

// A Stream scrubs a text that arrives in pieces, so that a secret split
// between two of them is still caught. It is not safe for concurrent use.
type Stream struct {
	masker *Masker
	sent   string // the end of the output so far, which decides where a word starts
	held   string // clean, and perhaps the start of a secret
	raw    string // an unfinished character, line ending or escape sequence
}

// Stream returns a Stream at the start of a text.
func (m *Masker) Stream() *Stream {
	return &Stream{masker: cmp.Or(m, shapesOnly)}
}

// Write takes the next piece and returns the text that is now safe to show,
// which may be empty. It holds back only a tail that later pieces could turn
// into a secret, a character or an escape sequence.
func (st *Stream) Write(delta string) string {
	out := st.advance(delta, true)
	if len(st.held)+len(st.raw) > maxHeld+st.masker.longest {
		out += st.advance("", false)
	}
	return out
}

// Flush ends the text and returns what was held back. The Stream can then take another text.
func (st *Stream) Flush() string {
	out := st.advance("", false)
	st.sent = ""
	return out
}

func (st *Stream) advance(delta string, more bool) string {
	delta, st.raw = clean(st.raw+delta, more)
	s, from := st.sent+st.held+delta, len(st.sent)
	spans, open := st.masker.find(s, from)
	safe := len(s)
	if more {
		safe = st.masker.unfinishedPrefix(s, from, open, spans)
		// A secret that reaches into the tail waits with it.
		for _, sp := range slices.Backward(spans) {
			if sp.end > safe {
				safe = min(safe, sp.origin)
			}
		}
		spans = slices.DeleteFunc(spans, func(sp span) bool { return sp.origin >= safe })
	}
	out := redact(s[:safe], from, spans)
	st.held = s[safe:]
	st.sent = Tail(st.sent+Tail(out, 2*lookBehind), 2*lookBehind)
	return out
}

// unfinishedPrefix returns the first index in [from, to) from which the rest
// of s is the beginning of a rule's prefix, or else to.
func (m *Masker) unfinishedPrefix(s string, from, to int, spans []span) int {
	for at := max(from, len(s)-m.longest+1); at < to; at++ {
		for _, r := range m.rules[s[at]] {
			if len(s)-at >= len(r.prefix) || !strings.HasPrefix(r.prefix, s[at:]) {
				continue
			}
			if !r.word || startsWord(s, at) || slices.ContainsFunc(spans, func(sp span) bool { return sp.start <= at && at <= sp.end }) {
				return at
			}
		}
	}
	return to
}
