package broker

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// The variables that hold secrets. These have no flags, since anyone on a host can read a process's arguments.
const (
	PasswordVariable = "ORCHESTRATOR_NATS_PASSWORD"
	TokenVariable    = "ORCHESTRATOR_NATS_TOKEN"
)

// defaultUser is the daemons' user in the printed config.
const defaultUser = "orchestrator"

// Remote says how to reach an existing server or cluster.
type Remote struct {
	// URL is one address, or several with commas between them.
	URL                   string
	User, Password, Token string
	// These name files.
	Creds, NKey, CA, Cert, Key string
	// Wait is how long servers that are starting get to listen and elect a leader.
	Wait time.Duration
}

// WithEnv fills in from ORCHESTRATOR_NATS_URL and its like whatever is not set.
func (r Remote) WithEnv(getenv func(string) string) Remote {
	for name, field := range map[string]*string{"URL": &r.URL, "USER": &r.User, "PASSWORD": &r.Password, "TOKEN": &r.Token,
		"CREDS": &r.Creds, "NKEY": &r.NKey, "CA": &r.CA, "CERT": &r.Cert, "KEY": &r.Key} {
		// A secret that came from a file often keeps the file's last line end.
		*field = cmp.Or(*field, strings.Trim(getenv("ORCHESTRATOR_NATS_"+name), "\r\n"))
	}
	return r
}

// addresses returns the URLs without credentials, and the first credentials among them.
func (r Remote) addresses() (_ string, user *url.Userinfo, _ error) {
	var shown []string
	for raw := range strings.SplitSeq(r.URL, ",") {
		if raw = strings.TrimSpace(raw); !strings.Contains(raw, "://") {
			raw = "nats://" + raw
		}
		// An @ past the host means that part of a password would be taken for the host.
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", nil, errors.New("--nats-url must look like nats://HOST:PORT; put a password in " + PasswordVariable + ", or in the URL with any punctuation percent-encoded")
		}
		shown, user = append(shown, u.Scheme+"://"+u.Host), cmp.Or(user, u.User)
	}
	return strings.Join(shown, ","), user, nil
}

// options reads the files once, so that a bad one is named before any server is blamed.
func (r Remote) options(inURL bool) (options []nats.Option, _ error) {
	var ways []string
	add := func(way string, option nats.Option) { ways, options = append(ways, way), append(options, option) }
	if inURL {
		ways = append(ways, "the URL")
	}
	switch {
	case r.Password != "":
		add(PasswordVariable, nats.UserInfo(cmp.Or(r.User, defaultUser), r.Password))
	case r.User != "":
		return nil, errors.New("--nats-user needs a password in " + PasswordVariable)
	}
	if r.Token != "" {
		add(TokenVariable, nats.Token(r.Token))
	}
	for flag, file := range map[string]string{"creds": r.Creds, "nkey": r.NKey, "ca": r.CA, "cert": r.Cert, "key": r.Key} {
		// The name is left out, since it may be the secret itself, pasted in by mistake.
		if _, err := os.ReadFile(file); file != "" && err != nil {
			return nil, fmt.Errorf("--nats-%s must name a file that can be read: %w", flag, errors.Unwrap(err))
		}
	}
	if r.Creds != "" {
		add("--nats-creds", nats.UserCredentials(r.Creds))
		if _, err := nats.NkeyOptionFromSeed(r.Creds); err != nil {
			return nil, fmt.Errorf("--nats-creds: %s is not a .creds file: %w", r.Creds, err)
		}
	}
	if r.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(r.NKey)
		if err != nil {
			return nil, fmt.Errorf("--nats-nkey: %s has no user's seed: %w", r.NKey, err)
		}
		add("--nats-nkey", option)
	}
	if len(ways) > 1 {
		return nil, fmt.Errorf("NATS credentials are given in %s; keep one", strings.Join(ways, " and "))
	}
	if (r.Cert == "") != (r.Key == "") {
		return nil, errors.New("--nats-cert and --nats-key go together")
	}
	if r.CA != "" {
		if options = append(options, nats.RootCAs(r.CA)); nats.RootCAs(r.CA)(new(nats.Options)) != nil {
			return nil, fmt.Errorf("--nats-ca: %s has no PEM certificate", r.CA)
		}
	}
	if r.Cert != "" {
		options = append(options, nats.ClientCert(r.Cert, r.Key))
		if err := nats.ClientCert(r.Cert, r.Key)(new(nats.Options)); err != nil {
			return nil, fmt.Errorf("--nats-cert and --nats-key: %w", err)
		}
	}
	return options, nil
}
