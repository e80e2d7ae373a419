package github

import (
	"container/list"
	"net/http"
	"strings"
	"sync"
)

const (
	cacheBytes = 64 << 20
	// entryBytes stands for an entry's headers and bookkeeping.
	entryBytes = 4 << 10
)

type cacheKey struct {
	account     *account
	url, accept string
}

// An entry is a 200 with an ETag. It never changes.
type entry struct {
	key    cacheKey
	header http.Header
	body   []byte
}

func (e *entry) size() int { return entryBytes + len(e.key.url) + cap(e.body) }

// revive turns a 304 into the 200 that it stands for.
func (e *entry) revive(resp *http.Response) {
	header := e.header.Clone()
	for name, values := range resp.Header {
		if !strings.HasPrefix(name, "Content-") {
			header[name] = values
		}
	}
	header.Set("X-From-Cache", "1")
	resp.StatusCode, resp.Status, resp.Header = http.StatusOK, "200 OK", header
	resp.Body, resp.ContentLength = buffer(e.body), int64(len(e.body))
}

// cache drops the entries that were used longest ago.
type cache struct {
	mu      sync.Mutex
	free    int
	entries map[cacheKey]*list.Element
	recent  list.List
}

func newCache(size int) *cache { return &cache{free: size, entries: map[cacheKey]*list.Element{}} }

func (c *cache) get(key cacheKey) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := c.entries[key]
	if at == nil {
		return nil
	}
	c.recent.MoveToFront(at)
	return at.Value.(*entry)
}

func (c *cache) put(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.entries[e.key]; old != nil {
		c.drop(old)
	}
	c.entries[e.key] = c.recent.PushFront(e)
	for c.free -= e.size(); c.free < 0; {
		c.drop(c.recent.Back())
	}
}

func (c *cache) drop(at *list.Element) {
	e := c.recent.Remove(at).(*entry)
	delete(c.entries, e.key)
	c.free += e.size()
}
