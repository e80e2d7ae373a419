package config

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"orchestrator/internal/repourl"
)

// Checkout returns the git checkout that contains dir, with no Session. One
// that has no usable origin is known by its path. The result is false outside a
// checkout, and when git is missing or refuses to read it.
func Checkout(ctx context.Context, dir string) (Repo, bool) {
	if !underGit(dir) {
		return Repo{}, false
	}
	root, err := git(ctx, dir, "rev-parse", "--show-toplevel")
	if err != nil {
		return Repo{}, false
	}
	origin, err := git(ctx, root, "remote", "get-url", "origin")
	const noSuchRemote = 2
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != noSuchRemote) {
		return Repo{}, false // guessing would file this repository's builds under another name
	}
	if strings.HasPrefix(origin, ".") {
		origin = filepath.Join(root, origin)
	}
	for _, candidate := range []string{origin, root} {
		if id, err := repourl.Normalize(candidate); err == nil {
			return Repo{URL: id, Origin: candidate, Path: root}, true
		}
	}
	return Repo{}, false
}

// underGit reports whether dir or a parent has a .git, which saves starting git where none has.
func underGit(dir string) bool {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return false
	}
	for previous := ""; dir != previous; previous, dir = dir, filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return true
		}
	}
	return false
}

func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = dir
	// Inside a git hook these name the hook's repository, whatever the directory.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_COMMON_DIR"
	})
	out, err := cmd.Output()
	return strings.TrimSuffix(string(out), "\n"), err
}
