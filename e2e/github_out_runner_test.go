//go:build sandbox

package e2e

import (
	"path/filepath"
	"testing"

	"orchestrator/internal/githubtest"
)

// openHubShop builds tickets for a repository whose branches are the stand-in's. The shop's checkout is a colleague's.
func openHubShop(t *testing.T) (*shop, *hubWorld) {
	t.Helper()
	h := prepareHub(t, once(say("Done.")))
	w := &shop{world: h.world, checkout: t.TempDir(), read: map[string]int64{}}
	h.widgets.Git = filepath.Join(t.TempDir(), "widgets.git")
	w.git("init", "-q", "-b", "main")
	w.commit("README", "Widgets\n")
	w.git("clone", "-q", "--bare", ".", h.widgets.Git)
	w.git("remote", "add", "origin", h.widgets.Git)
	gitConfig := filepath.Join(t.TempDir(), "gitconfig")
	w.git("config", "--file", gitConfig, "url."+h.widgets.Git+".insteadOf", repo+".git")
	w.git("config", "--file", gitConfig, "--add", "url."+h.widgets.Git+".insteadOf", repo)
	w.Env = append(w.Env, "GIT_CONFIG_GLOBAL="+gitConfig)
	h.configureHub("", "[[repos.steps]]\nname = 'write'\nrun = 'echo done > work.txt'\n[[repos.steps]]\nname = 'test'\nrun = 'test -f work.txt'\n")
	return w, h
}

func TestTheRunnerOpensOnePullRequestAndMergesOnlyWhatWasVerified(t *testing.T) {
	w, h := openHubShop(t)
	w.restart()
	h.hub.Fail(githubtest.Failure{Method: "POST", Path: "/pulls", Status: 502, Applied: true})
	slug := w.file("Do the work")
	w.until(slug, "build.verified")
	pull := h.widgets.Pulls()[0]
	w.ok("builds.comment", in{"repo": repo, "slug": slug, "body": "Ready."})
	want(t, "comments", len(h.widgets.Comments(pull.Number)), 1)

	h.widgets.ChangePull(pull.Number, func(p *githubtest.Pull) { p.Blocked = true })
	w.control(slug, "auto-merge-on")
	contains(t, w.until(slug, "escalation.raised").Raw, "cannot be merged", "405")
	h.widgets.ChangePull(pull.Number, func(p *githubtest.Pull) { p.Blocked = false })
	w.commit("NEWS", "The base moves.\n")
	w.git("push", "-q", "origin", "main")
	applied, killed := make(chan struct{}), make(chan struct{})
	h.hub.AfterWrite(func(githubtest.Request) {
		close(applied)
		<-killed
	})
	w.resolve(slug, "retry", in{})
	w.until(slug, "build.base-merged")
	<-applied
	w.Kill()
	h.hub.AfterWrite(func(githubtest.Request) {})
	close(killed)
	w.restart()
	want(t, "outcome", w.until(slug, "build.completed").Get("outcome").Str, "merged")
	want(t, "pull requests", len(h.widgets.Pulls()), 1)
	want(t, "merged commit", h.widgets.Pulls()[0].SHA, w.build(slug).Get("commit").Str)
	want(t, "merge requests", h.hub.Count("PUT", "/merge"), 2)
}

func TestAColleaguesPushIsNeitherMergedNorOverwrittenAndAnAbortCleansUp(t *testing.T) {
	w, h := openHubShop(t)
	w.restart()
	slug := w.file("Do the work")
	w.until(slug, "build.verified")
	branch := h.widgets.Pulls()[0].Head
	w.git("pull", "-q", "origin", branch)
	w.commit("extra.txt", "Unreviewed.\n")
	w.git("push", "-q", "origin", "HEAD:"+branch)
	w.control(slug, "auto-merge-on")
	contains(t, w.until(slug, "escalation.raised").Raw, "no longer the approved commit")
	w.resolve(slug, "retry", in{})
	contains(t, w.until(slug, "escalation.raised").Raw, "someone else pushed")
	contains(t, w.git("ls-remote", "origin", branch), w.git("rev-parse", "HEAD"))

	w.control(slug, "abort")
	w.until(slug, "build.aborted")
	pull := h.widgets.Pulls()[0]
	want(t, "closed unmerged", pull.State == "closed" && !pull.Merged, true)
	want(t, "the branch", w.git("ls-remote", "origin", branch), "")
}
