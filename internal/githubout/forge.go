package githubout

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/builds"
	"orchestrator/internal/checkout"
	"orchestrator/internal/fault"
	"orchestrator/internal/github"
	"orchestrator/internal/runner"
)

const open = "open"

// Forge lands the runner's work through pull requests. A branch belongs to one
// build, so its name is all that it takes to find the pull request again.
type Forge struct {
	Repo   *github.Repo
	Source *checkout.Source
}

// pull returns the branch's open pull request, else its latest, else nil.
func (f Forge) pull(ctx context.Context, branch string) (latest *gh.PullRequest, _ error) {
	r := f.Repo
	for pr, err := range r.API.PullRequests.ListIter(ctx, r.Owner, r.Name, &gh.PullRequestListOptions{State: "all", Head: r.Owner + ":" + branch}) {
		switch {
		case err != nil:
			return nil, err
		case pr.GetHead().GetRef() != branch:
		case pr.GetState() == open:
			return pr, nil
		case pr.GetNumber() > latest.GetNumber():
			latest = pr
		}
	}
	return latest, nil
}

func mergedAt(pr *gh.PullRequest, commit string) bool {
	return pr != nil && pr.MergedAt != nil && pr.GetHead().GetSHA() == commit
}

// Publish implements runner.Forge.
func (f Forge) Publish(ctx context.Context, c runner.Change) (builds.PullRequest, error) {
	pr, err := f.pull(ctx, c.Branch)
	if err != nil {
		return builds.PullRequest{}, f.Repo.Fault(err)
	}
	if head := pr.GetHead().GetSHA(); pr != nil && head != c.Commit && head != c.Offered {
		return builds.PullRequest{}, fmt.Errorf("someone else pushed %s to branch %s, and a push would lose it; put the branch back to %s, or merge pull request %d by hand and abort the build",
			head, c.Branch, c.Offered, pr.GetNumber())
	}
	if !mergedAt(pr, c.Commit) {
		if err = f.Source.Push(ctx, c.Commit, c.Branch); err == nil && pr.GetState() != open {
			pr, err = f.create(ctx, c)
		}
	}
	return builds.PullRequest{Number: int64(pr.GetNumber()), URL: pr.GetHTMLURL()}, err
}

func (f Forge) create(ctx context.Context, c runner.Change) (*gh.PullRequest, error) {
	base, _, err := f.Source.Base(ctx)
	if err != nil {
		return nil, err
	}
	r := f.Repo
	pr, _, err := r.API.PullRequests.Create(ctx, r.Owner, r.Name, gh.CreatePullRequest{Head: c.Branch, Base: base,
		Title: new(defuse(c.Title)), Body: new(defuse(fmt.Sprintf("The work for ticket %s. Every check of the build passed on it.", c.Ticket)))})
	if err == nil {
		return pr, nil
	}
	// The answer may have been lost, or an earlier request may have landed late.
	if pr, _ := f.pull(ctx, c.Branch); pr.GetState() == open {
		return pr, nil
	}
	return nil, r.Fault(err)
}

// Merge implements runner.Forge.
func (f Forge) Merge(ctx context.Context, c runner.Change) (none runner.Landing, _ error) {
	r := f.Repo
	pr, err := f.pull(ctx, c.Branch)
	switch {
	case err != nil:
		return none, r.Fault(err)
	case mergedAt(pr, c.Commit):
		return runner.Landing{Merged: true}, nil
	case c.Held:
		return runner.Landing{Held: true}, nil
	case pr.GetState() != open:
		return none, fmt.Errorf("branch %s no longer has an open pull request; a retry opens another", c.Branch)
	}
	base, head, err := f.Source.Base(ctx)
	if err != nil {
		return none, err
	} else if pr.GetBase().GetRef() != base {
		return none, fmt.Errorf("pull request %d now aims at %s, and the work was verified for %s", pr.GetNumber(), pr.GetBase().GetRef(), base)
	}
	if current, err := f.Source.Contains(ctx, c.Commit, head); err != nil {
		return none, err
	} else if !current {
		return runner.Git{Source: f.Source}.Update(ctx, c)
	}
	result, _, err := r.API.PullRequests.Merge(ctx, r.Owner, r.Name, pr.GetNumber(), "", &gh.PullRequestOptions{SHA: c.Commit, MergeMethod: f.method(ctx)})
	if result.GetMerged() {
		return runner.Landing{Merged: true}, nil
	}
	if now, _ := f.pull(ctx, c.Branch); mergedAt(now, c.Commit) {
		return runner.Landing{Merged: true}, nil
	}
	switch status := github.Status(err); {
	case status == http.StatusConflict:
		return none, fmt.Errorf("the head of pull request %d is no longer the approved commit %s, so nothing was merged", pr.GetNumber(), c.Commit)
	case status == http.StatusMethodNotAllowed:
		return none, fmt.Errorf("pull request %d cannot be merged; see to its required checks, reviews and rules: %w", pr.GetNumber(), r.Fault(err))
	case err == nil:
		return none, fmt.Errorf("GitHub did not merge pull request %d: %s", pr.GetNumber(), result.GetMessage())
	}
	return none, r.Fault(err)
}

// method is a merge commit, unless the repository is known to forbid those.
func (f Forge) method(ctx context.Context) string {
	repo, _, err := f.Repo.API.Repositories.Get(ctx, f.Repo.Owner, f.Repo.Name)
	switch {
	case err != nil, repo.AllowMergeCommit == nil, repo.GetAllowMergeCommit():
		return "merge"
	case repo.GetAllowSquashMerge():
		return "squash"
	}
	return "rebase"
}

// Close implements runner.Forge.
func (f Forge) Close(ctx context.Context, branch string) error {
	r := f.Repo
	pr, err := f.pull(ctx, branch)
	if pr.GetState() == open {
		_, _, err = r.API.PullRequests.Edit(ctx, r.Owner, r.Name, pr.GetNumber(), &gh.PullRequest{State: new("closed")})
	}
	if err = r.Fault(err); fault.HasCode(err, github.CodeDown) || fault.HasCode(err, github.CodeRateLimited) {
		return errors.Join(runner.ErrLater, err)
	}
	return errors.Join(err, f.Source.Unpush(ctx, branch), f.Source.Drop(ctx, branch))
}
