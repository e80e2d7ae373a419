package tickets

import "orchestrator/internal/event"

// heldBack is why an outsider's ready issue is not built.
const heldBack = "Its author is not a collaborator, and this text has not been released. Read it, then move it to ready with tickets.move."

// Vouch names the text that a move to ready released.
type Vouch struct {
	Ticket Number `json:"ticket"`
	Digest string `json:"digest"`
}

func (t *ticket) digest() string { return event.BasisOf(t.title, t.body) }

// unvouched says that the text is an outsider's, and not the one that was released. The label
// proves nothing: an issue template can apply it, and an author can edit the text under it.
func (t *ticket) unvouched() bool {
	return t.issue != nil && t.issue.Outside && t.vouched != t.digest()
}

// become changes the role. A release lasts until the ticket is back in triage, or done.
func (t *ticket) become(role Role) {
	if role != t.role && (role == Triage || role == Done) {
		t.vouched = ""
	}
	t.role = role
}

// vouch returns the text that a decision releases, or nil.
func (b *board) vouch(d decision) *Vouch {
	if len(d.Events) > 0 {
		if m, ok := d.Events[0].(*Moved); ok && m.State == Ready {
			return &Vouch{m.Ticket, b.at(m.Ticket).digest()}
		}
	}
	return nil
}
