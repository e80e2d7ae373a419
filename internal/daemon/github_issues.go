package daemon

import (
	"context"

	"orchestrator/internal/config"
	"orchestrator/internal/githubissues"
)

func (a *app) wireGitHubIssues(_ context.Context, o Options) error {
	for _, repo := range a.repos {
		if remote := a.github[repo.URL]; remote != nil && repo.Tickets == config.TicketsGitHub {
			tracker := &githubissues.Tracker{Repo: remote, States: ticketStates(o.Config), Masker: a.masker}
			a.leadJobs = append(a.leadJobs, a.tickets.Link(repo.URL, tracker, remote.Config.Poll.Duration))
		}
	}
	if a.onIssues != nil {
		a.onIssues(a.tickets.Nudge)
	}
	return nil
}
