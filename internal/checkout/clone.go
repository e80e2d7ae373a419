package checkout

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Clone makes dir, which must be missing or empty, a clone at commit: on a new
// branch if one is named. It shares no file with anything, and has no remote.
func (s *Source) Clone(ctx context.Context, dir, commit, branch string) error {
	if err := checkIDs(commit); err != nil {
		return err
	}
	if err := s.lock(ctx); err != nil {
		return err
	}
	s.unlock() // the rest only reads
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil {
		return err
	} else if len(entries) > 0 {
		return fmt.Errorf("cannot clone into %s: it is not empty", dir)
	}
	at := "--detach"
	if branch != "" {
		at = "--create=" + branch
	}
	const start = "refs/start" // fetching into a ref brings the history's tags along
	for _, args := range [][]string{
		{"init", "--quiet"},
		{"config", "user.name", authorName},
		{"config", "user.email", authorEmail},
		{"fetch", "--quiet", "--keep", "--update-shallow", "--no-write-fetch-head", "--no-auto-gc", s.dir, commit + ":" + start},
		{"switch", "--quiet", at, commit},
		{"update-ref", "-d", start},
	} {
		if _, err := (command{dir: dir, args: args}).run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// RemoveTree removes dir and all in it, read-only directories too. It follows no symbolic link.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	parent, err := os.OpenRoot(filepath.Dir(filepath.Clean(dir)))
	if err != nil {
		return err
	}
	defer parent.Close()
	name := filepath.Base(dir)
	if info, err := parent.Lstat(name); err == nil && info.IsDir() {
		_ = parent.Chmod(name, 0o700) // RemoveAll reports what stays in the way
		if root, err := parent.OpenRoot(name); err == nil {
			defer root.Close()
			_ = fs.WalkDir(root.FS(), ".", func(path string, d fs.DirEntry, _ error) error {
				if d != nil && d.IsDir() {
					_ = root.Chmod(path, 0o700)
				}
				return nil
			})
		}
	}
	return os.RemoveAll(dir)
}
