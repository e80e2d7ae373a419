package usage

import "orchestrator/internal/session"

// Budget is the daily budgets, for the tasks that call a model outside any session.
type Budget struct {
	Spend func(session.Spend)
	// Spent reports whether one is used up.
	Spent func() bool
}
