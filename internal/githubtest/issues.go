package githubtest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	open   = "open"
	closed = "closed"
)

// Issue is an issue, or that side of a pull request. By default it is open.
type Issue struct {
	ID                                      int64
	Number                                  int
	Title, Body, State, StateReason, Author string
	Labels                                  []string
	// Association is the author's. By default Someone is a collaborator, and nobody else is.
	Association string
	// BlockedBy holds numbers.
	BlockedBy                []int
	Created, Updated, Closed time.Time
}

// Comment is a comment on an issue or a pull request.
type Comment struct {
	ID               int64
	Issue            int
	Author, Body     string
	Created, Updated time.Time
}

// AddIssue adds an issue, and returns it with its defaults filled in.
func (r *Repo) AddIssue(i Issue) Issue {
	defer r.s.lock()()
	return *r.addIssue(&i)
}

func (r *Repo) addIssue(i *Issue) *Issue {
	i.ID, i.Number, i.State, i.Author = r.s.newID(), cmp.Or(i.Number, len(r.issues)+1), cmp.Or(i.State, open), cmp.Or(i.Author, Someone)
	i.Created = cmp.Or(i.Created, i.Updated, now())
	i.Updated = cmp.Or(i.Updated, i.Created)
	i.settle()
	r.issues = append(r.issues, i)
	return i
}

func (i *Issue) settle() {
	if i.Closed = cmp.Or(i.Closed, i.Updated); i.State == open {
		i.Closed = time.Time{}
	}
}

// change never writes to a slice that a test may hold.
func (i *Issue) change(f func()) {
	i.Updated, i.Labels, i.BlockedBy = now(), slices.Clone(i.Labels), slices.Clone(i.BlockedBy)
	f()
	i.settle()
}

// ChangeIssue changes an issue.
func (r *Repo) ChangeIssue(number int, change func(*Issue)) Issue {
	defer r.s.lock()()
	i := r.issue(number)
	i.change(func() { change(i) })
	return *i
}

// Issues lists the issues, without pull requests, oldest first.
func (r *Repo) Issues() []Issue {
	defer r.s.lock()()
	return each(where(r.issues, func(i *Issue) bool { return r.pull(i.Number) == nil }), func(i *Issue) Issue { return *i })
}

// AddComment comments in somebody's name.
func (r *Repo) AddComment(number int, author, body string) Comment {
	defer r.s.lock()()
	return *r.addComment(number, author, body)
}

func (r *Repo) addComment(number int, author, body string) *Comment {
	m := &Comment{r.s.newID(), number, author, body, now(), now()}
	r.comments, r.issue(number).Updated = append(r.comments, m), now()
	return m
}

// Comments lists the comments on an issue or a pull request.
func (r *Repo) Comments(number int) []Comment {
	defer r.s.lock()()
	return each(r.commentsOn(number), func(m *Comment) Comment { return *m })
}

func (r *Repo) commentsOn(number int) []*Comment {
	return where(r.comments, func(m *Comment) bool { return m.Issue == number })
}

func (r *Repo) issue(n int) *Issue {
	return find(r.issues, func(i *Issue) bool { return i.Number == n })
}

func (r *Repo) blocking(i *Issue) []*Issue {
	return where(r.issues, func(other *Issue) bool { return slices.Contains(other.BlockedBy, i.Number) })
}

func label(name string) Object { return Object{"name": name, "color": "ededed"} }

func (i *Issue) has(name string) bool {
	return slices.ContainsFunc(i.Labels, func(l string) bool { return strings.EqualFold(l, name) })
}

func (i *Issue) addLabels(list gjson.Result) {
	if list.IsObject() {
		list = list.Get("labels")
	}
	for _, l := range list.Array() {
		if name := cmp.Or(l.Get("name").Str, l.Str); !i.has(name) {
			i.Labels = append(i.Labels, name)
		}
	}
}

// json is what issues and pull requests have in common.
func (i *Issue) json() Object {
	return Object{"id": i.ID, "number": i.Number, "title": i.Title, "body": orNull(i.Body), "state": i.State, "user": user(i.Author),
		"labels": each(i.Labels, label), "created_at": i.Created, "updated_at": i.Updated, "closed_at": orNull(i.Closed)}
}

func (r *Repo) issueJSON(i *Issue) Object {
	o := i.json()
	o["author_association"] = cmp.Or(i.Association, map[string]string{Someone: "COLLABORATOR"}[i.Author], "NONE")
	o["state_reason"], o["comments"], o["repository_url"] = orNull(i.StateReason), len(r.commentsOn(i.Number)), r.apiURL()
	o["html_url"], o["url"] = fmt.Sprint(r.URL(), "/issues/", i.Number), fmt.Sprint(r.apiURL(), "/issues/", i.Number)
	if p := r.pull(i.Number); p != nil {
		o["html_url"] = fmt.Sprint(r.URL(), "/pull/", i.Number)
		o["pull_request"] = Object{"html_url": o["html_url"], "merged_at": p.mergedAt()}
		return o
	}
	isOpen, blocking := func(i *Issue) bool { return i.State == open }, r.blocking(i)
	o["issue_dependencies_summary"] = Object{"total_blocked_by": len(i.BlockedBy), "blocked_by": len(where(each(i.BlockedBy, r.issue), isOpen)),
		"total_blocking": len(blocking), "blocking": len(where(blocking, isOpen))}
	return o
}

func (r *Repo) commentJSON(m *Comment) Object {
	return Object{"id": m.ID, "body": m.Body, "user": user(m.Author), "created_at": m.Created, "updated_at": m.Updated,
		"issue_url": fmt.Sprint(r.apiURL(), "/issues/", m.Issue), "html_url": fmt.Sprint(r.URL(), "/issues/", m.Issue, "#issuecomment-", m.ID)}
}

func onIssue(answer func(*call, *Issue) reply) func(*call) reply {
	return func(c *call) reply {
		if i := c.repo.issue(int(c.number("n"))); i != nil {
			return answer(c, i)
		}
		return notFound
	}
}

// badText says what is wrong with a request's title, body or labels.
func (c *call) badText(required string) string {
	if required != "" && strings.TrimSpace(c.body.Get(required).String()) == "" {
		return required + " cannot be blank"
	}
	for field, limit := range map[string]int{"title": 256, "body": 65536, "labels": 50} {
		for _, v := range c.body.Get(field).Array() {
			if utf8.RuneCountInString(v.Str) > limit {
				return fmt.Sprintf("%s is too long (maximum is %d characters)", field, limit)
			}
		}
	}
	return ""
}

func (c *call) set(fields map[string]*string) {
	for name, to := range fields {
		if v := c.body.Get(name); v.Exists() {
			*to = v.String()
		}
	}
}

func (c *call) since() time.Time {
	t, err := time.Parse(time.RFC3339, c.query("since"))
	if err != nil && c.query("since") != "" {
		c.violation(http.StatusUnprocessableEntity, "since is not a timestamp")
	}
	return t
}

// listed filters by state and sorts, in the given direction unless the request names one.
func (c *call) listed(all []*Issue, direction string) []*Issue {
	state := cmp.Or(c.query("state"), open)
	all = where(all, func(i *Issue) bool { return state == "all" || state == i.State })
	slices.SortStableFunc(all, func(a, b *Issue) int {
		if c.query("sort") == "updated" {
			return a.Updated.Compare(b.Updated)
		}
		return a.Created.Compare(b.Created)
	})
	if cmp.Or(c.query("direction"), direction) == "desc" {
		slices.Reverse(all)
	}
	return all
}

const listing = "state=open|closed|all sort=created|updated direction=asc|desc" + paged

func (s *Server) issueRoutes() {
	s.handle("GET R/issues", "labels since creator "+listing, func(c *call) reply {
		since, labels := c.since(), strings.FieldsFunc(c.query("labels"), func(r rune) bool { return r == ',' })
		return ok(page(c, c.listed(where(c.repo.issues, func(i *Issue) bool {
			return c.is("creator", i.Author) && !i.Updated.Before(since) && len(where(labels, i.has)) == len(labels)
		}), "desc"), c.repo.issueJSON))
	})
	s.handle("GET R/issues/{n}", "", onIssue(func(c *call, i *Issue) reply { return ok(c.repo.issueJSON(i)) }))
	s.handle("POST R/issues", "title body labels assignees milestone type", func(c *call) reply {
		if c.repo.IssuesOff {
			return refuse(http.StatusGone, "Issues has been disabled in this repository.")
		}
		if why := c.badText("title"); why != "" {
			return invalid(why)
		}
		i := &Issue{Title: c.body.Get("title").String(), Body: c.body.Get("body").Str, Author: c.login}
		if !c.repo.NoPush {
			i.addLabels(c.body.Get("labels"))
		}
		return created(c.repo.issueJSON(c.repo.addIssue(i)))
	})
	s.handle("PATCH R/issues/{n}", "title body labels assignees milestone type state=open|closed state_reason=completed|not_planned|duplicate|reopened", onIssue(editIssue))
	s.labelRoutes()
	s.commentRoutes()
	s.dependencyRoutes()
}

func editIssue(c *call, i *Issue) reply {
	if why := c.badText(""); why != "" {
		return invalid(why)
	}
	i.change(func() {
		was := i.State
		c.set(map[string]*string{"title": &i.Title, "body": &i.Body, "state": &i.State})
		if i.State != was { // the reason is ignored otherwise
			i.StateReason = cmp.Or(c.body.Get("state_reason").Str, map[string]string{open: "reopened", closed: completed}[i.State])
		}
		if labels := c.body.Get("labels"); labels.Exists() && !c.repo.NoPush {
			i.Labels = nil
			i.addLabels(labels)
		}
	})
	return ok(c.repo.issueJSON(i))
}

func (s *Server) labelRoutes() {
	add := onIssue(func(c *call, i *Issue) reply {
		i.change(func() {
			if c.Method == http.MethodPut {
				i.Labels = nil
			}
			i.addLabels(c.body)
		})
		return ok(each(i.Labels, label))
	})
	s.handle("POST R/issues/{n}/labels", "labels", add)
	s.handle("PUT R/issues/{n}/labels", "labels", add)
	s.handle("GET R/issues/{n}/labels", paged, onIssue(func(c *call, i *Issue) reply { return ok(page(c, i.Labels, label)) }))
	s.handle("DELETE R/issues/{n}/labels/{name}", "", onIssue(func(c *call, i *Issue) reply {
		name := c.PathValue("name")
		if !i.has(name) {
			return refuse(http.StatusNotFound, "Label does not exist")
		}
		i.change(func() { i.Labels = where(i.Labels, func(l string) bool { return !strings.EqualFold(l, name) }) })
		return ok(each(i.Labels, label))
	}))
}

func (s *Server) commentRoutes() {
	s.handle("GET R/issues/{n}/comments", "since"+paged, onIssue(func(c *call, i *Issue) reply {
		since := c.since()
		return ok(page(c, where(c.repo.commentsOn(i.Number), func(m *Comment) bool { return !m.Updated.Before(since) }), c.repo.commentJSON))
	}))
	s.handle("POST R/issues/{n}/comments", "body", onIssue(func(c *call, i *Issue) reply {
		if why := c.badText("body"); why != "" {
			return invalid(why)
		}
		return created(c.repo.commentJSON(c.repo.addComment(i.Number, c.login, c.body.Get("body").Str)))
	}))
	s.handle("PATCH R/issues/comments/{id}", "body", func(c *call) reply {
		m := find(c.repo.comments, func(m *Comment) bool { return m.ID == c.number("id") })
		if m == nil {
			return notFound
		}
		if why := c.badText("body"); why != "" {
			return invalid(why)
		}
		m.Body, m.Updated = c.body.Get("body").Str, now()
		return ok(c.repo.commentJSON(m))
	})
}

func (r *Repo) waitsFor(i *Issue, number int) bool {
	return i.Number == number || slices.ContainsFunc(i.BlockedBy, func(n int) bool { return r.waitsFor(r.issue(n), number) })
}

func (s *Server) dependencyRoutes() {
	const path = " R/issues/{n}/dependencies/"
	byID := func(c *call, id int64) *Issue { return find(c.repo.issues, func(i *Issue) bool { return i.ID == id }) }
	s.handle("GET"+path+"blocked_by", paged, onIssue(func(c *call, i *Issue) reply {
		return ok(page(c, each(i.BlockedBy, c.repo.issue), c.repo.issueJSON))
	}))
	s.handle("GET"+path+"blocking", paged, onIssue(func(c *call, i *Issue) reply { return ok(page(c, c.repo.blocking(i), c.repo.issueJSON)) }))
	s.handle("POST"+path+"blocked_by", "issue_id", onIssue(func(c *call, i *Issue) reply {
		blocker := byID(c, c.body.Get("issue_id").Int())
		switch {
		case blocker == nil:
			return c.violation(http.StatusNotFound, "issue_id is not the id of an issue")
		case slices.Contains(i.BlockedBy, blocker.Number):
			return invalid("Target issue has already been taken")
		case c.repo.pull(blocker.Number) != nil || c.repo.waitsFor(blocker, i.Number):
			return invalid("Target issue cannot block this issue")
		}
		i.change(func() { i.BlockedBy = append(i.BlockedBy, blocker.Number) })
		return created(c.repo.issueJSON(i))
	}))
	s.handle("DELETE"+path+"blocked_by/{id}", "", onIssue(func(c *call, i *Issue) reply {
		blocker := byID(c, c.number("id"))
		if blocker == nil || !slices.Contains(i.BlockedBy, blocker.Number) {
			return notFound
		}
		i.change(func() { i.BlockedBy = where(i.BlockedBy, func(n int) bool { return n != blocker.Number }) })
		return ok(c.repo.issueJSON(i))
	}))
}
