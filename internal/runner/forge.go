package runner

import (
	"context"
	"errors"
	"fmt"

	"orchestrator/internal/builds"
	"orchestrator/internal/checkout"
)

// Change is a build's verified work.
type Change struct {
	Ticket, Title, Branch, Commit string
	// Offered is the commit that was last published, if any.
	Offered string
	// Held tells Merge to find out whether an earlier try landed, and to do no more.
	Held bool
}

// Landing is what came of an attempt to merge: Merged, Held, Conflicts or Updated.
type Landing struct {
	Merged, Held bool
	// Base is the head of a base branch that has moved.
	Base      string
	Conflicts []string
	// Updated is the change with Base merged in. It is in the Source, and has yet to be verified.
	Updated string
}

// Forge is where finished work goes. A crash can repeat any call.
type Forge interface {
	// Publish offers the change for a person to look at, or brings the offer up to date.
	Publish(context.Context, Change) (builds.PullRequest, error)
	// Merge puts exactly that commit on the base branch, and does not touch a base that has moved.
	Merge(context.Context, Change) (Landing, error)
	// Close removes what is left of a branch, merged or not.
	Close(ctx context.Context, branch string) error
}

// ErrLater marks a failure of Close that will pass. The build does not end until it has.
var ErrLater = errors.New("the forge cannot be reached for now")

// Git is the Forge of a plain git repository.
type Git struct{ *checkout.Source }

// Publish has nothing to do: the branch has been in the Source since its first commit.
func (Git) Publish(context.Context, Change) (builds.PullRequest, error) {
	return builds.PullRequest{}, nil
}

// Merge implements Forge.
func (g Git) Merge(ctx context.Context, c Change) (l Landing, err error) {
	if c.Held {
		var head string
		if _, head, err = g.Base(ctx); err == nil {
			l.Merged, err = g.Contains(ctx, head, c.Commit)
		}
		l.Held = !l.Merged
		return l, err
	}
	if err = g.Land(ctx, c.Commit); !errors.Is(err, checkout.ErrMoved) {
		return Landing{Merged: err == nil}, err
	}
	return g.Update(ctx, c)
}

// Update merges the present base into the change.
func (g Git) Update(ctx context.Context, c Change) (l Landing, err error) {
	var branch string
	if branch, l.Base, err = g.Base(ctx); err == nil {
		l.Updated, l.Conflicts, err = g.Source.Merge(ctx, c.Commit, l.Base, fmt.Sprintf("Merge %s into %s", branch, c.Branch))
	}
	return l, err
}

// Close implements Forge.
func (g Git) Close(ctx context.Context, branch string) error { return g.Drop(ctx, branch) }
