package config

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	// TicketsBuiltin and TicketsGitHub are the values of Repo.Tickets.
	TicketsBuiltin = "builtin"
	TicketsGitHub  = "github"

	// GitHubTokenEnv is the default of GitHub.TokenEnv.
	GitHubTokenEnv = "GITHUB_TOKEN"

	defaultPoll = time.Minute
)

// GitHub is how the daemon reaches one repository on GitHub.
type GitHub struct {
	TokenEnv         string   `toml:"token_env" default:"GITHUB_TOKEN" doc:"The name of the environment variable that holds a token."`
	WebhookSecretEnv string   `toml:"webhook_secret_env" doc:"The name of the environment variable that holds the webhook's secret. Without one, deliveries are refused and polling does the work."`
	APIURL           string   `toml:"api_url" default:"https://api.github.com, or that of the repository's host" doc:"The root of the API."`
	AppID            int64    `toml:"app_id" default:"none" doc:"The id of a GitHub App to act as, in place of a token."`
	InstallationID   int64    `toml:"installation_id" default:"looked up" doc:"The id of the App's installation."`
	PrivateKeyEnv    string   `toml:"private_key_env" doc:"The name of the environment variable that holds the App's private key, as PEM."`
	Poll             Duration `toml:"poll" default:"1m" doc:"How often GitHub is asked for what no webhook delivered."`
	WakeBranches     []string `toml:"wake_branches" default:"all" doc:"Globs for the branches whose failed runs wake a session."`
	WakeWorkflows    []string `toml:"wake_workflows" default:"all" doc:"Globs for the workflows whose failed runs wake a session."`
	WakeForks        bool     `toml:"wake_forks" doc:"Whether failed runs of code from forks wake a session. Anyone may have written their logs."`
	Tickets          string   `toml:"tickets" default:"that of [[repos]]" doc:"Another place to write tickets of [[repos]]."`
}

var githubPath = regexp.MustCompile(`/([\w.-]+)/([\w.-]+)$`)

// GitHubName returns the last two parts of a normalised URL, or nothing if they cannot name a repository on GitHub.
func GitHubName(repo string) (owner, name string) {
	if u, err := url.Parse(repo); err == nil {
		if parts := githubPath.FindStringSubmatch(u.Path); parts != nil {
			return parts[1], parts[2]
		}
	}
	return "", ""
}

// GitHubAPI returns the root of the API that a host of GitHub's has.
func GitHubAPI(host string) string {
	if host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return "https://api." + host
	}
	return "https://" + host + "/api/v3"
}

func (f *file) checkGitHub(repoTable string, repo *Repo) {
	f.settleTickets(repoTable, repo)
	g, table := repo.GitHub, child(repoTable, "github")
	if g == nil {
		return
	}
	if owner, _ := GitHubName(repo.URL); owner == "" && repo.URL != "" {
		f.reject(child(repoTable, "url"), "must end in an owner and a name to be on GitHub, as in https://github.com/acme/widgets")
	}
	switch u, err := url.Parse(repo.URL); {
	case g.APIURL != "":
		f.checkWebURL(child(table, "api_url"), &g.APIURL, "https://api.github.com")
	case err == nil && u.Host != "":
		g.APIURL = GitHubAPI(u.Host)
	case repo.URL != "":
		f.reject(child(table, "api_url"), "is required, because the repository's url has no host")
	}
	f.checkGitHubCredential(table, g)
	for key, name := range map[string]string{"token_env": g.TokenEnv, "webhook_secret_env": g.WebhookSecretEnv, "private_key_env": g.PrivateKeyEnv} {
		if name != "" {
			f.checkVariable(child(table, key), name)
		}
	}
	g.Poll.Duration = cmp.Or(g.Poll.Duration, defaultPoll)
	for key, globs := range map[string][]string{"wake_branches": g.WakeBranches, "wake_workflows": g.WakeWorkflows} {
		if len(globs) > maxWakeGlobs {
			f.reject(child(table, key), "has %d globs, and the limit is %d", len(globs), maxWakeGlobs)
		} else if i := slices.Index(globs, ""); i >= 0 {
			f.reject(element(child(table, key), i), "has an empty glob")
		}
	}
}

func (f *file) checkGitHubCredential(table string, g *GitHub) {
	f.checkMin(child(table, "app_id"), g.AppID, 0)
	f.checkMin(child(table, "installation_id"), g.InstallationID, 0)
	switch {
	case g.AppID == 0 && (g.InstallationID != 0 || g.PrivateKeyEnv != ""):
		f.reject(child(table, "app_id"), "is required with installation_id or private_key_env")
	case g.AppID == 0:
		g.TokenEnv = cmp.Or(g.TokenEnv, GitHubTokenEnv)
	case g.PrivateKeyEnv == "":
		f.reject(child(table, "private_key_env"), "is required with app_id")
	case g.TokenEnv != "":
		f.reject(child(table, "token_env"), "cannot be used with app_id; keep one of the two")
	}
}

func (f *file) settleTickets(table string, repo *Repo) {
	key := child(table, "tickets")
	if g := repo.GitHub; g != nil && g.Tickets != "" {
		inner := child(child(table, "github"), "tickets")
		if repo.Tickets != "" && !strings.EqualFold(repo.Tickets, g.Tickets) {
			f.reject(inner, "differs from tickets on line %d; keep one of the two", f.line(key))
		}
		key, repo.Tickets = inner, g.Tickets
	}
	repo.Tickets = cmp.Or(repo.Tickets, TicketsBuiltin)
	f.checkChoice(key, &repo.Tickets, TicketsBuiltin, TicketsGitHub)
	if repo.Tickets == TicketsGitHub && repo.GitHub == nil {
		f.reject(key, "needs a [repos.github] table for this repository")
	}
}
