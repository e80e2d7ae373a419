package githubissues

import (
	"cmp"
	"context"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/fault"
	"orchestrator/internal/github"
	"orchestrator/internal/tickets"
)

// Create implements tickets.Tracker.
func (t *Tracker) Create(ctx context.Context, c tickets.Created, m tickets.Marker) (tickets.Mirrored, error) {
	// Without our own name, the marker could not be trusted afterwards.
	if _, err := t.Repo.Self(ctx); err != nil {
		return tickets.Mirrored{}, t.Repo.Fault(err)
	}
	m.Cause = t.Masker.Scrub(m.Cause)
	issue, _, err := t.Repo.API.Issues.Create(ctx, t.Repo.Owner, t.Repo.Name, gh.CreateIssueRequest{
		Title: defuse(t.Masker.Scrub(c.Title)), Body: new(mark(t.Masker.Scrub(c.Body), m)), Labels: t.labels(c.Labels, c.State)})
	if err != nil {
		return tickets.Mirrored{}, t.failed(err)
	}
	return t.mirrored(ctx, issue)
}

// Edit implements tickets.Tracker.
func (t *Tracker) Edit(ctx context.Context, u tickets.Updated, state tickets.Role) (now tickets.Mirrored, _ error) {
	issue, err := t.existing(ctx, u.Ticket)
	if err == nil {
		now, err = t.mirrored(ctx, issue)
	}
	if err != nil {
		return now, err
	}
	var change gh.UpdateIssueRequest
	if u.Title != nil {
		change.Title = new(defuse(t.Masker.Scrub(*u.Title)))
	}
	if u.Body != nil {
		change.Body = new(mark(t.Masker.Scrub(*u.Body), now.Marker))
	}
	if u.Labels != nil {
		now.Labels = u.Labels
	}
	if u.Labels != nil || state != "" {
		change.Labels = t.labels(now.Labels, cmp.Or(state, now.State))
	}
	if state == tickets.Done {
		change.State = new("closed")
	} else if state != "" && now.State == tickets.Done {
		change.State = new("open")
	}
	if issue, _, err = t.Repo.API.Issues.Update(ctx, t.Repo.Owner, t.Repo.Name, int(u.Ticket), change); err != nil {
		return now, t.failed(err)
	}
	return t.mirrored(ctx, issue)
}

// Block implements tickets.Tracker.
func (t *Tracker) Block(ctx context.Context, n, blocker tickets.Number) error {
	by, err := t.existing(ctx, blocker)
	if err != nil {
		return err
	}
	_, _, err = t.Repo.API.Issues.AddBlockedBy(ctx, t.Repo.Owner, t.Repo.Name, int64(n), gh.IssueDependencyRequest{IssueID: by.GetID()})
	return t.failed(err)
}

// Unblock implements tickets.Tracker.
func (t *Tracker) Unblock(ctx context.Context, n, blocker tickets.Number) error {
	by, err := t.existing(ctx, blocker)
	if err != nil {
		return err
	}
	_, _, err = t.Repo.API.Issues.RemoveBlockedBy(ctx, t.Repo.Owner, t.Repo.Name, int64(n), by.GetID())
	return t.failed(err)
}

func (t *Tracker) existing(ctx context.Context, n tickets.Number) (*gh.Issue, error) {
	issue, err := t.issue(ctx, n)
	if err == nil && issue == nil {
		err = fault.Missing("issue #%d is no longer in this repository", int(n))
	}
	return issue, err
}

// labels is never nil, so that it can remove them all.
func (t *Tracker) labels(own []string, state tickets.Role) []string {
	all := make([]string, 0, len(own)+1)
	for _, label := range own {
		all = append(all, t.Masker.Scrub(label))
	}
	if state != tickets.Done {
		all = append(all, t.States.Name(state))
	}
	return all
}

// failed is the error of a write.
func (t *Tracker) failed(err error) error {
	if err == nil {
		return nil
	} else if !github.InDoubt(err) {
		return t.Repo.Fault(err)
	}
	return fault.Conflicts("the change may or may not have been made, so look before making it again: %s",
		fault.From(t.Repo.Fault(err)).Message).WithCode(fault.CodeOutcomeUnknown)
}
