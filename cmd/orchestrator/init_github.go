package main

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/config"
	"orchestrator/internal/fault"
	"orchestrator/internal/github"
	"orchestrator/internal/render"
	"orchestrator/internal/repourl"
)

// maxOrgRepos keeps the file within the size that a config may have.
const maxOrgRepos = 1000

var (
	orgName      = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,99}$`)
	notInSession = regexp.MustCompile(`[^\w-]`)
)

func checkAPIURL(flag string) (string, error) {
	if u, err := url.Parse(flag); flag != "" && (err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http") {
		return "", fault.Invalid("--github-api-url must be a URL with no password, such as https://github.example.com/api/v3")
	}
	return strings.TrimRight(flag, "/"), nil
}

// githubTable is empty for a repository that is not known to be on GitHub.
func githubTable(repo, apiURL string) string {
	u, err := url.Parse(repo)
	if owner, _ := config.GitHubName(repo); err != nil || owner == "" || apiURL == "" && u.Host != "github.com" && !strings.HasSuffix(u.Host, ".ghe.com") {
		return ""
	}
	return "# tickets = 'github'  # to file tickets as GitHub Issues\n\n" + connection(repo, apiURL) +
		comment(setting("token_env", config.GitHubTokenEnv)) + "# webhook_secret_env = 'GITHUB_WEBHOOK_SECRET'  # without a webhook, GitHub is polled\n"
}

func connection(repo, apiURL string) string {
	if u, err := url.Parse(repo); apiURL == "" || err == nil && apiURL == config.GitHubAPI(u.Host) {
		return "[repos.github]\n"
	}
	return "[repos.github]\n" + setting("api_url", apiURL)
}

func (a *app) initOrg(ctx context.Context, org, apiURL string, force bool) error {
	if !orgName.MatchString(org) {
		return fault.Invalid("--github-org takes an organisation's name, as in --github-org acme")
	}
	repos, err := orgRepos(ctx, org, apiURL)
	if err != nil {
		return err
	}
	var tables []string
	taken := map[string]bool{}
	for _, repo := range repos {
		tables = append(tables, "[[repos]]\n"+setting("url", repo)+setting("session", sessionFor(repo, taken))+connection(repo, apiURL))
	}
	if err := writeConfig(starterConfig(strings.Join(tables, "\n")), force); err != nil {
		return err
	}
	a.show(struct {
		Path  string   `json:"path"`
		Repos []string `json:"repos"`
	}{config.DefaultFile, repos}, func() {
		a.out.Linef(render.Plain, "Wrote %s for %d of %s's repositories, each with a session of its own.", config.DefaultFile, len(repos), org)
		a.out.Linef(render.Plain, afterInit)
	})
	return nil
}

// orgRepos returns the sorted URLs of an organisation's unarchived repositories.
func orgRepos(ctx context.Context, org, apiURL string) ([]string, error) {
	owner, err := github.Owner(org, config.GitHub{APIURL: apiURL, TokenEnv: config.GitHubTokenEnv}, os.Getenv)
	if err != nil {
		return nil, err
	}
	found := map[string]bool{} // pages can overlap while repositories are made
	for repo, err := range owner.API.Repositories.ListByOrgIter(ctx, org, &gh.RepositoryListByOrgOptions{ListOptions: gh.ListOptions{PerPage: 100}}) {
		if err != nil {
			return nil, owner.Fault(err)
		}
		if repo.GetArchived() || repo.GetDisabled() {
			continue
		}
		id, err := repourl.Normalize(repo.GetHTMLURL())
		if err != nil {
			return nil, fault.Refused("GitHub gave %q no usable address: %v", repo.GetName(), err)
		}
		if found[id] = true; len(found) > maxOrgRepos {
			return nil, fault.Refused("%s has over %d unarchived repositories; use a token that sees only those to serve", org, maxOrgRepos)
		}
	}
	if len(found) == 0 {
		return nil, fault.Refused("the token in %s sees no unarchived repository of %s", config.GitHubTokenEnv, org)
	}
	return slices.Sorted(maps.Keys(found)), nil
}

// sessionFor names a session after its repository. Names such as a.b and a-b would otherwise meet.
func sessionFor(repo string, taken map[string]bool) string {
	_, name := config.GitHubName(repo)
	stem := "oncall-" + notInSession.ReplaceAllString(name[:min(len(name), 50)], "-")
	id := stem
	for n := 2; taken[id]; n++ {
		id = fmt.Sprintf("%s-%d", stem, n)
	}
	taken[id] = true
	return id
}
