// Package console is the face for a browser. It calls the registry as whoever is logged in, and decides nothing itself.
//
// What a page is made with:
//
//	c.route("GET /x/{id}", handler)      handler(v *visit) error; an error becomes an error page
//	call[Out](v, op, args{…})            an operation as the visitor; peek is the same for furniture, and is not audited
//	v.repo(), v.repoFilter()             the chosen repository, for a page of one or of all; either brings up the chooser
//	v.page(file, title, data)            templates/FILE.html, which defines "content" and may define "head", in the layout
//	v.fragment(file, name, data)         one template of that file or of a *.partial.html, as bytes; v.send writes them
//	v.submit(op, args{…}, next, again)   a form's write, then 303 to next; on a failure, again renders the form's page
//	v.stream()                           server-sent events
//
// A template's dot is a view: see visit.go for its methods, funcs.go for the functions,
// templates/parts.partial.html for the partials, and the top of static/console.css for the components.
package console

import (
	"net/http"

	"orchestrator/internal/fault"
	"orchestrator/internal/feed"
	"orchestrator/internal/login"
	"orchestrator/internal/registry"
)

// face is how the audit names a call from the console.
const face = "console"

// Config is what the console is served from.
type Config struct {
	Registry *registry.Registry
	Feed     *feed.Hub
	Guard    *login.Guard
	// Repos are the repositories to choose from, normalised.
	Repos []string
}

type console struct {
	Config
	handle func(pattern string, h http.Handler)
}

// Mount registers the console's routes, as patterns of http.ServeMux.
func Mount(cfg Config, handle func(pattern string, h http.Handler)) {
	c := &console{cfg, handle}
	handle("GET /static/{name}", cfg.Guard.Public(http.HandlerFunc(serveStatic)))
	handle("GET /login", cfg.Guard.Login(c.fail))
	handle("POST /logout", cfg.Guard.Logout(c.fail))
	c.route("GET /", func(v *visit) error { return fault.Missing("there is no page at %.200s", v.r.URL.Path) })
	c.inboxRoutes()
	c.sessionRoutes()
	c.pageRoutes()
}

func (c *console) route(pattern string, h func(*visit) error) {
	c.handle(pattern, c.Guard.Page(func(w http.ResponseWriter, r *http.Request, who login.Visitor) error {
		return h(&visit{Visitor: who, c: c, w: w, r: r})
	}, c.fail))
}
