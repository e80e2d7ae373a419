package config

import (
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"orchestrator/internal/repourl"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

// No message here quotes a value: the line number finds it, and it might be a secret.

const (
	maxWakeGlobs = 100
	maxRetries   = 100
)

var (
	sessionID    = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

func (f *file) checkOrchestrator(o *Orchestrator) {
	if len(o.Wake) > maxWakeGlobs {
		f.reject("orchestrator.wake", "has %d globs, and the limit is %d", len(o.Wake), maxWakeGlobs)
	}
	if i := slices.Index(o.Wake, ""); i >= 0 {
		f.reject(element("orchestrator.wake", i), "has an empty glob; to wake on nothing, write wake = []")
	}
	f.checkMin("orchestrator.max_steps", int64(o.MaxSteps), 1)
	f.checkMin("orchestrator.max_wake_turns_per_hour", int64(o.MaxWakeTurnsPerHour), 1)
	f.checkMin("orchestrator.max_tokens_per_day", o.MaxTokensPerDay, 0)
	if o.PublicURL != "" {
		f.checkWebURL("orchestrator.public_url", &o.PublicURL, "https://orchestrator.example.com")
	}
	o.Skill = f.resolve("orchestrator.skill", o.Skill)
	for i, name := range o.SecretsEnv {
		f.checkVariable(element("orchestrator.secrets_env", i), name)
	}
}

func (f *file) checkRepos(repos []Repo) {
	urls, sessions := map[string]string{}, map[string]string{} // to the key that first had the value
	for i := range repos {
		repo, table := &repos[i], element("repos", i)
		if f.rejected[table] {
			continue
		}
		urlKey, sessionKey := child(table, "url"), child(table, "session")
		repo.Path = f.resolve(child(table, "path"), repo.Path)

		if repo.Mode != "" {
			f.checkChoice(child(table, "mode"), &repo.Mode, ModeLive, ModeShadow)
		}
		f.checkPipeline(table, repo)
		if i, err := session.CheckSchedules(repo.Schedules, time.Now()); err != nil {
			f.reject(element(child(table, "schedules"), i), "is not usable: %v", err)
		}

		repo.Origin = repo.URL
		if strings.HasPrefix(repo.Origin, ".") || strings.HasPrefix(repo.Origin, "~/") {
			repo.Origin = f.resolve(urlKey, repo.Origin)
		}
		var err error
		switch repo.URL, err = repourl.Normalize(repo.Origin); {
		case repo.Origin == "":
			f.reject(urlKey, `is required, as in url = "https://github.com/acme/widgets"`)
		case err != nil:
			f.reject(urlKey, "is not usable: %v", err)
		case urls[repo.URL] != "":
			f.reject(urlKey, "is the same repository as on line %d; keep one of the two", f.line(urls[repo.URL]))
		default:
			urls[repo.URL] = urlKey
		}

		f.checkGitHub(table, repo)

		switch {
		case repo.Session == "" && len(repo.Schedules) > 0:
			f.reject(child(table, "schedules"), "needs a standing session to post to; set session for this repository")
		case repo.Session == "":
		case !sessionID.MatchString(repo.Session):
			f.reject(sessionKey, "must be 1 to 64 letters, digits, hyphens and underscores")
		case sessions[repo.Session] != "":
			f.reject(sessionKey, "is already used on line %d; each repository needs a session of its own", f.line(sessions[repo.Session]))
		default:
			sessions[repo.Session] = sessionKey
		}
	}
}

func (f *file) checkMin(key string, value, least int64) {
	if value < least {
		f.reject(key, "must be at least %d", least)
	}
}

func (f *file) checkChoice(key string, value *string, choices ...string) {
	if *value = strings.ToLower(*value); !slices.Contains(choices, *value) {
		f.reject(key, "must be one of: %s", strings.Join(choices, ", "))
	}
}

func (f *file) checkWebURL(key string, value *string, example string) {
	*value = strings.TrimRight(*value, "/")
	switch u, err := url.Parse(*value); {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		f.reject(key, "must be an http or https URL such as %s", example)
	case u.User != nil:
		f.reject(key, "must not contain a user name or password")
	}
}

func (f *file) checkVariable(key, name string) {
	switch {
	case text.LooksSecret(name), strings.HasPrefix(name, "sk-"):
		f.reject(key, "seems to hold a secret; put the value in an environment variable, and write that variable's name here")
	case !variableName.MatchString(name):
		f.reject(key, `must be the name of an environment variable, such as "OPENAI_API_KEY": not its value, and with no "$"`)
	}
}

// resolve makes a path in the file absolute, so that it means the same from any working directory.
func (f *file) resolve(key, path string) string {
	switch rest, inHome := strings.CutPrefix(path, "~/"); {
	case path == "":
		return ""
	case inHome:
		home := f.getenv("HOME")
		if home == "" {
			f.reject(key, "starts with ~ but HOME is not set; write the full path")
		}
		return filepath.Join(home, rest)
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(f.dir, path)
}
