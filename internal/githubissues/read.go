// Package githubissues is the tickets.Tracker for GitHub Issues. It translates, and decides nothing.
package githubissues

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/fault"
	"orchestrator/internal/github"
	"orchestrator/internal/text"
	"orchestrator/internal/tickets"
)

const (
	perPage = 100
	// maxListed bounds one walk of a list, pull requests included.
	maxListed = 20_000
	// overlap is read again each time, since a change may show in the list late.
	overlap = time.Minute
)

// Tracker is one repository's issues.
type Tracker struct {
	Repo   *github.Repo
	States tickets.States
	Masker *text.Masker
}

// Changed implements tickets.Tracker. The first time, it reads the open issues and the latest
// page of the rest. The list's URL never changes, so asking again is free while nothing happens.
func (t *Tracker) Changed(ctx context.Context, since time.Time) (seen []tickets.Mirrored, through time.Time, _ error) {
	first := since.IsZero()
	issues, err := t.list(ctx, "all", func(n int, last *gh.Issue) bool {
		return first && n == perPage || last.GetUpdatedAt().Before(since.Add(-overlap))
	})
	if err != nil || len(issues) == 0 {
		return nil, since, err
	}
	through = issues[0].GetUpdatedAt().UTC()
	if first && len(issues) == perPage {
		open, err := t.list(ctx, "open", func(int, *gh.Issue) bool { return false })
		if err != nil {
			return nil, since, err
		}
		issues = append(issues, open...)
	}
	for _, issue := range slices.DeleteFunc(issues, (*gh.Issue).IsPullRequest) {
		summary := issue.IssueDependenciesSummary
		more, err := t.expand(ctx, issue, summary == nil || summary.GetTotalBlockedBy() > 0)
		if err != nil {
			return nil, since, err
		}
		seen = append(seen, more...)
	}
	return seen, through, nil
}

// list reads issues and pull requests, the latest change first, until it has enough.
func (t *Tracker) list(ctx context.Context, state string, enough func(n int, last *gh.Issue) bool) (all []*gh.Issue, _ error) {
	opts := &gh.IssueListByRepoOptions{State: state, Sort: "updated", Direction: "desc", ListOptions: gh.ListOptions{PerPage: perPage}}
	for issue, err := range t.Repo.API.Issues.ListByRepoIter(ctx, t.Repo.Owner, t.Repo.Name, opts) {
		if err != nil {
			return nil, t.Repo.Fault(err)
		}
		if all = append(all, issue); enough(len(all), issue) {
			break
		} else if len(all) > maxListed {
			return nil, fault.Refused("the repository has over %d open or newly changed issues and pull requests, which is the limit", maxListed)
		}
	}
	return all, nil
}

// Get implements tickets.Tracker.
func (t *Tracker) Get(ctx context.Context, n tickets.Number) ([]tickets.Mirrored, error) {
	issue, err := t.issue(ctx, n)
	if err != nil {
		return nil, err
	} else if issue == nil {
		return []tickets.Mirrored{{Ticket: n, Gone: true}}, nil
	}
	return t.expand(ctx, issue, true)
}

// issue returns nil if the number is not, or no longer, that of an issue here.
func (t *Tracker) issue(ctx context.Context, n tickets.Number) (*gh.Issue, error) {
	issue, reply, err := t.Repo.API.Issues.Get(ctx, t.Repo.Owner, t.Repo.Name, int(n))
	switch {
	case reply != nil && (reply.StatusCode == http.StatusNotFound || reply.StatusCode == http.StatusGone):
		return nil, nil
	case err != nil:
		return nil, t.Repo.Fault(err)
	case issue.IsPullRequest() || issue.GetNumber() != int(n): // a transferred one redirects
		return nil, nil
	}
	return issue, nil
}

// expand returns an issue after those of its blockers that are in its repository.
func (t *Tracker) expand(ctx context.Context, issue *gh.Issue, mayBeBlocked bool) (seen []tickets.Mirrored, _ error) {
	m, err := t.mirrored(ctx, issue)
	if m.Shallow = false; err != nil || !mayBeBlocked {
		return []tickets.Mirrored{m}, err
	}
	for blocker, err := range t.Repo.API.Issues.ListBlockedByIter(ctx, t.Repo.Owner, t.Repo.Name, int64(m.Ticket), &gh.ListOptions{PerPage: perPage}) {
		if err != nil {
			return nil, t.Repo.Fault(err)
		}
		b, err := t.mirrored(ctx, blocker)
		if err != nil {
			return nil, err
		}
		if home := blocker.GetRepositoryURL(); home == issue.GetRepositoryURL() {
			seen, m.BlockedBy = append(seen, b), append(m.BlockedBy, b.Ticket)
		} else {
			m.Foreign = append(m.Foreign, tickets.Blocker{ID: fmt.Sprintf("%s/%s#%d", path.Base(path.Dir(home)), path.Base(home), b.Ticket),
				Title: b.Title, State: t.States.Name(b.State), Open: b.State != tickets.Done})
		}
	}
	return append(seen, m), nil
}

// mirrored translates an issue, but for its blockers.
func (t *Tracker) mirrored(ctx context.Context, issue *gh.Issue) (tickets.Mirrored, error) {
	login, body := issue.GetUser().GetLogin(), strings.ReplaceAll(issue.GetBody(), "\r\n", "\n")
	m := tickets.Mirrored{Ticket: tickets.Number(issue.GetNumber()), Title: text.Line(t.Masker.Scrub(restore(issue.GetTitle())), 256),
		Author: "github:" + login, Created: issue.GetCreatedAt().UTC(), Updated: issue.GetUpdatedAt().UTC(), Shallow: true}
	m.Outside = !slices.Contains([]string{"OWNER", "MEMBER", "COLLABORATOR"}, issue.GetAuthorAssociation()) //nolint:staticcheck // only the Events API has dropped it
	if plain, marker := unmark(body); marker.Token != "" || m.Outside {
		self, err := t.Repo.Self(ctx)
		if err != nil {
			return m, t.Repo.Fault(err)
		} else if strings.EqualFold(self, login) {
			body, m.Marker, m.Outside = plain, marker, false
		}
	}
	m.Body = t.Masker.Scrub(restore(body))
	m.State, m.Labels = t.split(issue)
	return m, nil
}

// split parts an issue's state from its labels. Of two state labels, the later state counts.
func (t *Tracker) split(issue *gh.Issue) (state tickets.Role, labels []string) {
	var has [4]bool // in the order of States.Names
	for _, label := range issue.Labels {
		if i := slices.IndexFunc(t.States.Names(), func(name string) bool { return strings.EqualFold(name, label.Name) }); i >= 0 {
			has[i] = true
		} else {
			labels = append(labels, label.Name)
		}
	}
	switch {
	case issue.GetState() == "closed":
		return tickets.Done, labels
	case has[2]:
		return tickets.Doing, labels
	case has[1]:
		return tickets.Ready, labels
	}
	return tickets.Triage, labels
}
