package reporter

import (
	"fmt"
	"strings"
	"sync"

	"orchestrator/internal/text"
)

// capture keeps the start and the end of an output of any length. It is safe for concurrent use.
type capture struct {
	headSize, tailSize int
	// margin is dropped on each side of a gap, after masking, since the gap may have split a secret.
	margin int

	mu    sync.Mutex
	head  []byte
	ring  []byte
	next  int // where the full ring's oldest byte is
	total int64
}

func newCapture() *capture { return &capture{headSize: 1 << 20, tailSize: 20 << 20, margin: 16 << 10} }

func (c *capture) add(p []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total += int64(len(p))
	n := min(len(p), c.headSize-len(c.head))
	c.head, p = append(c.head, p[:n]...), p[n:]
	if len(p) > 0 && c.ring == nil {
		c.ring = make([]byte, 0, c.tailSize)
	}
	n = min(len(p), c.tailSize-len(c.ring))
	for c.ring, p = append(c.ring, p[:n]...), p[n:]; len(p) > 0; p = p[n:] {
		n = copy(c.ring[c.next:], p)
		c.next = (c.next + n) % c.tailSize
	}
}

// text returns the output, cleaned and masked, and lets go of it.
func (c *capture) text(mask *text.Masker) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	head, older, newer := c.head, c.ring[c.next:], c.ring[:c.next]
	c.head, c.ring, c.next = nil, nil, 0
	if c.total <= int64(c.headSize+c.tailSize) {
		return mask.Scrub(string(head) + string(older))
	}
	start, end := mask.Scrub(string(head)), mask.Scrub(string(older)+string(newer))
	return text.Cut(start, max(len(start)-c.margin, 0)) + gap(c.total) + text.Tail(end, max(len(end)-c.margin, 0))
}

func gap(total int64) string {
	return fmt.Sprintf("\n[orchestrator run: the middle of this log, which has %d bytes in all, is left out]\n", total)
}

// fit cuts the middle out of a clean log until it takes at most limit bytes as a JSON string.
func fit(log string, total int64, limit int) string {
	if quotedLen(log) <= limit {
		return log
	}
	start := text.Cut(log, limit/32) + gap(total)
	end, room := log[min(len(log), limit/32):], max(limit-quotedLen(start), 0)
	// A byte takes one or two when quoted, so dropping half the excess never drops too much.
	for excess := quotedLen(end) - room; excess > 0; {
		rest := text.Tail(end, len(end)-(excess+1)/2)
		excess, end = excess-quotedLen(end[:len(end)-len(rest)]), rest
	}
	return start + end
}

func quotedLen(clean string) int {
	n := len(clean)
	for _, escaped := range []string{"\n", "\t", `"`, `\`} {
		n += strings.Count(clean, escaped)
	}
	return n
}
