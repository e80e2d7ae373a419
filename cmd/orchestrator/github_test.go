package main

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"orchestrator/internal/config"
	"orchestrator/internal/githubtest"
)

func TestInitForAnOrganisation(t *testing.T) {
	hub := githubtest.Start(t)
	hub.SetPageCap(2)
	for _, name := range []string{"a.b", "a-b", "Widgets", "old"} {
		hub.Repo("acme/" + name).Archived = name == "old"
	}
	w := newWorld(t)
	args := []string{"init", "--github-org", "acme", "--github-api-url", hub.URL}
	w.run(args...).exits(1).says("GITHUB_TOKEN is not set")
	w.with("GITHUB_TOKEN=" + githubtest.Token).ok(args...).prints("3 of acme")
	cfg, err := config.Load(filepath.Join(w.dir, config.DefaultFile), os.Getenv)
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, repo := range cfg.Repos {
		got += repo.Session + " "
		equal(t, repo.GitHub.APIURL, hub.URL)
	}
	equal(t, got, "oncall-a-b oncall-a-b-2 oncall-widgets ")
}

func TestDoctorAndStatusSayHowGitHubStands(t *testing.T) {
	hub := githubtest.Start(t)
	hub.Repo("acme/widgets")
	const status = `checks.#(name=="github").status`
	w := newWorld(t)
	w.ok("init", "--github-api-url", hub.URL).prints("GITHUB_TOKEN")
	w.run("doctor", "--json").is(status, "fail").prints("GITHUB_TOKEN is not set")
	w.with("GITHUB_TOKEN=wrong").run("doctor", "--json").is(status, "fail").prints("Bad credentials")
	w = w.with("GITHUB_TOKEN=" + githubtest.Token)
	w.run("doctor", "--json").is(status, "ok")
	hub.Fail(githubtest.Failure{Status: http.StatusNotFound})
	w.run("doctor", "--json").is(status, "fail").prints("may not see it")
	hub.Fail(githubtest.Failure{Status: http.StatusServiceUnavailable, Times: -1})
	w.run("doctor", "--json").is(status, "fail").prints("GitHub is down")
	w.serve()
	w.ok("call", "repository.status", `{"repo":"`+widgets+`"}`, "--json").is("github.state", "down")
}

func TestInitConnectsOnlyWhatIsOnGitHub(t *testing.T) {
	for repo, connected := range map[string]bool{"https://github.com/acme/widgets": true, widgets: false, "file:///srv/widgets": false} {
		path := filepath.Join(t.TempDir(), config.DefaultFile)
		equal(t, os.WriteFile(path, []byte(starterConfig(checkoutTable(repo)+githubTable(repo, ""))), 0o600), nil)
		cfg, err := config.Load(path, os.Getenv)
		equal(t, err, nil)
		equal(t, cfg.Repos[0].GitHub != nil, connected)
	}
}
