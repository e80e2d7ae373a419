package login

import (
	"context"
	"maps"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
)

type cleared struct{}

func (*cleared) EventType() string { return "login.cleared" }

// Clear ends every login and unused link.
func (s *Service) Clear(ctx context.Context) error {
	for id := range maps.Collect(s.store.Heads) {
		err := s.store.Update(ctx, id, func(tx *aggregate.Tx[*ledger]) error {
			if len(tx.State.Links)+len(tx.State.Logins) > 0 {
				tx.Emit(event.Daemon, &cleared{})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
