package demo

import (
	"context"
	"slices"

	"orchestrator/internal/client"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
)

func (s *story) showConsole(ctx context.Context, use string) error {
	link, err := s.client.ConsoleLink(ctx, "", client.Options{})
	if err == nil {
		s.Out.Linef(render.Cyan, "$ orchestrator console")
		s.say("%s\nWhile the demo runs, that link opens the console, where you can %s.", link.URL, use)
	}
	return err
}

// askHereOrThere is ask, but returns no verb if the approval is settled in the console first.
func (s *story) askHereOrThere(ctx context.Context, id string) (verb string, err error) {
	asking, stop := context.WithCancel(ctx)
	settled := make(chan error, 1)
	go func() {
		settled <- s.awaitSettled(asking, id)
		stop()
	}()
	verb, err = s.ask(asking)
	interrupted := asking.Err() != nil
	stop()
	if watching := <-settled; interrupted {
		return "", watching
	}
	return verb, err
}

func (s *story) awaitSettled(ctx context.Context, id string) error {
	for {
		now, err := s.client.Session(ctx, s.agent)
		if err != nil || !slices.ContainsFunc(now.Value.PendingApprovals, func(p session.PendingApproval) bool { return p.ID == id }) {
			return err
		}
		if _, err := client.Call[struct{}](ctx, s.client, "sessions.events", client.Input{"session": s.agent, "cursor": now.Value.Seq, "waitSeconds": 30}); err != nil {
			return err
		}
	}
}
