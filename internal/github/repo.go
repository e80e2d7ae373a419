// Package github is the daemon's way to GitHub's API: credentials, limits,
// conditional requests, and failures that a caller can act on.
package github

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/config"
)

// Repo is one repository on GitHub. It is safe for concurrent use.
type Repo struct {
	// API's responses have the header X-From-Cache when GitHub said that nothing has changed.
	API *gh.Client
	// URL is normalised, so Owner and Name are in lower case.
	URL, Owner, Name string
	Config           config.GitHub
	// Fence, if set before the first request, comes before each write.
	Fence func(context.Context) error

	account *account
	mu      sync.Mutex
	health  Health
	// denial is why GitHub will not list the runs, which all the work depends on.
	denial string
}

// account is what the repositories with one credential share.
type account struct {
	origin *url.URL
	credential
	limits *limits
	cache  *cache
	login  atomic.Pointer[string]
}

// New returns the repositories that have a GitHub table, by URL. It does no I/O.
func New(repos []config.Repo, getenv func(string) string) (map[string]*Repo, error) {
	all, accounts, responses := map[string]*Repo{}, map[string]*account{}, newCache(cacheBytes)
	for _, repo := range repos {
		if repo.GitHub == nil {
			continue
		}
		r := &Repo{URL: repo.URL, Config: *repo.GitHub, health: Health{State: Unknown}}
		r.Owner, r.Name = config.GitHubName(repo.URL)
		key := r.Config.APIURL + " token " + getenv(cmp.Or(r.Config.TokenEnv, config.GitHubTokenEnv))
		if c := r.Config; c.AppID != 0 { // an App has one installation for each owner
			key = fmt.Sprint(c.APIURL, " app ", c.AppID, c.InstallationID, " ", c.PrivateKeyEnv, " ", r.Owner)
		} else if strings.HasSuffix(key, " ") {
			key += "missing " + c.TokenEnv
		}
		if err := r.connect(accounts[key], responses, getenv); err != nil {
			return nil, fmt.Errorf("connect %s to GitHub: %w", repo.URL, err)
		}
		all[repo.URL], accounts[key] = r, r.account
	}
	return all, nil
}

// Owner returns a client for an organisation as a whole: a Repo with no Name.
func Owner(owner string, c config.GitHub, getenv func(string) string) (*Repo, error) {
	r := &Repo{URL: owner, Owner: owner, Config: c}
	return r, r.connect(nil, newCache(0), getenv)
}

func (r *Repo) connect(shared *account, responses *cache, getenv func(string) string) (err error) {
	if r.account = shared; shared == nil {
		r.account = &account{limits: newLimits(), cache: responses}
		if r.account.origin, err = url.Parse(r.Config.APIURL); err != nil {
			return err
		}
		if r.account.credential, err = newCredential(r, getenv); err != nil {
			return err
		}
	}
	r.API, err = newClient(&transport{account: r.account, repo: r, saw: r.saw}, r.Config.APIURL)
	return err
}

func newClient(t *transport, root string) (*gh.Client, error) {
	return gh.NewClient(gh.WithTransport(t), gh.WithURLs(new(root+"/"), nil), gh.WithUserAgent("orchestrator"),
		gh.WithRateLimitRedirectionalEndpoints()) // which makes a refused log an error with a status
}

// Token returns the secret for git over HTTPS. It must reach no log, sandbox or model.
func (r *Repo) Token(ctx context.Context) (string, error) {
	token, err := r.account.token(ctx, r)
	return token, r.Fault(err)
}

// Self returns the login that our actions appear under. Its error is a fault.
func (r *Repo) Self(ctx context.Context) (login string, err error) {
	if known := r.account.login.Load(); known != nil {
		return *known, nil
	}
	if login, err = r.account.self(ctx, r); err != nil {
		return "", r.Fault(err)
	}
	r.account.login.Store(&login)
	return login, nil
}

// network carries every request. It keeps the proxy settings of the environment.
var network = http.DefaultTransport
