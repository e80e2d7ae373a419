package githubtest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"
)

// call is a request that is being answered, under the server's lock.
type call struct {
	*http.Request
	s      *Server
	header http.Header
	body   gjson.Result
	login  string
	repo   *Repo
}

type reply struct {
	status int
	body   any
}

func ok(body any) reply      { return reply{http.StatusOK, body} }
func created(body any) reply { return reply{http.StatusCreated, body} }

func refuse(status int, message string) reply {
	anchor := ""
	if strings.Contains(message, "secondary rate limit") {
		anchor = "/using-the-rest-api/rate-limits-for-the-rest-api#about-secondary-rate-limits"
	}
	return reply{status, Object{"message": message, "status": strconv.Itoa(status), "documentation_url": "https://docs.github.com/rest" + anchor}}
}

func invalid(message string) reply {
	return reply{http.StatusUnprocessableEntity, Object{"message": "Validation Failed", "errors": []Object{{"code": "custom", "message": message}}}}
}

var notFound = refuse(http.StatusNotFound, "Not Found")

func (c *call) violation(status int, why string) reply {
	c.s.violations = append(c.s.violations, fmt.Sprintf("%s %s: %s", c.Method, c.URL, why))
	return refuse(status, why)
}

func (c *call) number(name string) int64 {
	n, _ := strconv.ParseInt(c.PathValue(name), 10, 64)
	return n
}

func (c *call) query(name string) string { return c.URL.Query().Get(name) }

const paged = " page per_page"

// handle adds a route. "R" in the pattern is a repository's path. fields names the
// query parameters of a GET, or the body's fields; "name=a|b" also lists the values.
func (s *Server) handle(pattern, fields string, answer func(*call) reply) {
	s.mux.HandleFunc(strings.Replace(pattern, " R", " /repos/{owner}/{repo}", 1), func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the client has gone
		}
		c := &call{Request: r, s: s, header: w.Header(), body: gjson.ParseBytes(body)}
		s.mu.Lock()
		result, applied := c.serve(fields, answer)
		status, out := c.encode(result)
		entry := Request{r.Method, r.URL.Path, r.URL.Query(), r.Header, string(body), status}
		s.requests = append(s.requests, entry)
		hook := s.afterWrite
		if r.Method == http.MethodGet {
			hook = s.afterRead
		}
		close(s.changed)
		s.changed = make(chan struct{})
		s.mu.Unlock()
		if hook != nil && applied && c.repo != nil {
			hook(entry)
		}
		w.WriteHeader(status)
		_, _ = w.Write(out)
	})
}

func (c *call) serve(fields string, answer func(*call) reply) (result reply, applied bool) {
	i := slices.IndexFunc(c.s.failures, func(f *Failure) bool {
		return f.Times != 0 && cmp.Or(f.Method, c.Method) == c.Method && strings.HasSuffix(c.URL.Path, f.Path)
	})
	if i < 0 || c.s.failures[i].Applied {
		result = c.admit(fields, answer)
		applied = result.status < http.StatusBadRequest
	}
	if i >= 0 {
		f := c.s.failures[i]
		f.Times--
		for name, value := range f.Header {
			c.header.Set(name, value)
		}
		result = refuse(f.Status, cmp.Or(f.Message, http.StatusText(f.Status)))
	}
	return result, applied
}

func (c *call) admit(fields string, answer func(*call) reply) reply {
	if refusal := c.authenticate(); refusal.status != 0 {
		return refusal
	}
	if why := c.undocumented(fields); why != "" {
		return c.violation(http.StatusUnprocessableEntity, why)
	}
	if owner := c.PathValue("owner"); owner != "" {
		if c.repo = c.s.repos[strings.ToLower(owner+"/"+c.PathValue("repo"))]; c.repo == nil {
			return notFound
		}
	}
	return answer(c)
}

func (c *call) undocumented(fields string) string {
	given := map[string]string{}
	for name := range c.URL.Query() {
		given[name] = c.query(name)
	}
	switch {
	case fields == "*":
		return ""
	case c.UserAgent() == "":
		return "no User-Agent"
	case c.body.Raw != "" && !gjson.Valid(c.body.Raw):
		return "the body is not JSON"
	case c.Method != http.MethodGet && len(given) > 0:
		return "a write takes no query"
	case c.body.IsObject():
		for name, value := range c.body.Map() {
			given[name] = value.String()
		}
	}
	for field := range strings.FieldsSeq(fields) {
		name, values, closed := strings.Cut(field, "=")
		if v := given[name]; closed && v != "" && !slices.Contains(strings.Split(values, "|"), v) {
			return fmt.Sprintf("%s cannot be %q", name, v)
		}
		delete(given, name)
	}
	if len(given) > 0 {
		return fmt.Sprint("unknown fields ", slices.Sorted(maps.Keys(given)))
	}
	return ""
}

// encode also answers conditional requests, and keeps the rate limit.
func (c *call) encode(r reply) (status int, body []byte) {
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body, json.Deterministic(true)); err != nil {
			r = c.violation(http.StatusInternalServerError, err.Error())
		}
		c.header.Set("Content-Type", "application/json; charset=utf-8")
	}
	if c.Method == http.MethodGet && r.status == http.StatusOK {
		tag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(body))
		if c.header.Set("ETag", tag); c.Header.Get("If-None-Match") == tag {
			r.status, body = http.StatusNotModified, nil
		}
	}
	if r.status != http.StatusNotModified {
		c.s.spent++
	}
	for name, value := range (Object{"Limit": hourlyLimit, "Used": c.s.spent, "Remaining": max(1, hourlyLimit-c.s.spent),
		"Reset": now().Truncate(time.Hour).Add(time.Hour).Unix(), "Resource": "core"}) {
		if name = "X-Ratelimit-" + name; c.header.Get(name) == "" {
			c.header.Set(name, fmt.Sprint(value))
		}
	}
	return r.status, body
}

// page renders the page that was asked for, and links to the others.
func page[V any](c *call, all []V, render func(V) Object) []Object {
	size, _ := strconv.Atoi(c.query("per_page"))
	n, _ := strconv.Atoi(c.query("page"))
	size, n = min(cmp.Or(max(size, 0), 30), c.s.pageCap), max(n, 1)
	var links []string
	link := func(rel string, to int) {
		q := c.URL.Query()
		q.Set("page", strconv.Itoa(to))
		links = append(links, fmt.Sprintf("<%s%s?%s>; rel=%q", c.s.URL, c.URL.EscapedPath(), q.Encode(), rel))
	}
	if last := (len(all) + size - 1) / size; n < last {
		link("next", n+1)
		link("last", last)
	}
	if n > 1 {
		link("prev", n-1)
		link("first", 1)
	}
	if links != nil {
		c.header.Set("Link", strings.Join(links, ", "))
	}
	return each(all[min((n-1)*size, len(all)):min(n*size, len(all))], render)
}

func each[V, W any](all []V, f func(V) W) (out []W) {
	for _, v := range all {
		out = append(out, f(v))
	}
	return out
}

func where[V any](all []V, keep func(V) bool) []V {
	return slices.DeleteFunc(slices.Clone(all), func(v V) bool { return !keep(v) })
}

func find[V any](all []*V, is func(*V) bool) *V {
	if i := slices.IndexFunc(all, is); i >= 0 {
		return all[i]
	}
	return nil
}

// orNull renders a zero value as null.
func orNull[V comparable](v V) any {
	if v == *new(V) {
		return nil
	}
	return v
}

// is reports whether a filter is absent or names one of the values.
func (c *call) is(filter string, values ...string) bool {
	return c.query(filter) == "" || slices.Contains(values, c.query(filter))
}
