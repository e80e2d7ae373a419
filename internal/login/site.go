package login

import (
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"orchestrator/internal/tokens"
)

// Site is how browsers reach the daemon.
type Site struct {
	// URL is the root of links, if that is not simply the address that the caller used.
	URL string
	// Listen is the HTTP address as it was given.
	Listen string
	// Certificate is nil without TLS.
	Certificate *x509.Certificate
}

func hostOf(address string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: address}).Hostname()), ".")
}

// public is URL parsed, and empty without one.
func (s Site) public() url.URL {
	if u, err := url.Parse(s.URL); err == nil {
		return *u
	}
	return url.URL{}
}

// serves reports whether the request names this daemon. A page that rebinds its own name to our address does not.
func (s Site) serves(r *http.Request) bool {
	host := hostOf(r.Host)
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	switch ip := net.ParseIP(host); {
	case host == "":
		return false
	case host == "localhost", strings.HasSuffix(host, ".localhost"), ip.IsLoopback(), local != nil && local.IP.Equal(ip), host == hostOf(s.Listen), host == hostOf(s.public().Host):
		return true
	}
	return s.Certificate != nil && s.Certificate.VerifyHostname(host) == nil
}

// ownHost is where a browser must go before it is given a cookie, or empty if it may stay. Browsers send a
// host's cookies to all of its ports, and every local server shares the loopback names. The new name cannot
// be guessed, or such a server could send the browser to its own port under it.
func (s Site) ownHost(r *http.Request, link grant) string {
	shared := slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, hostOf(r.Host))
	// Other clients may not resolve the name, and do not roam.
	if !shared || s.URL != "" || s.secure(r) || r.Header.Get("Sec-Fetch-Mode") != "navigate" {
		return ""
	}
	name := "orchestrator-" + tokens.Hash("host " + string(link.Level) + link.Credential)[:20] + ".localhost"
	if _, port, err := net.SplitHostPort(r.Host); err == nil {
		return net.JoinHostPort(name, port)
	}
	return name
}

// secure reports whether the browser is on https. A false X-Forwarded-Proto harms only its sender.
func (s Site) secure(r *http.Request) bool {
	return r.TLS != nil || s.public().Scheme == "https" || r.Header.Get("X-Forwarded-Proto") == "https"
}
