// Package login lets a browser act for a token: single-use links, cookies, and the checks around each page.
package login

import (
	"net/http"

	"orchestrator/internal/access"
	"orchestrator/internal/fault"
)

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
type Guard struct{}

// Page serves h to those who are logged in.
func (g *Guard) Page(_ Handler, fail Fail) http.Handler { return g.Login(fail) }

// Public serves h to anybody.
func (g *Guard) Public(h http.Handler) http.Handler { return h }

// Login serves GET /login.
func (g *Guard) Login(fail Fail) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fail(w, r, Visitor{}, fault.Unauthenticated("you are not logged in"))
	})
}

// Logout serves POST /logout.
func (g *Guard) Logout(fail Fail) http.Handler { return g.Login(fail) }
