package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"orchestrator/internal/checkout"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/tickets"
)

// parcel is a build's commits in the store, where the next daemon to lead finds them.
type parcel struct {
	Head string     `json:"head"`
	Pack event.Blob `json:"pack"`
}

// errLost means that the build's commit is neither here, nor in the store, nor in the repository.
var errLost = errors.New("the work is not here")

// carry stores a new commit, before the event that names it. It returns the build's parcel from then on.
func (j *job) carry(ctx context.Context, at progress, commit, base string) (_ parcel, err error) {
	if !j.Shared || commit == "" || commit == at.Commit {
		return at.Parcel, nil
	}
	var known bool
	if base = cmp.Or(base, at.Base); base != "" {
		known, err = j.Source.Has(ctx, base)
	}
	if err == nil && !known { // an earlier release began the build, or the base was rewritten
		_, base, err = j.Source.Base(ctx)
	}
	if err != nil {
		return parcel{}, err
	}
	pack, err := j.Source.Pack(ctx, commit, base)
	if errors.Is(err, checkout.ErrPackTooLarge) {
		slog.Warn("a build's commits are too large for the store, so only this daemon can finish it", "repo", j.repo, "build", j.Build, "limit", fault.Bytes(checkout.MaxPack))
		return parcel{}, nil
	} else if err != nil {
		return parcel{}, err
	}
	blob, err := j.Builds.Stash(ctx, j.repo, j.Build, pack)
	return parcel{commit, blob}, err
}

// shed deletes a parcel that the build no longer names.
func (j *job) shed(ctx context.Context, old, now parcel) {
	if old.Head == "" || old.Pack == now.Pack {
		return
	}
	if err := j.Builds.Unstash(ctx, j.repo, j.Build, old.Pack); err != nil {
		slog.Warn("a build's earlier commits were left in the store", "repo", j.repo, "build", j.Build, "error", err)
	}
}

// recall makes sure that this daemon has the build's commit, which another may have made.
func (j *job) recall(ctx context.Context, at progress) error {
	if at.Commit == "" {
		return nil
	}
	select {
	case j.recalling <- struct{}{}:
		defer func() { <-j.recalling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if has, err := j.Source.Has(ctx, at.Commit); has || err != nil {
		return err
	} else if at.Parcel.Head == "" {
		return errLost
	}
	pack, err := j.Builds.Stashed(ctx, j.repo, j.Build, at.Parcel.Pack)
	if err == nil {
		err = j.Source.Unpack(ctx, pack, at.Parcel.Head, j.branch())
	}
	if err != nil {
		if fault.HasCode(err, fault.CodeDamaged) || fault.From(err).Kind == fault.Validation { // as when the base was rewritten
			return fmt.Errorf("%w: %w", errLost, err)
		}
		return err
	}
	if has, err := j.Source.Has(ctx, at.Commit); has || err != nil {
		return err
	}
	return errLost
}

// Gather fetches the open builds' commits from the store, and removes what this daemon
// has left of builds that ended under another. Any daemon may call it at any time.
func (r *Runner) Gather(ctx context.Context) {
	if !r.Shared || len(r.Source.Repo.Steps) == 0 {
		return
	}
	if err := r.gather(ctx); err != nil && ctx.Err() == nil {
		slog.Warn("this daemon's copy of the builds' work is out of date", "repo", r.repo, "error", err)
	}
}

func (r *Runner) gather(ctx context.Context) error {
	// These are listed before the claims, so that none is of a build that is newer.
	workspaces, _ := os.ReadDir(r.Dir) // it is not there before the first build
	branches, err := r.Source.Imported(ctx)
	if err != nil {
		return err
	}
	backlog, err := r.Tracker.Backlog(ctx, r.repo)
	if err != nil {
		return err
	}
	ended := func(slug string) bool {
		return ctx.Err() == nil && !slices.ContainsFunc(backlog.Claims, func(c tickets.Claim) bool { return c.Build == slug })
	}
	for _, dir := range workspaces {
		if ended(dir.Name()) {
			err = errors.Join(err, checkout.RemoveTree(filepath.Join(r.Dir, dir.Name())))
		}
	}
	for _, branch := range branches {
		if name, ours := strings.CutPrefix(branch, branchPrefix); ours && ended(slugPrefix+name) {
			err = errors.Join(err, r.Source.Drop(ctx, branch))
		}
	}
	for _, c := range backlog.Claims {
		err = errors.Join(err, (&job{Runner: r, Claim: c}).gather(ctx))
	}
	return err
}

func (j *job) gather(ctx context.Context) error {
	run, err := j.Builds.Run(ctx, j.repo, j.Build)
	if err != nil || run.Status.Finished() {
		return err
	}
	s, err := stateOf(run, j.Source.Repo.Steps)
	if err != nil || s.at.Parcel.Head == "" {
		return err
	}
	return j.recall(ctx, s.at)
}
