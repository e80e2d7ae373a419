package console

import (
	"cmp"
	"crypto/rand"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/fault"
	"orchestrator/internal/login"
	"orchestrator/internal/registry"
)

// visit is one request by someone who is logged in. Its exported members are for templates.
type visit struct {
	login.Visitor
	// Failure is why the form that was just posted did nothing. The layout shows it.
	Failure *fault.Error

	c     *console
	w     http.ResponseWriter
	r     *http.Request
	scope scope
}

// scope is how a page depends on the choice of repository.
type scope int

const (
	noRepo scope = iota
	oneRepo
	anyRepo
)

// args is an operation's input. An empty string is left out, unless it is a verbatim.
type args map[string]any

// verbatim is an argument that is sent even when it is empty.
type verbatim string

func call[Out any](v *visit, op string, in args) (Out, error) {
	return invoke[Out](v, registry.Request{Op: op}, in)
}

func peek[Out any](v *visit, op string, in args) (Out, error) {
	return invoke[Out](v, registry.Request{Op: op, Plumbing: true}, in)
}

// write is call with the posted form's key, so that a double tap does one thing.
func write[Out any](v *visit, op string, in args) (Out, error) {
	return invoke[Out](v, registry.Request{Op: op, IdempotencyKey: v.r.PostFormValue("key")}, in)
}

func invoke[Out any](v *visit, req registry.Request, in args) (out Out, err error) {
	given := args{}
	for name, value := range in {
		if value != "" {
			given[name] = value
		}
	}
	if req.Input, err = json.Marshal(given, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return out, err
	}
	req.Caller, req.Face = v.Principal, face
	result, failure := v.c.Registry.Call(v.r.Context(), req)
	if failure != nil {
		return out, failure
	}
	err = json.Unmarshal(result, &out)
	return out, err
}

// submit makes a form's write and sends the browser to next. If it fails, again renders the form's page.
func (v *visit) submit(op string, in args, next string, again func(*visit) error) error {
	if _, err := write[jsontext.Value](v, op, in); err != nil {
		return v.retry(err, again)
	}
	return v.redirect(next)
}

// retry renders a form's page with the failure above it; Typed then gives back what was typed.
func (v *visit) retry(err error, again func(*visit) error) error {
	v.Failure = fault.From(err)
	if again(v) != nil {
		return err
	}
	return nil
}

func (v *visit) redirect(to string) error {
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

// field is a posted value, with the LF that a browser sends as CRLF.
func (v *visit) field(name string) string {
	return strings.ReplaceAll(v.r.PostFormValue(name), "\r\n", "\n")
}

// repo is the repository of a page that shows one: the chosen, else the first. It is empty if there is none.
func (v *visit) repo() string {
	v.scope = oneRepo
	if repos := v.repos(); len(repos) > 0 {
		return cmp.Or(v.chosen(), repos[0])
	}
	return v.chosen()
}

// repoFilter is the repository of a page that can show all of them, which it does if this is empty.
func (v *visit) repoFilter() string {
	v.scope = anyRepo
	return v.chosen()
}

func (v *visit) chosen() string { return strings.TrimSpace(v.r.FormValue("repo")) }

func (v *visit) repos() []string {
	if len(v.Principal.Repos) > 0 {
		return v.Principal.Repos
	}
	return v.c.Repos
}

// Can reports whether the visitor's level may call the operation.
func (v *visit) Can(op string) bool {
	o, err := v.c.Registry.Lookup(op)
	return err == nil && o.Allows(v.Principal.Level)
}

// Form is the hidden fields that every form which posts needs.
func (v *visit) Form() template.HTML {
	return template.HTML(`<input type="hidden" name="csrf" value="` + template.HTMLEscapeString(v.CSRF) + //nolint:gosec // escaped here
		`"><input type="hidden" name="key" value="` + rand.Text() + `">`)
}

// Posted reports whether a form that failed had the field.
func (v *visit) Posted(name string) bool { return v.Failure != nil && v.r.PostForm.Has(name) }

// Typed is what a form that failed had in the field, else the given value.
func (v *visit) Typed(name, otherwise string) string {
	if v.Posted(name) {
		return v.field(name)
	}
	return otherwise
}

// Query is a parameter of the page's address.
func (v *visit) Query(name string) string { return v.r.URL.Query().Get(name) }

// Here is the page's address with some parameters replaced, or removed by an empty value.
func (v *visit) Here(pairs ...string) string {
	return withQuery(v.r.URL.EscapedPath(), v.r.URL.Query(), pairs)
}

// link is a path with parameters, given as names and values. Empty ones are left out.
func link(path string, pairs ...string) string { return withQuery(path, url.Values{}, pairs) }

func withQuery(path string, query url.Values, pairs []string) string {
	for pair := range slices.Chunk(pairs, 2) {
		if query.Del(pair[0]); pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}
