package registry

import (
	"github.com/go-json-experiment/json"

	"orchestrator/internal/event"
)

// ByAgent reports whether a model will read the result.
func (c *Call) ByAgent() bool { return c.Intent.Actor.Kind == event.Agent }

// PageBytes is where a page of results ends. A model's page is small enough to
// reach it whole, cursor and all.
func (c *Call) PageBytes() int {
	if c.ByAgent() {
		return 48 << 10
	}
	return 4 << 20
}

// Fit returns the leading items that make one page: up to limit, within
// PageBytes, and at least one if there is any. More says that some are left.
func Fit[T any](c *Call, items []T, limit int) (page []T, more bool) {
	n, size := 0, 0
	for ; n < min(limit, len(items)); n++ {
		data, _ := json.Marshal(&items[n]) // an error comes again when the result is encoded
		if size += len(data) + 1; size > c.PageBytes() && n > 0 {
			break
		}
	}
	return items[:n], n < len(items)
}
