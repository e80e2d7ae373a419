package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"orchestrator/internal/githubtest"
)

// github counts what polling costs while nothing happens, and times the answer to a red run's webhook.
func (b *bench) github() error {
	const repos, history, deliveries = 50, 20, 500
	hub := githubtest.New()
	defer hub.Close()
	b.Kill()
	b.Env = append(b.Env, "GITHUB_TOKEN="+githubtest.Token, "HOOK_SECRET="+githubtest.Secret, "GIT_ALLOW_PROTOCOL=file")
	all, yesterday := make([]*githubtest.Repo, repos), time.Now().Add(-24*time.Hour).UTC().Truncate(time.Second)
	for i := range all {
		all[i] = hub.Repo(fmt.Sprint("bench/r", i))
		for range history {
			all[i].AddRun(githubtest.Run{Conclusion: "success", Created: yesterday})
			all[i].AddIssue(githubtest.Issue{Title: "Something is wrong", Created: yesterday})
		}
		all[i].AddPull(githubtest.Pull{Issue: githubtest.Issue{Created: yesterday}})
		b.Config += fmt.Sprintf("\n[[repos]]\nurl = %q\ntickets = \"github\"\n[repos.github]\nwebhook_secret_env = \"HOOK_SECRET\"\napi_url = %q\npoll = \"2s\"\n", all[i].URL(), hub.URL)
	}
	if err := b.Start(); err != nil {
		return err
	}
	defer b.Kill()
	if err := awaitPolls(hub, all); err != nil {
		return err
	}
	spent, asked := hub.Spent(), len(hub.Requests())
	report("rate limit spent by the first polls of 50 repositories", "%d", spent)
	if err := awaitPolls(hub, all); err != nil {
		return err
	}
	report("rate limit spent by idle polls of 50 repositories", "%d, in %d requests (goal 0)", hub.Spent()-spent, len(hub.Requests())-asked)

	times := make([]time.Duration, deliveries)
	for i := range times {
		r := all[i%repos]
		red := r.RunEvent("completed", r.AddRun(githubtest.Run{Jobs: []githubtest.Job{{Log: "--- FAIL: TestParse\n"}}}).ID)
		start := time.Now()
		if status, err := red.Send(b.ctx, b.URL+"/hooks/github"); err != nil {
			return err
		} else if status >= http.StatusMultipleChoices {
			return fmt.Errorf("a webhook was answered with %d", status)
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	report("a webhook's answer, 500 red runs in a row", "%s, p99 %s (goal 20 ms)", ms(times[deliveries/2]), ms(times[deliveries*99/100]))
	if v := hub.Violations(); len(v) > 0 {
		return fmt.Errorf("the stand-in refused requests: %q", v)
	}
	return nil
}

// awaitPolls waits until each repository's runs have been asked for four more times.
func awaitPolls(hub *githubtest.Server, all []*githubtest.Repo) error {
	polls := func(r *githubtest.Repo) int { return hub.Count(http.MethodGet, "/"+r.Name+"/actions/runs") }
	goals := map[*githubtest.Repo]int{}
	for _, r := range all {
		goals[r] = polls(r) + 4
	}
	for r, goal := range goals {
		if !hub.Await(func() bool { return polls(r) >= goal }) {
			return errors.New("the daemon does not poll " + r.URL())
		}
	}
	return nil
}
