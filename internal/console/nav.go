package console

import (
	"slices"
	"strings"

	"orchestrator/internal/sessions"
)

type navLink struct {
	Name, URL string
	Current   bool
}

var sections = []struct{ name, path, op string }{
	{"Inbox", "/", "approvals.list"}, {"Sessions", "/sessions", "sessions.list"}, {"Builds", "/builds", "builds.list"},
	{"Failures", "/failures", "failures.list"}, {"Tickets", "/tickets", "tickets.list"}, {"Notes", "/notes", "notes.read"},
	{"Usage", "/usage", "usage.report"}, {"Audit", "/audit", "audit.list"},
}

// section is the path of the list that the page belongs to.
func (v *visit) section() string {
	first, _, _ := strings.Cut(strings.TrimPrefix(v.r.URL.Path, "/"), "/")
	if first == "approvals" {
		return "/"
	}
	return "/" + first
}

// Nav is the sections that the visitor may open. The choice of repository goes along.
func (v *visit) Nav() (links []navLink) {
	for _, s := range sections {
		if v.Can(s.op) {
			to := link(s.path, "repo", v.chosen())
			if s.path == "/" { // the count beside it is of every repository
				to = s.path
			}
			links = append(links, navLink{s.name, to, s.path == v.section()})
		}
	}
	return links
}

// Pending counts the approvals that wait. A page is still of use without the count.
func (v *visit) Pending() int {
	list, _ := peek[sessions.Approvals](v, "approvals.list", args{"limit": 1, "cursor": pastEveryID})
	return list.Total
}

// pastEveryID is a cursor that yields the total alone, and so loads no session.
const pastEveryID = "~"

type chooser struct {
	Current, Action string
	Choices         []navLink
}

// Chooser is the choice of repository, or nil on a page that has no use for it.
func (v *visit) Chooser() *chooser {
	if v.scope == noRepo {
		return nil
	}
	ch, current, repos := &chooser{Current: "All repositories", Action: v.section()}, v.chosen(), v.repos()
	if v.scope == oneRepo {
		ch.Current, current = "Choose a repository", v.repo()
	} else {
		ch.Choices = []navLink{{ch.Current, ch.Action, current == ""}}
	}
	if current != "" {
		if ch.Current = repoName(current); !slices.Contains(repos, current) {
			repos = append(slices.Clip(repos), current)
		}
	}
	for _, repo := range repos {
		ch.Choices = append(ch.Choices, navLink{repoName(repo), link(ch.Action, "repo", repo), repo == current})
	}
	return ch
}
