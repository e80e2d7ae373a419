package console

import (
	"net/url"
	"strconv"
	"strings"

	"orchestrator/internal/fault"
)

// listRows is how many rows a page of a list has.
const listRows = 50

func (c *console) pageRoutes() {
	for pattern, h := range map[string]repoHandler{
		"GET /builds":                 buildsPage,
		"POST /builds/settings":       setRepository,
		"POST /builds/bulk":           controlRepository,
		"GET /builds/{slug}":          buildPage,
		"GET /builds/{slug}/log":      buildLogPage,
		"POST /builds/{slug}/control": controlBuild,
		"POST /builds/{slug}/answer":  answerBuild,
		"POST /builds/{slug}/rerun":   rerunBuild,
		"GET /failures":               failuresPage,
		"GET /failures/{cause...}":    failurePage,
		"GET /tickets":                ticketsPage,
		"GET /tickets/{id}":           ticketPage,
		"POST /tickets/{id}/move":     moveTicket,
		"GET /notes":                  notesPage,
		"GET /notes/{revision}":       revisionPage,
		"GET /notes/edit":             editNotesPage,
		"POST /notes/edit":            saveNotes,
	} {
		c.route(pattern, h.serve)
	}
	c.route("GET /usage", usagePage)
	c.route("GET /audit", auditPage)
}

// repoHandler serves a page or a form that is about one repository.
type repoHandler func(v *visit, repo place) error

func (h repoHandler) serve(v *visit) error {
	repo := v.repo()
	if repo == "" {
		section := v.section()
		return v.page("norepo", strings.ToUpper(section[1:2])+section[2:], section)
	}
	return h(v, place(repo))
}

// place is a repository, and makes the addresses of its pages.
type place string

// To is a page of the repository, with more parameters as names and values.
func (p place) To(path string, pairs ...string) string {
	return link(path, append(pairs, "repo", string(p))...)
}

// Build and Ticket are the page of one, or with a suffix a page below it.
func (p place) Build(slug string, below ...string) string { return p.item("/builds/", slug, below) }
func (p place) Ticket(id string, below ...string) string  { return p.item("/tickets/", id, below) }

// Failure is the page of a cause.
func (p place) Failure(cause string) string {
	if strings.Trim(cause, "./") == "" { // a browser would take it for a step in the path
		return p.To("/failures/", "cause", cause)
	}
	return p.item("/failures/", cause, nil)
}

func (p place) item(list, id string, below []string) string {
	return p.To(strings.Join(append([]string{list + url.PathEscape(id)}, below...), "/"))
}

// wholeNumber reads a parameter or a field that is a count or a position.
func wholeNumber(name, s string) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 64)
	if err != nil || n < 0 {
		return 0, fault.Invalid("%s: %.40q is not a whole number", name, s)
	}
	return n, nil
}

// tabsOf links to the page with each value of a parameter, from its first row.
func tabsOf(v *visit, parameter, current string, values ...string) (tabs []navLink) {
	for _, value := range values {
		tabs = append(tabs, navLink{value, v.Here(parameter, value, "cursor", ""), strings.EqualFold(value, current)})
	}
	return tabs
}

// submit makes a form's write to the repository and goes to next, the page that again renders.
func (p place) submit(v *visit, op string, in args, next string, again repoHandler) error {
	in["repo"] = p
	return v.submit(op, in, next, func(v *visit) error {
		// The page's links to itself must not lead to the form's address.
		page, err := url.Parse(next)
		if err != nil {
			return err
		}
		v.r = v.r.Clone(v.r.Context())
		v.r.URL = page
		return again(v, p)
	})
}
