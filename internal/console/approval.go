package console

import "orchestrator/internal/session"

type approvalCard struct {
	session.PendingApproval
	// Back is the page to return to after an answer.
	Back string
}

// approvalCards prepares approvals for the partial "approval".
func (v *visit) approvalCards(pending []session.PendingApproval, back string) (cards []approvalCard) {
	for _, a := range pending {
		cards = append(cards, approvalCard{a, back})
	}
	return cards
}
