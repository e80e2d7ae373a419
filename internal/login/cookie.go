package login

import (
	"net/http"
	"strings"
	"time"
)

const (
	// Browsers share cookies between ports, so each login has a name of its own, and daemons pass over each other's.
	loginCookie = "orchestrator-login-"
	// wantedCookie has the approval that a browser asked for while it was logged out.
	wantedCookie = "orchestrator-wanted"
	wantedLife   = 30 * time.Minute
)

func (l *login) cookie() string { return loginCookie + l.Hash[:8] }

func (s Site) cookieName(r *http.Request, name string) string {
	if s.secure(r) {
		return "__Host-" + name
	}
	return name
}

func (s Site) setCookie(w http.ResponseWriter, r *http.Request, name, value string, life time.Duration) {
	// Lax, since a link in a chat message must arrive logged in.
	http.SetCookie(w, &http.Cookie{Name: s.cookieName(r, name), Value: value, Path: "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, Secure: s.secure(r), SameSite: http.SameSiteLaxMode})
}

func (s Site) clearCookie(w http.ResponseWriter, r *http.Request, name string) {
	s.setCookie(w, r, name, "", -time.Second)
}

// current returns the request's login, or nil.
func (s *Service) current(r *http.Request) *login {
	prefix := s.site.cookieName(r, loginCookie)
	for _, c := range r.Cookies() {
		if strings.HasPrefix(c.Name, prefix) {
			if l, ok := s.find(secret(c.Value)); ok {
				return l
			}
		}
	}
	return nil
}
