package sessions

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"orchestrator/internal/access"
	"orchestrator/internal/session"
)

// standingID is the first of NAME, NAME-2, NAME-3 and so on that is not archived. A purge
// frees an id, so a live successor comes first, or two sessions would be on call.
func (s *Service) standingID(name, repo string) string {
	nth := func(n int) string { return fmt.Sprintf("%.56s-%d", name, n) }
	id := name
	for n := 2; ; n++ {
		h, exists := s.store.Head(id)
		if !exists {
			break
		} else if h.Summary.Status != session.StatusArchived {
			return id
		}
		id = nth(n)
	}
	var live []int
	for other, h := range s.store.Heads {
		if m := h.Summary; m.Repo == repo && m.Operator == access.Service && m.Parent == "" && m.Status != session.StatusArchived {
			if n, _ := strconv.Atoi(other[strings.LastIndexByte(other, '-')+1:]); n >= 2 && other == nth(n) {
				live = append(live, n)
			}
		}
	}
	if len(live) > 0 {
		return nth(slices.Min(live))
	}
	return id
}
