package checkout

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"orchestrator/internal/config"
	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

// remoteName stands for the real repository in git's arguments.
const remoteName = "orchestrator-source"

// The helper reads the environment, since any user of the host can read a process's arguments.
const credentialHelper = `!f() { printf 'username=%s\npassword=%s\n' "$ORCHESTRATOR_GIT_USER" "$ORCHESTRATOR_GIT_PASSWORD"; }; f`

// bareHost matches host/path and host:port/path, which the config takes and git does not.
var bareHost = regexp.MustCompile(`^[^/:@]+(:\d+)?/`)

// remote is the real repository.
type remote struct {
	// path is set if it is on this host.
	path          string
	settings, env []string
	secrets       []string
	// web is the scheme and host of an HTTP address that has no credentials of its own.
	web string
}

func newRemote(repo config.Repo) (r remote) {
	if repo.GitHub != nil { // merges happen there, so a local copy is behind
		repo.Path = ""
	}
	address := strings.TrimSpace(cmp.Or(repo.Path, repo.Origin, repo.URL))
	if repo.Path != "" || strings.HasPrefix(address, "/") {
		return remote{path: address, settings: []string{"remote." + remoteName + ".url", address}}
	}
	if bareHost.MatchString(address) {
		address = "https://" + address
	}
	if u, err := url.Parse(address); err == nil && u.Scheme == "file" {
		r.path, address = u.Path, u.Path
	} else if err == nil && u.Host != "" {
		password, hasPassword := u.User.Password()
		r.secrets = []string{u.RawQuery, u.Fragment, password}
		if u.User == nil && (u.Scheme == "https" || u.Scheme == "http" && repo.GitHub != nil && strings.HasPrefix(repo.GitHub.APIURL+"/", "http://"+u.Host+"/")) {
			r.web = u.Scheme + "://" + u.Host // in the clear only to where the API's requests go so too
		}
		if u.User != nil && strings.HasPrefix(u.Scheme, "http") {
			r.env = []string{"ORCHESTRATOR_GIT_USER=" + u.User.Username(), "ORCHESTRATOR_GIT_PASSWORD=" + password}
			if hasPassword { // keep the user's helpers from storing it
				r.settings = []string{"credential.helper", ""}
			} else { // a token, or a name whose password the user's helpers know
				r.secrets = append(r.secrets, u.User.Username())
				r.settings = []string{"credential.username", u.User.Username()}
			}
			r.settings = append(r.settings, "credential."+u.Scheme+"://"+u.Host+".helper", credentialHelper)
			u.User = nil
		} else if hasPassword {
			u.User = url.User(u.User.Username())
		}
		address = u.String()
	}
	r.settings = append(r.settings, "remote."+remoteName+".url", address)
	return r
}

// withToken offers a token to the repository's host alone, and keeps the user's helpers from storing it.
func (r remote) withToken(token string) remote {
	r.settings = slices.Concat(r.settings, []string{"credential.helper", "", "credential." + r.web + ".helper", credentialHelper})
	r.env = []string{"ORCHESTRATOR_GIT_USER=x-access-token", "ORCHESTRATOR_GIT_PASSWORD=" + token}
	r.secrets = slices.Concat(r.secrets, []string{token})
	return r
}

// reach runs a command of the private repository that talks to the real one.
func (s *Source) reach(ctx context.Context, args ...string) (string, error) {
	r, noToken := s.remote, error(nil)
	if s.Token != nil && r.web != "" {
		// Without a token, a public repository or the user's own helpers may still do.
		var token string
		if token, noToken = s.Token(ctx); noToken == nil {
			r = r.withToken(token)
		}
	}
	out, err := command{dir: s.dir, args: args, settings: r.settings, env: r.env, asUser: true}.run(ctx)
	if e, ok := errors.AsType[*gitError](err); ok {
		for _, secret := range r.secrets {
			if secret != "" {
				e.stderr = strings.ReplaceAll(e.stderr, secret, text.Marker)
			}
		}
		e.stderr = text.NewMasker().Scrub(e.stderr)
		if noToken != nil {
			return "", fault.Refused("%s: %v; %v", s.Repo.URL, noToken, e)
		}
		return "", fault.Refused("%s: %v", s.Repo.URL, e)
	}
	return out, err
}
