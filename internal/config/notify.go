package config

import (
	"orchestrator/internal/repourl"
)

// Notify is one place to post to.
type Notify struct {
	URLEnv string   `toml:"url_env" default:"required" doc:"The environment variable that holds the URL of a Slack-compatible incoming webhook."`
	Repos  []string `toml:"repos" default:"all" doc:"The URLs of the repositories to post about."`
	Kinds  []string `toml:"kinds" default:"all" doc:"What to post: any of approval, failure, budget, outage and schedule."`
}

// The kinds of notification.
const (
	NotifyApproval = "approval"
	NotifyFailure  = "failure"
	NotifyBudget   = "budget"
	NotifyOutage   = "outage"
	NotifySchedule = "schedule"
)

func (f *file) checkNotify(targets []Notify) {
	seen := map[string]string{} // variable -> the key that first named it
	for i := range targets {
		t, table := &targets[i], element("notify", i)
		if f.rejected[table] {
			continue
		}
		switch key := child(table, "url_env"); {
		case t.URLEnv == "":
			f.reject(key, `is required, as in url_env = "SLACK_WEBHOOK_URL"`)
		case seen[t.URLEnv] != "":
			f.reject(key, "is already used on line %d; each [[notify]] needs a variable of its own", f.line(seen[t.URLEnv]))
		default:
			f.checkVariable(key, t.URLEnv)
			seen[t.URLEnv] = key
		}
		for name, filter := range map[string][]string{"repos": t.Repos, "kinds": t.Kinds} {
			if filter != nil && len(filter) == 0 {
				f.reject(child(table, name), "is empty; leave it out to post about all of them")
			}
		}
		for j := range t.Kinds {
			f.checkChoice(element(child(table, "kinds"), j), &t.Kinds[j], NotifyApproval, NotifyFailure, NotifyBudget, NotifyOutage, NotifySchedule)
		}
		for j, repo := range t.Repos {
			var err error
			if t.Repos[j], err = repourl.Normalize(repo); err != nil {
				f.reject(element(child(table, "repos"), j), "is not usable: %v", err)
			}
		}
	}
}
