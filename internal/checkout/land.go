package checkout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"orchestrator/internal/text"
)

var (
	// ErrMoved means that the base branch has commits which the one to land lacks.
	ErrMoved = errors.New("the base branch has moved")
	// ErrDirty means that landing would harm unfinished work in a checkout.
	ErrDirty = errors.New("the checkout has uncommitted work in the way")
)

// Land fast-forwards the real base branch to commit. It does nothing if the branch already has it.
func (s *Source) Land(ctx context.Context, commit string) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	branch, landed, err := s.standing(ctx, commit)
	if landed || err != nil {
		return err
	}
	if s.Repo.Path != "" && s.Repo.GitHub == nil || s.hasWorkTree() {
		err = s.landHere(ctx, branch, commit)
	} else {
		err = s.push(ctx, commit+":"+heads+branch)
	}
	// The branch says what happened: somebody may have been quicker, or only the answer was lost.
	switch _, landed, now := s.standing(ctx, commit); {
	case landed:
		return nil
	case errors.Is(now, ErrMoved):
		return now
	case err != nil:
		return err
	case now != nil:
		return now
	}
	return fmt.Errorf("%s did not take the commit", branch)
}

func (s *Source) standing(ctx context.Context, commit string) (branch string, landed bool, _ error) {
	branch, head, err := s.base(ctx)
	if err != nil {
		return "", false, err
	}
	if landed, err = s.contains(ctx, head, commit); landed || err != nil {
		return branch, landed, err
	}
	ahead, err := s.contains(ctx, commit, head)
	if err == nil && !ahead {
		err = ErrMoved
	}
	return branch, false, err
}

func (s *Source) landHere(ctx context.Context, branch, commit string) error {
	git := func(dir string, args ...string) (string, error) {
		if err := s.fence(ctx); err != nil {
			return "", err
		}
		return command{dir: dir, args: args, asUser: true, finish: true,
			settings: []string{"branch." + branch + ".mergeOptions", "", "maintenance.auto", "false", "core.fsync", "committed,reference"}}.run(ctx)
	}
	list, err := git(s.remote.path, "worktree", "list", "--porcelain", "-z")
	if err != nil {
		return err
	}
	fetch := []string{"fetch", "--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", s.dir}
	tree := checkedOutIn(list, branch)
	if tree == "" {
		// A fetch only fast-forwards, and refuses a branch that is being rebased or bisected.
		_, err := git(s.remote.path, append(fetch, commit+":"+heads+branch)...)
		return dirty(err)
	}
	if _, err := git(tree, append(fetch, commit)...); err != nil {
		return err
	}
	_, err = git(tree, "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-stat", commit)
	return dirty(err)
}

// checkedOutIn finds the worktree that is on a branch, in the output of git worktree list.
func checkedOutIn(list, branch string) string {
	for record := range strings.SplitSeq(list, "\x00\x00") {
		if fields := strings.Split(record, "\x00"); slices.Contains(fields, "branch "+heads+branch) {
			return strings.TrimPrefix(fields[0], "worktree ")
		}
	}
	return ""
}

// inTheWay is how git, in the C locale, refuses to harm work.
var inTheWay = []string{"would be overwritten", "would be removed", "would lose untracked", "not uptodate",
	"have not concluded", "unmerged files", "refusing to fetch into"}

// dirty turns such a refusal into ErrDirty.
func dirty(err error) error {
	e, ok := errors.AsType[*gitError](err)
	if !ok || !slices.ContainsFunc(inTheWay, func(words string) bool { return strings.Contains(e.stderr, words) }) {
		return err
	}
	var files []string
	for line := range strings.Lines(e.stderr) {
		if strings.HasPrefix(line, "\t") {
			files = append(files, strings.TrimSpace(line))
		}
	}
	if files == nil {
		files = []string{e.stderr}
	}
	return fmt.Errorf("%w: %s", ErrDirty, text.Line(strings.Join(files, ", "), 1000))
}
