package daemon

import (
	"context"

	"orchestrator/internal/config"
	"orchestrator/internal/tickets"
)

func ticketStates(*config.Config) tickets.States { return tickets.States{} }

func (a *app) wireRunner(context.Context, Options) error { return nil }
