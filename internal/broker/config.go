package broker

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"text/template"
)

// DefaultSeats is how many tokens can use existing servers, unless their config says otherwise.
const DefaultSeats = 256

const maxSeats = 4096

// ConfigOptions fill in ServerConfig.
type ConfigOptions struct {
	Listen   string // 127.0.0.1:4222
	StoreDir string // /var/lib/nats
	Password string // a new random one, except in a cluster
	Seats    int    // DefaultSeats

	// Routes, if set, are the addresses at which all the servers of a cluster reach each other.
	Routes []string
	// Name is this server's in the cluster, and RouteListen where it takes routes.
	Name, RouteListen string

	// These name files on the server's host.
	TLSCert, TLSKey, TLSCA string
	// VerifyClients requires a certificate from TLSCA of daemons and clients.
	VerifyClients bool
	// BehindProxy allows addresses beyond loopback without TLS.
	BehindProxy bool
}

//go:embed server.conf.tmpl
var configTemplate string

// ServerConfig returns a nats-server config that passes CheckDurable, and has seats for clients that keep them out of the log.
func ServerConfig(o ConfigOptions) (string, error) {
	o.Listen, o.StoreDir, o.Seats = cmp.Or(o.Listen, "127.0.0.1:4222"), cmp.Or(o.StoreDir, "/var/lib/nats"), cmp.Or(o.Seats, DefaultSeats)
	if host, _, err := net.SplitHostPort(o.Listen); err == nil && len(o.Routes) > 0 {
		o.RouteListen = cmp.Or(o.RouteListen, net.JoinHostPort(host, "6222"))
	}
	if err := o.check(); err != nil {
		return "", err
	}
	o.Password = cmp.Or(o.Password, rand.Text())
	_, public, err := issuer(o.Password)
	if err != nil {
		return "", err
	}
	seats := make([]int, o.Seats)
	for i := range seats {
		seats[i] = i + 1
	}
	t, err := template.New("").Funcs(template.FuncMap{"q": strconv.Quote}).Parse(configTemplate)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = t.Execute(&out, map[string]any{"O": o, "Issuer": public, "Seats": seats, "RoutePassword": "r" + hex.EncodeToString(derive(o.Password, "routes")[:16]),
		"MaxPayload": MaxPayload, "AuthWait": AuthWait.Seconds(), "ReplyWindow": ReplyWindow})
	return out.String(), err
}

func (o ConfigOptions) check() error {
	clustered, secure := len(o.Routes) > 0, o.TLSCert != ""
	switch {
	case o.Seats < 1 || o.Seats > maxSeats:
		return fmt.Errorf("--seats must be from 1 to %d", maxSeats)
	case clustered && o.Password == "":
		return fmt.Errorf("every server of a cluster needs the same secrets; first run: export %s=$(openssl rand -hex 16)", PasswordVariable)
	case o.Password != "" && !regexp.MustCompile(`^[\w+/=.-]{16,}$`).MatchString(o.Password):
		return fmt.Errorf("%s must be 16 or more letters, digits or _+/=.-, as from `openssl rand -hex 16`", PasswordVariable)
	case clustered && !regexp.MustCompile(`^[\w-]+$`).MatchString(o.Name):
		return errors.New("--routes needs a --name for this server, of letters, digits, '_' and '-'")
	case !clustered && o.Name+o.RouteListen != "":
		return errors.New("--name and --route-listen are for a cluster; list its servers with --routes")
	case secure != (o.TLSKey != ""):
		return errors.New("--tls-cert and --tls-key go together")
	case !secure && (o.TLSCA != "" || o.VerifyClients):
		return errors.New("--tls-ca and --verify-clients need --tls-cert and --tls-key")
	case secure && o.TLSCA == "" && (clustered || o.VerifyClients):
		return errors.New("--tls-ca is needed, to say whose certificates this server accepts")
	}
	errs := []error{o.checkAddress("--listen", o.Listen)}
	if clustered {
		errs = append(errs, o.checkAddress("--route-listen", o.RouteListen))
	}
	for _, route := range o.Routes {
		errs = append(errs, o.checkAddress("--routes", route))
	}
	return cmp.Or(errs...)
}

func (o ConfigOptions) checkAddress(flag, address string) error {
	host, port, err := net.SplitHostPort(address)
	if _, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil || !regexp.MustCompile(`^[\w.:-]*$`).MatchString(host) {
		return fmt.Errorf("%s takes HOST:PORT, and %q is not that", flag, address)
	}
	if ip, _ := netip.ParseAddr(host); o.TLSCert == "" && !o.BehindProxy && host != "localhost" && !ip.IsLoopback() {
		return fmt.Errorf("%s %s is beyond loopback, so tokens and the log would travel in the clear; pass --tls-cert and --tls-key, or --behind-proxy if the network encrypts them", flag, address)
	}
	return nil
}
