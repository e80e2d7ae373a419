package approvals

import (
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// Unheld returns the guard of a call that nobody has approved. It refuses what
// a rule holds, and ends the refusal with what the caller can do about it.
func (policy Policy) Unheld(advice string) func(event.Proposal) error {
	return func(p event.Proposal) error {
		if rule := policy.For(p.Repo).Holding(p.Effects); rule != "" {
			return fault.Refused("the call did not run, because the rule %s holds it; %s", rule, advice).WithCode(fault.CodeApprovalRequired)
		}
		return nil
	}
}
