package harvest

import (
	"context"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/session"
)

func spendOf(e event.Event) session.Spend {
	switch p := e.Payload.(type) {
	case *Proposed:
		return session.SpendOf(p.Usage, e.TS)
	case *Failed:
		return session.SpendOf(p.Usage, e.TS)
	}
	return session.Spend{}
}

func (s *Service) charge(c aggregate.Commit[Summary]) {
	for _, e := range c.Events {
		s.Budget.Spend(spendOf(e))
	}
}

// Load counts what was spent today before the daemon started.
func (s *Service) Load(context.Context) error {
	var spent session.Spend
	for _, h := range s.store.Heads {
		spent.Add(h.Summary.Spend)
	}
	s.Budget.Spend(spent)
	return nil
}

// hold reports whether a run must wait for the next UTC day, and has it looked at again then.
func (s *Service) hold(repo string) bool {
	const day = 24 * time.Hour
	midnight := time.Now().Truncate(day).Add(day)
	if !s.Budget.Spent() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[repo] == nil {
		s.held[repo] = time.AfterFunc(time.Until(midnight), func() { s.nudge(repo) })
	} else {
		s.held[repo].Reset(time.Until(midnight))
	}
	return true
}
