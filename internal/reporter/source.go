package reporter

import (
	"cmp"
	"context"
	"os/exec"
	"strings"
	"time"

	"orchestrator/internal/config"
	"orchestrator/internal/text"
)

// Source says what is being built, and where.
type Source struct{ Repo, Commit, Branch, URL string }

// Detect asks git in dir, and takes what it cannot say from the variables of GitHub Actions, GitLab and Jenkins.
func Detect(ctx context.Context, dir string, getenv func(string) string) Source {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	s := fromCI(getenv)
	if repo, ok := config.Checkout(ctx, dir); ok {
		git := func(args ...string) string {
			out, _ := exec.CommandContext(ctx, "git", append([]string{"-C", dir}, args...)...).Output() // nothing, if there is no answer
			return strings.TrimSpace(string(out))
		}
		if hasOrigin := repo.Origin != repo.Path; hasOrigin || s.Repo == "" {
			s.Repo = repo.URL
		}
		s.Commit = cmp.Or(git("rev-parse", "--quiet", "--verify", "HEAD"), s.Commit)
		s.Branch = cmp.Or(git("branch", "--show-current"), s.Branch) // CI often detaches HEAD
	}
	// These are only labels, and one that is too long must not cost the report.
	return Source{s.Repo, text.Line(s.Commit, 128), text.Line(s.Branch, 256), text.Line(s.URL, 2048)}
}

func fromCI(getenv func(string) string) Source {
	s := Source{
		Repo:   cmp.Or(getenv("CI_PROJECT_URL"), getenv("GIT_URL")),
		Commit: cmp.Or(getenv("GITHUB_SHA"), getenv("CI_COMMIT_SHA"), getenv("GIT_COMMIT")),
		Branch: cmp.Or(getenv("GITHUB_HEAD_REF"), getenv("GITHUB_REF_NAME"), getenv("CI_COMMIT_REF_NAME"),
			getenv("CHANGE_BRANCH"), getenv("BRANCH_NAME"), strings.TrimPrefix(getenv("GIT_BRANCH"), "origin/")),
		URL: cmp.Or(getenv("CI_JOB_URL"), getenv("BUILD_URL")),
	}
	if name := getenv("GITHUB_REPOSITORY"); name != "" {
		s.Repo = cmp.Or(getenv("GITHUB_SERVER_URL"), "https://github.com") + "/" + name
		if run := getenv("GITHUB_RUN_ID"); run != "" {
			s.URL = s.Repo + "/actions/runs/" + run
		}
	}
	return s
}
