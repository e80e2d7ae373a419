package console

import (
	"bytes"
	"embed"
	"html/template"
	"io/fs"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"sync"

	"orchestrator/internal/fault"
	"orchestrator/internal/login"
)

//go:embed templates static
var files embed.FS

// templates has, for each file, that file parsed together with the layout and the partials.
var templates = sync.OnceValue(func() map[string]func() (*template.Template, error) {
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is well-formed
	sets := map[string]func() (*template.Template, error){}
	for _, name := range names {
		sets[strings.TrimSuffix(path.Base(name), ".html")] = sync.OnceValues(func() (*template.Template, error) {
			return template.New("").Funcs(funcs()).ParseFS(files, "templates/layout.html", "templates/*.partial.html", name)
		})
	}
	return sets
})

// view is a template's dot.
type view struct {
	*visit
	Title string
	Data  any
}

// With is the view with other data, for a partial that needs the visitor.
func (v view) With(data any) view { return view{v.visit, v.Title, data} }

func (v *visit) page(file, title string, data any) error {
	body, err := execute(file, "layout", view{v, title, data})
	if err != nil {
		return err
	}
	return v.send(body)
}

func (v *visit) fragment(file, name string, data any) ([]byte, error) {
	return execute(file, name, view{visit: v, Data: data})
}

// execute buffers, so that a failure never leaves half a page.
func execute(file, name string, dot view) ([]byte, error) {
	t, err := templates()[file]()
	if err != nil {
		return nil, err
	}
	var b bytes.Buffer
	err = t.ExecuteTemplate(&b, name, dot)
	return b.Bytes(), err
}

func (v *visit) send(html []byte) error {
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.Header().Set("Cache-Control", "no-store")
	if v.Failure != nil {
		v.w.WriteHeader(v.Failure.Status())
	}
	_, _ = v.w.Write(html) // a browser that has left needs no error page
	return nil
}

var errorTitles = map[fault.Kind]string{
	fault.Validation: "That request is not valid", fault.Auth: "Not allowed", fault.NotFound: "Not found",
	fault.Conflict: "That has changed meanwhile", fault.Refusal: "That cannot be done now", fault.Internal: "Something went wrong",
}

func (c *console) fail(w http.ResponseWriter, r *http.Request, who login.Visitor, err error) {
	v := &visit{Visitor: who, Failure: fault.From(err), c: c, w: w, r: r}
	if v.Failure.Kind == fault.Internal && r.Context().Err() == nil && error(v.Failure) != err { //nolint:errorlint // the registry has logged its own
		slog.Error("a console page failed", "route", r.Pattern, "error", err)
	}
	file, title, why := "error", errorTitles[v.Failure.Kind], v.Failure.Message
	if v.Failure.Code == fault.CodeUnauthenticated {
		file, title = "login", "Log in"
		why, _, _ = strings.Cut(why, "; run `orchestrator console`") // the page says that at length
	}
	if err := v.page(file, title, why); err != nil {
		slog.Error("the console's error page failed", "error", err)
		http.Error(w, v.Failure.Message, v.Failure.Status())
	}
}
