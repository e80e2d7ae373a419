// Package checkout is all the git that the daemon runs on the host. It keeps a
// private bare repository for each configured one, and never runs git in a tree
// that a sandbox can write: work goes out as a new clone and comes back as a bundle.
package checkout

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"orchestrator/internal/config"
	"orchestrator/internal/fault"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
)

// Where the private repository keeps things. Its own branches are the imported ones.
const (
	heads       = "refs/heads/"
	sourceHeads = "refs/remotes/source/"
	originHeads = "refs/remotes/origin/"
	merges      = "refs/merges/"
)

var (
	objectID = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)
	// revision is a name or an id, and steps to ancestors: no option, range, search or reflog.
	revision = regexp.MustCompile(`^([^-~^:?*\[\\{\s\pC][^~^:?*\[\\{\s\pC]*)((?:[~^]\d{0,6}){0,16})$`)
)

// Sources are the configured repositories.
type Sources struct{ byURL map[string]*Source }

// New does no I/O. The private repositories appear under dir on first need.
func New(dir string, repos []config.Repo) *Sources {
	all := &Sources{byURL: map[string]*Source{}}
	for _, repo := range repos {
		all.byURL[repo.URL] = &Source{Repo: repo, dir: filepath.Join(dir, repourl.Key(repo.URL)+".git"), remote: newRemote(repo), busy: make(chan struct{}, 1)}
	}
	return all
}

// Source returns the repository with that normalised URL.
func (all *Sources) Source(repo string) (*Source, error) {
	if s := all.byURL[repo]; s != nil {
		return s, nil
	}
	return nil, fault.Refused("the daemon has no copy of %s; add it under [[repos]] in the config, with its url and perhaps a local path", repo)
}

// Source is one repository. It is safe for concurrent use.
type Source struct {
	Repo config.Repo
	// Token gives the password for HTTPS, if it is set before the first call.
	Token func(context.Context) (string, error)
	// Fence, if set likewise, comes before each change to the real repository.
	Fence func(context.Context) error
	// Gather, if set likewise, imports the commits that other daemons have made.
	Gather func(context.Context)

	dir    string
	remote remote
	// busy is held while refs change, and guards opened.
	busy   chan struct{}
	opened bool
}

func (s *Source) git(ctx context.Context, args ...string) (string, error) {
	return command{dir: s.dir, args: args}.run(ctx)
}

// lock takes the private repository, which exists once it returns.
func (s *Source) lock(ctx context.Context) error {
	select {
	case s.busy <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !s.opened {
		if err := s.open(ctx); err != nil {
			s.unlock()
			return err
		}
		s.opened = true
	}
	return nil
}

func (s *Source) unlock() { <-s.busy }

func (s *Source) open(ctx context.Context) (err error) {
	if s.dir, err = filepath.Abs(s.dir); err != nil {
		return err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	// One daemon holds the data directory, so any lock here is from a git that was killed.
	err = filepath.WalkDir(s.dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && (strings.HasSuffix(path, ".lock") || d.Name() == "packed-refs.new") {
			err = os.Remove(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if _, err := s.git(ctx, "init", "--quiet", "--bare", "--template="); err != nil {
		return err
	}
	_, err = s.git(ctx, "config", "core.fsync", "all")
	return err
}

var quietFetch = []string{"fetch", "--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head", "--no-recurse-submodules"}

func (s *Source) fetch(ctx context.Context, refspecs ...string) error {
	_, err := s.reach(ctx, slices.Concat(quietFetch, []string{"--prune", remoteName}, refspecs)...)
	return err
}

// borrow takes a commit from the local copy of a repository on GitHub, which may not have been pushed.
func (s *Source) borrow(ctx context.Context, commit string) bool {
	if s.Repo.GitHub == nil || s.Repo.Path == "" {
		return false
	}
	_, err := command{dir: s.dir, args: slices.Concat(quietFetch, []string{s.Repo.Path, commit}), asUser: true}.run(ctx)
	return err == nil
}

func (s *Source) refresh(ctx context.Context) error {
	return s.fetch(ctx, "+"+heads+"*:"+sourceHeads+"*", "+"+originHeads+"*:"+originHeads+"*", "+refs/tags/*:refs/tags/*")
}

// lookUp returns the commit of the first name that has one, or nothing.
func (s *Source) lookUp(ctx context.Context, names ...string) (string, error) {
	for _, name := range names {
		if commit, err := s.git(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", name+"^{commit}"); !saidNo(err) {
			return commit, err
		}
	}
	return "", nil
}

// Base returns the branch that work starts from and lands on, and its head as of now.
func (s *Source) Base(ctx context.Context) (branch, commit string, err error) {
	if err := s.lock(ctx); err != nil {
		return "", "", err
	}
	defer s.unlock()
	return s.base(ctx)
}

func (s *Source) base(ctx context.Context) (branch, commit string, err error) {
	if err := s.refresh(ctx); err != nil {
		return "", "", err
	}
	candidates := []string{s.Repo.Base}
	if s.Repo.Base == "" {
		if candidates, err = s.defaultBranches(ctx); err != nil {
			return "", "", err
		}
	}
	for _, branch := range candidates {
		if branch == "" {
			continue
		}
		if commit, err := s.lookUp(ctx, sourceHeads+branch, originHeads+branch); commit != "" || err != nil {
			return branch, commit, err
		}
	}
	if s.Repo.Base != "" {
		return "", "", fault.Refused("%s has no branch %q; correct base under [[repos]]", s.Repo.URL, s.Repo.Base)
	}
	return "", "", fault.Refused("%s has no default branch with a commit; make a first commit, or set base under [[repos]]", s.Repo.URL)
}

// defaultBranches lists names for the default branch, best first. Some may be empty.
func (s *Source) defaultBranches(ctx context.Context) ([]string, error) {
	out, err := s.reach(ctx, "ls-remote", "--symref", remoteName, "HEAD")
	if err != nil {
		return nil, err
	}
	return s.defaultsIn(out), nil
}

// defaultsIn reads the output of ls-remote --symref.
func (s *Source) defaultsIn(out string) []string {
	targets := map[string]string{}
	for line := range strings.Lines(out) {
		if f := strings.Fields(line); len(f) == 3 && f[0] == "ref:" {
			targets[f[2]] = strings.TrimPrefix(strings.TrimPrefix(f[1], heads), originHeads)
		}
	}
	if s.hasWorkTree() { // its HEAD is only where the user happens to be
		return []string{targets[originHeads+"HEAD"], "main", "master", targets["HEAD"]}
	}
	return []string{targets["HEAD"], "main", "master"}
}

func (s *Source) hasWorkTree() bool {
	if s.remote.path == "" {
		return false
	}
	_, err := os.Stat(filepath.Join(s.remote.path, ".git"))
	return err == nil || filepath.Base(s.remote.path) == ".git"
}

// Resolve returns the commit that an id, branch or tag names, with any ~ and ^ after it. HEAD is the base branch.
func (s *Source) Resolve(ctx context.Context, rev string) (string, error) {
	commit, err := s.resolve(ctx, rev)
	if err == nil || s.Gather == nil || fault.From(err).Kind != fault.NotFound {
		return commit, err
	}
	s.Gather(ctx)
	return s.resolve(ctx, rev)
}

func (s *Source) resolve(ctx context.Context, rev string) (commit string, err error) {
	parts := revision.FindStringSubmatch(rev)
	if parts == nil || len(parts[1]) > 255 || strings.Contains(rev, "..") {
		return "", fault.Invalid("%q is not a commit id, a branch or a tag", text.Line(rev, 80))
	}
	if err := s.lock(ctx); err != nil {
		return "", err
	}
	defer s.unlock()
	name, steps := parts[1], parts[2]
	switch {
	case name == "HEAD":
		_, name, err = s.base(ctx)
	case objectID.MatchString(name):
		if commit, err := s.lookUp(ctx, rev); commit != "" || err != nil {
			return commit, err
		}
		if !s.borrow(ctx, name) && s.fetch(ctx, name) != nil { // a server may give out only what its refs name
			err = s.refresh(ctx)
		}
	default:
		err = s.refresh(ctx)
	}
	if err != nil {
		return "", err
	}
	rev = name + steps
	names := []string{sourceHeads + strings.TrimPrefix(rev, heads), rev, originHeads + rev}
	if objectID.MatchString(name) { // never a branch that is named like an id
		names = []string{rev}
	}
	if commit, err = s.lookUp(ctx, names...); commit == "" && err == nil {
		err = fault.Missing("%s has no commit, branch or tag %q", s.Repo.URL, parts[0])
	}
	return commit, err
}

// Contains reports whether ancestor is commit or in its history.
func (s *Source) Contains(ctx context.Context, commit, ancestor string) (bool, error) {
	if err := s.lock(ctx); err != nil {
		return false, err
	}
	defer s.unlock()
	return s.contains(ctx, commit, ancestor)
}

func (s *Source) contains(ctx context.Context, commit, ancestor string) (bool, error) {
	if err := checkIDs(commit, ancestor); err != nil {
		return false, err
	}
	_, err := s.git(ctx, "merge-base", "--is-ancestor", ancestor, commit)
	if saidNo(err) {
		return false, nil
	}
	return err == nil, err
}

func checkIDs(ids ...string) error {
	for _, id := range ids {
		if !objectID.MatchString(id) {
			return fault.Invalid("%q is not a full commit id", text.Line(id, 80))
		}
	}
	return nil
}
