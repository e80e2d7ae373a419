package config

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestGitHubDefaultsFollowTheHost(t *testing.T) {
	t.Chdir(t.TempDir())
	for host, api := range map[string]string{"github.com": "https://api.github.com", "acme.ghe.com": "https://api.acme.ghe.com", "git.example.com": "https://git.example.com/api/v3"} {
		cfg, err := load(t, "[[repos]]\nurl = 'git@"+host+":Acme/Widgets.git'\n[repos.github]\ntickets = 'GitHub'", env{})
		must(t, err)
		want := &GitHub{TokenEnv: "GITHUB_TOKEN", APIURL: api, Poll: Duration{time.Minute}, Tickets: "GitHub"}
		if got := cfg.Repos[0]; !reflect.DeepEqual(got.GitHub, want) || got.Tickets != TicketsGitHub {
			t.Errorf("%s gives %+v with tickets %q", host, got.GitHub, got.Tickets)
		}
	}
}

func TestGitHubMistakesAreNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	for lines, want := range map[string]string{
		"tickets = 'github'": "needs a [repos.github]",
		"tickets = 'builtin'\n[repos.github]\ntickets = 'github'":            "differs",
		"[repos.github]\npoll = '0s'":                                        "more than zero",
		"[repos.github]\napp_id = 1":                                         "private_key_env is required",
		"[repos.github]\ninstallation_id = 1":                                "app_id is required",
		"[repos.github]\napp_id = 1\nprivate_key_env = 'K'\ntoken_env = 'T'": "keep one",
		"[repos.github]\ntoken_env = '$T'":                                   "name of an environment variable",
		"[repos.github]\nwake_branches = ['']":                               "empty glob",
	} {
		if _, err := load(t, "[[repos]]\nurl = 'github.com/acme/widgets'\n"+lines, env{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", lines, err)
		}
	}
}
