package github

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/config"
	"orchestrator/internal/fault"
	"orchestrator/internal/githubtest"
)

func equal[V comparable](t *testing.T, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// connect returns two repositories with one credential, which is secret.
func connect(t *testing.T, c config.GitHub, secret string) (widgets, gadgets *Repo) {
	t.Helper()
	const at = "https://github.com/acme/"
	all, err := New([]config.Repo{{URL: at + "widgets", GitHub: &c}, {URL: at + "gadgets", GitHub: &c}}, func(string) string { return secret })
	equal(t, err, nil)
	return all[at+"widgets"], all[at+"gadgets"]
}

func standIn(t *testing.T) (hub *githubtest.Server, widgets, gadgets *Repo) {
	hub = githubtest.Start(t)
	hub.Repo("acme/widgets")
	hub.Repo("acme/gadgets")
	widgets, gadgets = connect(t, config.GitHub{APIURL: hub.URL}, githubtest.Token+"\r\n")
	return hub, widgets, gadgets
}

func serve(t *testing.T, f http.HandlerFunc) string {
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	return server.URL
}

func write(t *testing.T, r *Repo) error {
	req, err := r.API.NewRequest(t.Context(), http.MethodPost, "repos/acme/widgets/issues", map[string]string{"title": "Red"})
	equal(t, err, nil)
	_, err = r.API.Do(req, nil)
	return err
}

func TestUnchangedPagesCostNothing(t *testing.T) {
	hub, r, _ := standIn(t)
	hub.SetPageCap(2)
	count := func() (n int) {
		for _, err := range r.API.Issues.ListByRepoIter(t.Context(), r.Owner, r.Name, nil) {
			equal(t, err, nil)
			n++
		}
		return n
	}
	for range 5 {
		equal(t, write(t, r), nil)
	}
	equal(t, count(), 5)
	spent := hub.Spent()
	equal(t, count(), 5)
	equal(t, hub.Spent(), spent)
	equal(t, write(t, r), nil)
	equal(t, count(), 6)
}

func TestTheCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	c := newCache(3 * entryBytes)
	for _, name := range []string{"a", "b", "a", "c"} {
		c.put(&entry{key: cacheKey{url: name}})
	}
	equal(t, len(c.entries), 2)
	equal(t, c.get(cacheKey{url: "b"}), nil)
}

func TestAShortLimitIsWaitedOutAndALongOneIsShared(t *testing.T) {
	t.Parallel()
	hub, r, sibling := standIn(t)
	hub.SecondaryLimit(1, http.StatusTooManyRequests, 1)
	equal(t, write(t, r), nil)
	equal(t, len(hub.Repo("acme/widgets").Issues()), 1)

	reset := time.Now().Add(30 * time.Minute).Truncate(time.Second)
	hub.RateLimit(1, reset)
	err := r.Fault(write(t, r))
	equal(t, fault.From(err).Code, CodeRateLimited)
	equal(t, strings.HasSuffix(err.Error(), reset.UTC().Format(time.RFC3339)), true)
	equal(t, InDoubt(err), false)
	sent := len(hub.Requests())
	equal(t, sibling.Check(t.Context()).State, RateLimited)
	equal(t, len(hub.Requests()), sent)
}

func TestFailuresAreClearAndAWriteIsSentOnce(t *testing.T) {
	for _, c := range []struct {
		status               int
		message, code, state string
		inDoubt              bool
	}{
		{401, "Bad credentials " + githubtest.Token, CodeBadToken, BadToken, false},
		{403, "Resource not accessible", CodeForbidden, OK, false},
		{403, "You have exceeded a secondary rate limit", CodeRateLimited, RateLimited, false},
		{404, "Not Found", "", OK, false},
		{502, "Bad Gateway", CodeDown, Down, true},
	} {
		hub, r, _ := standIn(t)
		hub.Fail(githubtest.Failure{Status: c.status, Message: c.message})
		raw := write(t, r)
		err := r.Fault(raw)
		equal(t, fault.From(err).Code, c.code)
		equal(t, strings.Contains(err.Error()+r.Health().Reason, githubtest.Token), false)
		equal(t, [2]bool{InDoubt(raw), InDoubt(err)}, [2]bool{c.inDoubt, c.inDoubt})
		equal(t, r.Health().State, c.state)
		equal(t, len(hub.Requests()), 1)
	}
}

func TestOnlyASentWriteIsInDoubt(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	r, _ := connect(t, config.GitHub{APIURL: server.URL}, githubtest.Token)
	equal(t, InDoubt(write(t, r)), true)
	server.Close()
	equal(t, InDoubt(write(t, r)), false)
	equal(t, r.Health().State, Down)

	r, _ = connect(t, config.GitHub{APIURL: server.URL}, "")
	equal(t, r.Health().State, NoToken)
	equal(t, r.Fault(write(t, r)).Error(), "GITHUB_TOKEN is not set; set it to a GitHub token")
}

func TestRedirectsKeepAWriteWholeAndTheTokenAtHome(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" || r.Method != http.MethodGet {
			t.Errorf("the other host got %s with %v", r.Method, r.Header)
		}
		fmt.Fprint(w, "{}")
	})
	for _, status := range []int{301, 302, 307} {
		for _, to := range []string{"", other} {
			r, _ := connect(t, config.GitHub{APIURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				switch {
				case r.URL.Path != "/moved":
					http.Redirect(w, r, to+"/moved", status)
				case r.Header.Get("Authorization") != "Bearer "+githubtest.Token:
					w.WriteHeader(http.StatusUnauthorized)
				default:
					fmt.Fprintf(w, `{"name": %q}`, r.Method+string(body))
				}
			})}, githubtest.Token)
			_, _, err := r.API.Repositories.Get(t.Context(), r.Owner, r.Name)
			equal(t, err, nil)
			req, _ := r.API.NewRequest(t.Context(), http.MethodPost, "old", 7)
			var echo gh.Repository
			if _, err = r.API.Do(req, &echo); to == "" {
				equal(t, strings.TrimSpace(echo.GetName()), "POST7")
			} else {
				equal(t, err != nil && !InDoubt(err), true)
			}
		}
	}
}

func TestDownloadKeepsTheEndAndHidesTheLink(t *testing.T) {
	hub, r, _ := standIn(t)
	run := hub.Repo("acme/widgets").AddRun(githubtest.Run{Jobs: []githubtest.Job{{Name: "test", Log: strings.Repeat("ok\n", 1e5) + "FAIL"}}})
	link, _, err := r.API.Actions.GetWorkflowJobLogs(t.Context(), r.Owner, r.Name, run.Jobs[0].ID, 1)
	equal(t, err, nil)
	log, err := r.Download(t.Context(), link, 7)
	equal(t, err, nil)
	equal(t, string(log), "ok\nFAIL")
	_, _, err = r.API.Actions.GetWorkflowJobLogs(t.Context(), r.Owner, r.Name, 1, 1)
	equal(t, fault.From(r.Fault(err)).Kind, fault.NotFound)

	link, _ = url.Parse(serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }) + "/log?sig=signed")
	_, err = r.Download(t.Context(), link, 7)
	equal(t, err.Error(), "the download from GitHub did not finish: the connection failed")
}

func TestAnAppMintsOnceUntilItsTokenIsRefused(t *testing.T) {
	hub, _, _ := standIn(t)
	app := config.GitHub{APIURL: hub.URL, AppID: githubtest.AppID, PrivateKeyEnv: "KEY"}
	r, sibling := connect(t, app, strings.ReplaceAll(string(hub.AppKey()), "\n", "\r\n"))
	equal(t, r.Check(t.Context()), Health{State: OK})
	equal(t, sibling.Check(t.Context()), Health{State: OK})
	login, err := r.Self(t.Context())
	equal(t, err, nil)
	equal(t, login, githubtest.AppLogin)
	equal(t, len(hub.InstallationTokens()), 1)

	hub.Fail(githubtest.Failure{Status: http.StatusUnauthorized})
	equal(t, r.Check(t.Context()).State, BadToken)
	equal(t, r.Check(t.Context()).State, OK)
	equal(t, len(hub.InstallationTokens()), 2)

	app.InstallationID = 1
	r, _ = connect(t, app, string(hub.AppKey()))
	equal(t, strings.Contains(r.Check(t.Context()).Reason, "is not installed"), true)
	r, _ = connect(t, app, "no key")
	equal(t, r.Health().State, NoToken)
}
