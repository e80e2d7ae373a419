package login

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/oklog/ulid/v2"

	"orchestrator/internal/access"
	"orchestrator/internal/fault"
	"orchestrator/internal/httpface"
)

// maxForm has room for the longest message, percent-encoded.
const maxForm = 2 << 20

const approvalPage = "/approvals/"

var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
	// With no-referrer, browsers would send our own forms with "Origin: null".
	"Referrer-Policy":              "same-origin",
	"X-Frame-Options":              "DENY",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Permissions-Policy":           "camera=(), microphone=(), geolocation=()",
}

// Visitor is who is logged in. Forms carry CSRF in a hidden field named "csrf".
type Visitor struct {
	Principal access.Principal
	CSRF      string
}

// Handler serves a page. An error must be returned before anything is written.
type Handler func(w http.ResponseWriter, r *http.Request, v Visitor) error

// Fail shows an error. The visitor is zero if nobody is logged in.
type Fail = func(http.ResponseWriter, *http.Request, Visitor, error)

// Guard stands before every route of the console.
type Guard struct {
	logins  *Service
	site    Site
	face    *httpface.Face
	origins *http.CrossOriginProtection
}

// Guard returns the guard of the pages that are mounted on a face.
func (s *Service) Guard(face *httpface.Face) *Guard {
	g := &Guard{logins: s, site: s.site, face: face, origins: http.NewCrossOriginProtection()}
	if u := s.site.public(); u.Host != "" { // a proxy may rewrite Host
		_ = g.origins.AddTrustedOrigin(u.Scheme + "://" + u.Host) // it wants only a scheme and a host
	}
	return g
}

// Public serves h to anybody who names this daemon as the Host, with the security headers.
func (g *Guard) Public(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		if !g.site.serves(r) {
			// Not a page, since its stylesheet would be refused too.
			http.Error(w, "The console is not served under this name. If it should be, set public_url under [orchestrator].", http.StatusForbidden)
			return
		}
		h.ServeHTTP(w, r)
	})
}

// Page serves h to those who are logged in, and hands every error to fail. A POST
// has its origin and csrf field checked and its form parsed. The request's context
// ends with the login, and when the daemon drains.
func (g *Guard) Page(h Handler, fail Fail) http.Handler {
	return g.Public(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l := g.logins.current(r)
		if l == nil {
			fail(w, r, Visitor{}, g.loggedOut(w, r))
			return
		}
		ctx, cancel := g.logins.bind(r.Context(), l)
		defer cancel()
		v := l.visitor()
		g.face.Serve(w, r.WithContext(ctx), func(w http.ResponseWriter, r *http.Request) error {
			if err := g.checkForm(w, r, v); err != nil {
				return err
			}
			return h(w, r, v)
		}, func(w http.ResponseWriter, r *http.Request, err error) {
			if _, ok := g.logins.find(l.secret); !ok {
				v, err = Visitor{}, g.loggedOut(w, r)
			}
			fail(w, r, v, err)
		})
	}))
}

// loggedOut says how to log in, and remembers the approval that a notification led to.
func (g *Guard) loggedOut(w http.ResponseWriter, r *http.Request) error {
	rest, found := strings.CutPrefix(r.URL.Path, approvalPage)
	id, err := ulid.ParseStrict(rest)
	if !found || err != nil {
		return fault.Unauthenticated("you are not logged in; run `orchestrator console` and open the link that it prints")
	}
	g.site.setCookie(w, r, wantedCookie, id.String(), wantedLife)
	return fault.Unauthenticated("you are not logged in; run `orchestrator console %[1]s` and open the link that it prints, or answer with `orchestrator approve %[1]s`", id)
}

func (g *Guard) checkForm(w http.ResponseWriter, r *http.Request, v Visitor) error {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return nil
	}
	if g.origins.Check(r) != nil {
		return fault.Forbidden("this form was sent from another site, so nothing was done")
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	err := r.ParseForm()
	if err == nil {
		err = r.ParseMultipartForm(maxForm)
	}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return fault.Invalid("the form is over the limit of %s", fault.Bytes(maxForm)).WithCode(fault.CodeTooLarge)
	case err != nil && !errors.Is(err, http.ErrNotMultipart):
		return fault.Invalid("the form could not be read; send it again")
	case subtle.ConstantTimeCompare([]byte(r.PostFormValue("csrf")), []byte(v.CSRF)) != 1:
		return fault.Forbidden("this form is not from your present login, so nothing was done; reload the page and try again")
	}
	return r.Context().Err() // a slow form may have outlasted its login
}

// Login serves GET /login, where links lead.
func (g *Guard) Login(fail Fail) http.Handler {
	return g.Public(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.face.Serve(w, r, g.logIn, func(w http.ResponseWriter, r *http.Request, err error) { fail(w, r, Visitor{}, err) })
	}))
}

func (g *Guard) logIn(w http.ResponseWriter, r *http.Request) error {
	key := secret(r.URL.Query().Get("code"))
	switch {
	case r.Method == http.MethodHead: // a link checker must not use it up
		return nil
	case key == "":
		redirect(w, "/")
		return nil
	}
	wanted := g.wanted(r)
	if link, ok := g.logins.unused(key); ok {
		if host := g.site.ownHost(r, link.grant); host != "" {
			g.site.clearCookie(w, r, wantedCookie)
			redirect(w, "http://"+host+"/login?"+url.Values{"code": {string(key)}, "approval": {wanted}}.Encode())
			return nil
		}
	}
	l, page, err := g.logins.redeem(r.Context(), key)
	if err != nil {
		return err
	}
	if old := g.logins.current(r); old != nil {
		if err := g.logOut(w, r, old); err != nil {
			return err
		}
	}
	g.site.setCookie(w, r, l.cookie(), string(l.secret), loginLife)
	if wanted != "" {
		g.site.clearCookie(w, r, wantedCookie)
		page = cmp.Or(page, approvalPage+wanted)
	}
	redirect(w, cmp.Or(page, "/"))
	return nil
}

// wanted is the approval that the browser asked for while it was logged out, here or under the name that it came from.
func (g *Guard) wanted(r *http.Request) string {
	asked := r.URL.Query().Get("approval")
	if c, err := r.Cookie(g.site.cookieName(r, wantedCookie)); err == nil {
		asked = cmp.Or(asked, c.Value)
	}
	if id, err := ulid.ParseStrict(asked); err == nil {
		return id.String()
	}
	return ""
}

// Logout serves POST /logout.
func (g *Guard) Logout(fail Fail) http.Handler {
	return g.Page(func(w http.ResponseWriter, r *http.Request, _ Visitor) error {
		if l := g.logins.current(r); l != nil {
			if err := g.logOut(w, r, l); err != nil {
				return err
			}
		}
		redirect(w, "/")
		return nil
	}, fail)
}

func (g *Guard) logOut(w http.ResponseWriter, r *http.Request, l *login) error {
	if err := g.logins.end(r.Context(), l); err != nil {
		return err
	}
	g.site.clearCookie(w, r, l.cookie())
	return nil
}

// redirect sends the page as it was checked, which http.Redirect would rewrite.
func redirect(w http.ResponseWriter, page string) {
	w.Header().Set("Location", page)
	w.WriteHeader(http.StatusSeeOther)
}
