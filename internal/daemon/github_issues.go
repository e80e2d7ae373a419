package daemon

import (
	"context"
	"time"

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
	a.tickets.Exclusive = a.githubTurn
	nudge := atLead(a, "issues", time.Second, func(repo string) bool { a.tickets.Nudge(repo); return true })
	if a.onIssues != nil {
		a.onIssues(func(repo string) { _, _ = nudge(context.Background(), repo) }) // a daemon that takes the lead polls at once
	}
	return nil
}
