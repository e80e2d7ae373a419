package model

import (
	"maps"
	"sync"

	"orchestrator/internal/chat"
)

// Cache remembers the encoding of one session's history, so that each message
// is encoded once. The zero value is ready, and it is safe for concurrent use.
type Cache struct {
	mu  sync.Mutex
	enc encoder
	// The two ends of what is held catch a history that was rewritten.
	first, last chat.Message
}

// Size returns the bytes that the cache holds on to.
func (c *Cache) Size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cap(c.enc.buf)
}

// encode returns the encoding of history, and an encoder for what follows it.
// The bytes stay valid: the cache only appends, or starts a new buffer.
func (c *Cache) encode(d dialect, history []chat.Message) ([]byte, encoder) {
	if c == nil {
		c = new(Cache)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.continues(d, history) {
		c.enc = encoder{dialect: d}
	}
	c.enc.reserve(history[c.enc.count:])
	for _, m := range history[c.enc.count:] {
		c.enc.add(m)
	}
	if len(history) > 0 {
		c.first, c.last = history[0], history[len(history)-1]
	}
	tail := c.enc
	tail.buf, tail.foreignIDs = nil, maps.Clone(tail.foreignIDs)
	return c.enc.buf, tail
}

func (c *Cache) continues(d dialect, history []chat.Message) bool {
	n := c.enc.count
	return c.enc.dialect == d && n > 0 && n <= len(history) && alike(c.first, history[0]) && alike(c.last, history[n-1])
}

func alike(a, b chat.Message) bool {
	return a.Role == b.Role && a.Text == b.Text && a.CallID == b.CallID && len(a.Calls) == len(b.Calls)
}
