package client

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"net/http"
)

// Pin is a certificate's SHA-256, by which client.json names the daemon's.
func Pin(c *x509.Certificate) string {
	sum := sha256.Sum256(c.Raw)
	return hex.EncodeToString(sum[:])
}

// httpFor returns a client that accepts only the pinned certificate, whoever signed it and for whatever name.
// Without a pin, the system's roots decide.
func (c *Client) httpFor(pin string) *http.Client {
	if pin == "" {
		return c.http
	}
	if found, ok := c.pinned.Load(pin); ok {
		return found.(*http.Client)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(s tls.ConnectionState) error {
		if Pin(s.PeerCertificates[0]) != pin {
			return errors.New("its certificate is not the one in client.json")
		}
		return nil
	}}
	pinned := &http.Client{Transport: transport, CheckRedirect: c.http.CheckRedirect}
	c.pinned.Store(pin, pinned)
	return pinned
}
