package daemon

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"orchestrator/internal/client"
	"orchestrator/internal/login"
)

// doors are where the daemon listens.
type doors struct {
	http net.Listener
	// twin has the same port on ::1, if http is on 127.0.0.1. Browsers try it first for the console's name
	// under .localhost, so whoever held it would be sent logins.
	twin net.Listener
	// socket is what http listens on, without TLS.
	socket *net.TCPListener
	// natsTLS is nil if the embedded server needs none.
	natsTLS *tls.Config
	// url and pin are for clients on this host, and site for browsers.
	url, pin string
	site     login.Site
}

// listen opens the HTTP port, unless tokens would cross a network in the clear on either face.
func listen(o Options) (d doors, err error) {
	var secure *tls.Config
	if s := o.Config.Server; s.TLSCert != "" || s.TLSKey != "" {
		if s.TLSCert == "" || s.TLSKey == "" {
			return d, errors.New("--tls-cert and --tls-key go together; give both")
		}
		pair, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
		if err != nil {
			return d, fmt.Errorf("cannot use the certificate %s with the key %s: %w", s.TLSCert, s.TLSKey, err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	if secure == nil && !o.Config.Server.BehindProxy && beyondLoopback(o.HTTP) {
		return d, unprotected("--http", o.HTTP)
	}
	if o.Remote.URL == "" && beyondLoopback(o.NATS) {
		if d.natsTLS = secure; secure == nil && !o.Config.Server.BehindProxy {
			return d, unprotected("--nats", o.NATS)
		}
	}
	if o.socket != nil {
		d.http, err = net.FileListener(o.socket)
	} else {
		d.http, err = net.Listen("tcp", o.HTTP)
	}
	if err != nil {
		return d, fmt.Errorf("cannot serve HTTP: %w; choose another address with --http", err)
	}
	d.socket = d.http.(*net.TCPListener)
	addr := dialable(d.http.Addr())
	d.url, d.site = "http://"+addr.String(), login.Site{URL: o.Config.Orchestrator.PublicURL, Listen: o.HTTP}
	if secure == nil {
		if d.http.Addr().(*net.TCPAddr).IP.Equal(net.IPv4(127, 0, 0, 1)) {
			// Any other error means that the host has no IPv6.
			if d.twin, err = net.Listen("tcp", net.JoinHostPort("::1", strconv.Itoa(addr.Port))); errors.Is(err, syscall.EADDRINUSE) {
				d.close()
				return d, fmt.Errorf("cannot serve HTTP: %w, and browsers would go there; choose another address with --http", err)
			}
		}
		return d, nil
	}
	leaf := secure.Certificates[0].Leaf
	d.http, d.url, d.pin, d.site.Certificate = tls.NewListener(d.http, secure), "https://"+addr.String(), client.Pin(leaf), leaf
	// A browser needs a name that the certificate has.
	exact := slices.IndexFunc(leaf.DNSNames, func(name string) bool { return !strings.Contains(name, "*") })
	if d.site.URL == "" && exact >= 0 && leaf.VerifyHostname(addr.IP.String()) != nil {
		d.site.URL = "https://" + net.JoinHostPort(leaf.DNSNames[exact], strconv.Itoa(addr.Port))
	}
	return d, nil
}

func (d doors) listeners() []net.Listener {
	if d.twin == nil {
		return []net.Listener{d.http}
	}
	return []net.Listener{d.http, d.twin}
}

func (d doors) close() {
	for _, l := range d.listeners() {
		l.Close()
	}
}

// beyondLoopback is false for an address that does not resolve, since listening on it fails and says why.
func beyondLoopback(address string) bool {
	addr, err := net.ResolveTCPAddr("tcp", address)
	return err == nil && !addr.IP.IsLoopback()
}

func unprotected(flag, address string) error {
	return fmt.Errorf("%s %q listens beyond loopback, where tokens would travel in the clear; give --tls-cert and --tls-key, "+
		"or --behind-proxy if a proxy or a private network encrypts the traffic (under [server]: tls_cert, tls_key, behind_proxy)", flag, address)
}

// dialable turns "every address" into one that a client on this host can use.
func dialable(addr net.Addr) *net.TCPAddr {
	tcp := *addr.(*net.TCPAddr)
	if tcp.IP.IsUnspecified() {
		tcp.IP = net.IPv4(127, 0, 0, 1)
	}
	return &tcp
}
