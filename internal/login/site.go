package login

import (
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"strings"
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
	case host == "localhost", ip.IsLoopback(), local != nil && local.IP.Equal(ip), host == hostOf(s.Listen), host == hostOf(s.public().Host):
		return true
	}
	return s.Certificate != nil && s.Certificate.VerifyHostname(host) == nil
}

// secure reports whether the browser is on https. A false X-Forwarded-Proto harms only its sender.
func (s Site) secure(r *http.Request) bool {
	return r.TLS != nil || s.public().Scheme == "https" || r.Header.Get("X-Forwarded-Proto") == "https"
}
