package checkout

import (
	"context"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"orchestrator/internal/config"
)

func TestGitHubIsTheBaseAndAloneGetsTheToken(t *testing.T) {
	const token = "a-token-for-this-host"
	user, _ := fixture(t)
	root := t.TempDir()
	pushed := sh(t, user, "git clone -q --bare . "+root+"/widgets; git -C "+root+"/widgets config http.receivepack true; git rev-parse HEAD")
	unpushed := sh(t, user, "save c 1; git rev-parse HEAD")
	git, err := exec.LookPath("git")
	must(t, err)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == token {
			t.Error("the token followed a redirect")
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer other.Close()
	var moved atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if moved.Load() {
			http.Redirect(w, r, other.URL+r.URL.RequestURI(), http.StatusFound)
		} else if _, password, _ := r.BasicAuth(); password != token {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}).ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	s := sourceOf(t, config.Repo{Path: user, Origin: server.URL + "/widgets", GitHub: &config.GitHub{APIURL: server.URL + "/api/v3"}})
	s.Token = func(context.Context) (string, error) { return token, nil }

	_, base, err := s.Base(t.Context())
	must(t, err)
	equal(t, base, pushed)
	local, err := s.Resolve(t.Context(), unpushed)
	must(t, err)
	equal(t, local, unpushed)
	for _, commit := range []string{unpushed, unpushed, pushed} {
		must(t, s.Push(t.Context(), commit, "work/1"))
		equal(t, sh(t, root, "git -C widgets rev-parse work/1"), commit)
	}
	refused(t, s.Push(t.Context(), unpushed, "main"), "never overwritten")
	refused(t, s.Unpush(t.Context(), "main"), "never overwritten")
	refused(t, s.Unpush(t.Context(), "*"), "not a branch name")
	must(t, s.Unpush(t.Context(), "work/1"))
	must(t, s.Unpush(t.Context(), "work/1"))
	equal(t, sh(t, root, "git -C widgets branch --format='%(refname:short)'"), "main")
	equal(t, sh(t, s.dir, "grep -rl "+token+" . || true"), "")

	moved.Store(true)
	if _, _, err = s.Base(t.Context()); err == nil || strings.Contains(err.Error(), token) {
		t.Fatalf("a fetch that the other host refuses gives %v", err)
	}
}
