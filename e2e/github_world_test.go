package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"orchestrator/internal/githubtest"
	"orchestrator/internal/modeltest"
)

// hubWorld is a world whose repository is on a stand-in for GitHub.
type hubWorld struct {
	*world
	hub     *githubtest.Server
	widgets *githubtest.Repo
}

// prepareHub returns a world that has neither started nor been configured for its stand-in.
func prepareHub(t *testing.T, s script) *hubWorld {
	t.Helper()
	t.Parallel()
	hub := githubtest.Start(t)
	w := &hubWorld{prepare(t, modeltest.New(s), ""), hub, hub.Repo("acme/widgets")}
	// The repository's URL names the real GitHub, which git must not reach.
	w.Env = append(w.Env, "GITHUB_TOKEN="+githubtest.Token, "GITHUB_WEBHOOK_SECRET="+githubtest.Secret, "GIT_ALLOW_PROTOCOL=file")
	t.Cleanup(func() {
		if strings.Contains(w.Log(), githubtest.Token) {
			t.Error("the GitHub token is in the daemon's log")
		}
	})
	return w
}

// startHub starts a daemon with more keys for [[repos]], and the rest of the config, which goes on from within [repos.github].
func startHub(t *testing.T, s script, repoKeys, rest string) *hubWorld {
	t.Helper()
	w := prepareHub(t, s)
	w.configureHub(repoKeys, rest)
	w.restart()
	return w
}

func (w *hubWorld) configureHub(repoKeys, rest string) {
	w.configure(fmt.Sprintf("[[repos]]\nurl = %q\n%s\n[repos.github]\ntoken_env = \"GITHUB_TOKEN\"\n"+
		"webhook_secret_env = \"GITHUB_WEBHOOK_SECRET\"\napi_url = %q\n%s", repo, repoKeys, w.hub.URL, rest))
}

// deliver sends a webhook, which the daemon must accept.
func (w *hubWorld) deliver(d githubtest.Delivery) {
	w.t.Helper()
	if status, err := d.Send(w.t.Context(), w.URL+"/hooks/github"); err != nil || status >= http.StatusMultipleChoices {
		w.t.Fatalf("a %s delivery gave %d, %v", d.Event, status, err)
	}
}
