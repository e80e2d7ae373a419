package checkout

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"orchestrator/internal/fault"
)

// MaxBundle is the most bytes that Import takes.
const MaxBundle = 512 << 20

// Import makes the HEAD of an untrusted bundle a branch of the private repository, durably.
func (s *Source) Import(ctx context.Context, bundleFile, branch string) (commit string, err error) {
	f, err := os.OpenFile(bundleFile, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", fmt.Errorf("open the bundle: %w", err)
	}
	defer f.Close()
	switch info, err := f.Stat(); {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fault.Invalid("the bundle is not a regular file")
	case info.Size() > MaxBundle:
		return "", fault.TooLarge("the bundle of new commits", int(info.Size()), MaxBundle)
	}
	pack := bufio.NewReader(io.LimitReader(f, MaxBundle))
	if commit, err = bundleHead(pack); err != nil {
		return "", err
	}
	if err := s.importPack(ctx, pack, commit, branch); err != nil {
		return "", err
	}
	return commit, nil
}

func (s *Source) importPack(ctx context.Context, pack io.Reader, commit, branch string) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	// Before 2.46, git checks no object that it fetches from a bundle.
	_, err := command{dir: s.dir, args: []string{"index-pack", "--stdin", "--strict", "--fix-thin"}, stdin: pack}.run(ctx)
	if err == nil {
		_, err = s.git(ctx, "rev-list", "--quiet", "--objects", commit, "--not", "--all")
	}
	if e, ok := errors.AsType[*gitError](err); ok {
		return fault.Invalid("the bundle was refused: %v", e)
	} else if err != nil {
		return err
	}
	if err := s.keep(ctx, heads+branch, commit); err != nil {
		return err
	}
	held, err := s.git(ctx, "for-each-ref", "--format=%(refname)", "--merged", commit, merges)
	if err != nil {
		return err
	}
	return s.forget(ctx, strings.Fields(held))
}

// bundleHead reads a bundle's header, up to its pack.
func bundleHead(r *bufio.Reader) (commit string, _ error) {
	for first := true; ; first = false {
		raw, err := r.ReadSlice('\n')
		line := strings.TrimSuffix(string(raw), "\n")
		for errors.Is(err, bufio.ErrBufferFull) { // a prerequisite comes with its subject, of any length
			_, err = r.ReadSlice('\n')
		}
		if err != nil || first && line != "# v2 git bundle" && line != "# v3 git bundle" {
			return "", fault.Invalid("the file is not a git bundle")
		}
		if id, ok := strings.CutSuffix(line, " HEAD"); ok && objectID.MatchString(id) {
			commit = strings.ToLower(id)
		}
		if line == "" && commit == "" {
			return "", fault.Invalid("the bundle has no HEAD")
		} else if line == "" {
			return commit, nil
		}
	}
}

// keep points a ref at commit. Git syncs the files that it writes, but not their directories.
func (s *Source) keep(ctx context.Context, ref, commit string) error {
	if _, err := s.git(ctx, "update-ref", ref, commit); err != nil {
		return err
	}
	dirs := []string{"objects/pack", "objects", "."}
	for dir := filepath.Dir(ref); dir != "."; dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		f, err := os.Open(filepath.Join(s.dir, dir))
		if errors.Is(err, os.ErrNotExist) { // the ref was packed, and has not changed
			continue
		} else if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Source) forget(ctx context.Context, refs []string) error {
	for _, ref := range refs {
		if _, err := s.git(ctx, "update-ref", "-d", ref); err != nil {
			return err
		}
	}
	return nil
}

// Merge merges base into commit, and gives the same result when it is repeated.
// With conflicts there is no commit, and no error.
func (s *Source) Merge(ctx context.Context, commit, base, message string) (merged string, conflicts []string, err error) {
	if err := s.lock(ctx); err != nil {
		return "", nil, err
	}
	defer s.unlock()
	if has, err := s.contains(ctx, commit, base); err != nil {
		return "", nil, err
	} else if has {
		return commit, nil, nil
	}
	ref := merges + commit + "/" + base
	if merged, err := s.lookUp(ctx, ref); merged != "" || err != nil {
		return merged, nil, err
	}
	out, err := s.git(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", commit, base)
	fields := strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
	switch {
	case saidNo(err) && len(fields) > 1:
		return "", slices.Compact(fields[1:]), nil
	case saidNo(err) && len(fields) == 1: // as when a directory was renamed two ways
		return "", []string{"."}, nil
	case err != nil:
		return "", nil, err
	}
	merged, err = command{dir: s.dir, args: []string{"commit-tree", "-p", commit, "-p", base, fields[0]}, stdin: strings.NewReader(message + "\n")}.run(ctx)
	if err != nil {
		return "", nil, err
	}
	return merged, nil, s.keep(ctx, ref, merged)
}

// Drop forgets an imported branch, if it is there, and the merges made on top of it.
func (s *Source) Drop(ctx context.Context, branch string) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	tip, err := s.lookUp(ctx, heads+branch)
	if tip == "" || err != nil {
		return err
	}
	refs := []string{heads + branch}
	for commits := []string{tip}; len(commits) > 0; commits = commits[1:] {
		out, err := s.git(ctx, "for-each-ref", "--format=%(refname) %(objectname)", merges+commits[0])
		if err != nil {
			return err
		}
		for pair := range slices.Chunk(strings.Fields(out), 2) {
			refs, commits = append(refs, pair[0]), append(commits, pair[1])
		}
	}
	slices.Reverse(refs) // so that a repeat after a crash finds the rest
	if err := s.forget(ctx, refs); err != nil {
		return err
	}
	_, err = s.git(ctx, "gc", "--auto", "--quiet")
	return err
}
