package session

// OutOfBudget reports whether a daily budget is used up.
func (w World) OutOfBudget() bool { return w.dailyLimit() != "" }
