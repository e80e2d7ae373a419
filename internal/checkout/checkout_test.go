package checkout

import (
	"errors"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"orchestrator/internal/config"
	"orchestrator/internal/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[V comparable](t *testing.T, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

// sh runs a script in which `save FILE TEXT` makes a commit.
func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", `save() { echo "$2" >"$1"; git add -f "$1"; git commit -qm "$1"; }; `+script)
	cmd.Dir, cmd.Env = dir, command{}.environ()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func sourceOf(t *testing.T, repo config.Repo) *Source {
	t.Helper()
	repo.URL = "https://example.com/widgets"
	s, err := New(t.TempDir(), []config.Repo{repo}).Source(repo.URL)
	must(t, err)
	return s
}

func fixture(t *testing.T) (user string, s *Source) {
	t.Parallel()
	user = t.TempDir()
	sh(t, user, "git init -qb main; save a 1; git tag v1; save b 1; save .gitignore ignored")
	return user, sourceOf(t, config.Repo{Path: user})
}

// build changes a clone of the base, and imports the result.
func build(t *testing.T, s *Source, branch, script string) string {
	t.Helper()
	_, base, err := s.Base(t.Context())
	must(t, err)
	dir := t.TempDir()
	must(t, s.Clone(t.Context(), dir, base, branch))
	head := sh(t, dir, script+"; git bundle create -q .git/out "+base+"..HEAD; git rev-parse HEAD")
	commit, err := s.Import(t.Context(), filepath.Join(dir, ".git/out"), branch)
	must(t, err)
	equal(t, commit, head)
	return commit
}

func TestBaseAndResolve(t *testing.T) {
	user, s := fixture(t)
	main := sh(t, user, "git rev-parse HEAD")
	feature := sh(t, user, "git switch -qc feature; save c 1; git rev-parse HEAD")
	branch, commit, err := s.Base(t.Context())
	must(t, err)
	equal(t, branch+commit, "main"+main)
	first := sh(t, user, "git rev-parse v1")
	loose := sh(t, user, "git switch -q --detach; save d 1; git rev-parse HEAD")
	for rev, want := range map[string]string{"HEAD": main, "feature": feature, "feature^": main, "main~2": first, "v1": first, feature[:9]: feature, loose: loose} {
		got, err := s.Resolve(t.Context(), rev)
		must(t, err)
		equal(t, got, want)
	}
	for rev, kind := range map[string]fault.Kind{"": fault.Validation, "--all": fault.Validation, "main:a": fault.Validation, "a..b": fault.Validation,
		"main@{1}": fault.Validation, "nothing": fault.NotFound, "main~99": fault.NotFound, strings.Repeat("1", 40): fault.NotFound} {
		_, err := s.Resolve(t.Context(), rev)
		equal(t, rev+string(fault.From(err).Kind), rev+string(kind))
	}

	sh(t, user, "git update-ref refs/remotes/origin/trunk v1; git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk")
	branch, commit, err = s.Base(t.Context())
	must(t, err)
	equal(t, branch+commit, "trunk"+first)

	_, _, err = sourceOf(t, config.Repo{Path: user, Base: "gone"}).Base(t.Context())
	refused(t, err, `no branch "gone"`)
	_, err = New("", nil).Source("https://example.com/other")
	refused(t, err, "[[repos]]")
}

func TestCloneStandsAlone(t *testing.T) {
	user, _ := fixture(t)
	shallow := t.TempDir()
	sh(t, shallow, "git clone -q --depth 2 file://"+user+" .; git tag v2")
	s := sourceOf(t, config.Repo{Path: shallow})
	_, base, err := s.Base(t.Context())
	must(t, err)
	dir := filepath.Join(t.TempDir(), "new")
	must(t, s.Clone(t.Context(), dir, base, ""))
	refused(t, s.Clone(t.Context(), dir, base, ""), "not empty")
	equal(t, sh(t, dir, "git remote; git status -s; find . -type f -links +1; grep -rl "+s.dir+" . || :; git describe --tags; git config --local user.name"), "v2\norchestrator")
	must(t, s.Land(t.Context(), build(t, s, "build/1", "save c 1")))

	outside := t.TempDir()
	sh(t, dir, "chmod 500 "+outside+"; mkdir -p x/y; ln -s "+outside+" x/y/link; chmod 0 x/y x; chmod 500 .")
	must(t, RemoveTree(dir))
	must(t, RemoveTree(dir))
	equal(t, sh(t, outside, "test ! -e "+dir+"; ls -ld . | cut -c1-10"), "dr-x------")
}

func TestImportRefusesBadBundles(t *testing.T) {
	user, s := fixture(t)
	sh(t, user, `git bundle create -q whole HEAD; git bundle create -q headless main; git bundle create -q thin HEAD^..HEAD
		ln -s whole link; mkfifo pipe; head -c 200 whole >cut; truncate -s 513M huge
		git update-ref HEAD $(git commit-tree -m bad $(printf '100644 blob %s\t.git\n' $(git rev-parse HEAD:a) | git mktree))
		git bundle create -q malformed HEAD`)
	for file, words := range map[string]string{"a": "not a git bundle", "headless": "no HEAD", "thin": "refused", "link": "open the bundle",
		"pipe": "regular file", "cut": "refused", "huge": "512 MiB", "malformed": "hasDotgit"} {
		_, err := s.Import(t.Context(), filepath.Join(user, file), "b")
		refused(t, err, words)
	}
	equal(t, sh(t, s.dir, "git for-each-ref; touch refs/heads/b.lock; echo"), "")
	s.opened = false // as after a crash that left that lock
	_, err := s.Import(t.Context(), filepath.Join(user, "whole"), "b")
	must(t, err)
}

func TestMergeAndLand(t *testing.T) {
	user, s := fixture(t)
	ctx := t.Context()
	clean, clash := build(t, s, "clean", "save c 1"), build(t, s, "clash", "save a 3")
	base := sh(t, user, "save a 2; git rev-parse HEAD")
	equal(t, errors.Is(s.Land(ctx, clean), ErrMoved), true)

	merged, conflicts, err := s.Merge(ctx, clash, base, "Merge")
	must(t, err)
	equal(t, merged+strings.Join(conflicts, ","), "a")
	merged, _, err = s.Merge(ctx, clean, base, "Merge")
	must(t, err)
	for _, commit := range []string{clean, merged} {
		again, _, err := s.Merge(ctx, commit, base, "Again")
		must(t, err)
		equal(t, again, merged)
	}
	sh(t, s.dir, "git gc -q --prune=now")
	sh(t, user, `echo mine >b; echo staged >s; git add s; git config branch.main.mergeOptions --squash
		for h in post-merge reference-transaction; do printf '#!/bin/sh\ntouch hooked\n' >.git/hooks/$h; chmod +x .git/hooks/$h; done`)
	must(t, s.Land(ctx, merged))
	must(t, s.Land(ctx, merged))
	equal(t, sh(t, user, "git rev-parse main; cat a b c; git status -s"), merged+"\n2\nmine\n1\n M b\nA  s")

	for _, branch := range []string{"clean", "clash", "clean"} {
		must(t, s.Drop(ctx, branch))
	}
	equal(t, sh(t, s.dir, "git for-each-ref refs/heads refs/merges"), "")
}

func TestLandHarmsNoWork(t *testing.T) {
	user, s := fixture(t)
	commit := build(t, s, "b", "save a 2; save untracked 2; save ignored 2")
	tree := filepath.Join(t.TempDir(), "tree")
	sh(t, user, "git switch -qc feature; git worktree add -q "+tree+" main")
	for _, file := range []string{"a", "untracked", "ignored"} {
		sh(t, tree, "echo mine >"+file)
		err := s.Land(t.Context(), commit)
		equal(t, errors.Is(err, ErrDirty), true)
		refused(t, err, ": "+file)
		equal(t, sh(t, tree, "cat "+file+"; rm "+file+"; git restore ."), "mine")
	}
	sh(t, tree, "GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD")
	equal(t, errors.Is(s.Land(t.Context(), commit), ErrDirty), true)
	sh(t, tree, "git rebase --abort; git switch -q --detach")
	must(t, s.Land(t.Context(), commit))
	equal(t, sh(t, user, "git rev-parse main; cat a; git status -s"), commit+"\n1")
}

func TestOriginWithCredentials(t *testing.T) {
	user, _ := fixture(t)
	root := t.TempDir()
	sh(t, root, "git clone -q --bare "+user+" w.git; cd w.git; git branch -m main trunk; git branch main v1; git config http.receivepack true")
	backend := &cgi.Handler{Path: filepath.Join(sh(t, root, "git --exec-path"), "git-http-backend"), Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, password, _ := r.BasicAuth(); name+password != "s3cret/word" && name+password != "mes3cret/word" {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "not "+password, http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	as := func(userinfo string) *Source {
		return sourceOf(t, config.Repo{Origin: strings.Replace(server.URL, "://", "://"+userinfo, 1) + "/w.git"})
	}
	s := as("me:s3cret%2Fword@")
	commit := build(t, s, "b", "save c 1")
	must(t, s.Land(t.Context(), commit))
	equal(t, sh(t, root, "git -C w.git rev-parse trunk"), commit)
	must(t, filepath.WalkDir(s.dir, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "s3cret") {
			t.Errorf("%s has the password", path)
		}
		return err
	}))
	_, _, err := as("s3cret%2Fword@").Base(t.Context())
	must(t, err)
	for _, userinfo := range []string{"me:s3cret-old@", "s3cret-old@", ""} {
		if _, _, err := as(userinfo).Base(t.Context()); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("as %q: %v", userinfo, err)
		}
	}
}
