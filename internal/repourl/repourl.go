// Package repourl gives a repository one identity, however its URL is spelled.
package repourl

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxLen is the most bytes in a normalised URL.
	MaxLen = 1024
	// maxRawLen leaves room for credentials, which are dropped.
	maxRawLen = 8 * MaxLen
)

// No error quotes its input: in a malformed URL any part may be a password.
var (
	errEmpty    = invalid("is empty")
	errTooLong  = fmt.Errorf("repository URL is longer than %d bytes", MaxLen)
	errControl  = invalid("contains a control character or invalid UTF-8")
	errSyntax   = invalid("is malformed")
	errScheme   = invalid("must use https, http, ssh, git or file")
	errHost     = invalid("has no valid host name")
	errPort     = invalid("has a port outside 1-65535")
	errNoPath   = invalid("names no repository")
	errPath     = invalid("has a backslash or '@' in its path")
	errFileHost = errors.New("a file URL takes an absolute path and no host, as in file:///srv/widgets")
)

func invalid(why string) error {
	return errors.New("repository URL " + why +
		"; write it like https://github.com/acme/widgets, git@github.com:acme/widgets.git or /srv/widgets")
}

var defaultPorts = map[string]int{"https": 443, "http": 80, "git": 9418, "ssh": 22, "git+ssh": 22, "ssh+git": 22}

// hostAliases are other doors to the same repositories.
var hostAliases = map[string]string{
	"www.github.com":       "github.com",
	"ssh.github.com":       "github.com",
	"altssh.gitlab.com":    "gitlab.com",
	"altssh.bitbucket.org": "bitbucket.org",
}

// Normalize returns the identity of the repository at raw: a lower-case
// https://host/path for a remote one, and file:///path, with its case kept, for
// a local one. The transport, a default port, credentials, query, fragment and
// a ".git" suffix make no difference. The result normalises to itself.
func Normalize(raw string) (string, error) {
	if isNormal(raw) {
		return raw, nil
	}
	if len(raw) > maxRawLen {
		return "", errTooLong
	}
	u, err := parse(strings.TrimSpace(raw))
	if err != nil {
		return "", err
	}
	if len(u.Path) > MaxLen {
		return "", errTooLong
	}
	if !printable(u.Path) {
		return "", errControl
	}
	id := url.URL{Scheme: "file", Path: u.Path}
	if u.Scheme == "file" {
		if (u.Host != "" && !strings.EqualFold(u.Host, "localhost")) || !path.IsAbs(u.Path) {
			return "", errFileHost
		}
	} else {
		id.Scheme, id.Path = "https", strings.ToLower(u.Path)
		if id.Host, err = remoteHost(u); err != nil {
			return "", err
		}
		// An '@' here is the end of a password that had a slash in it.
		if strings.ContainsAny(id.Path, `@\`) {
			return "", errPath
		}
	}
	if id.Path = trimPath(id.Path); id.Path == "/" {
		return "", errNoPath
	}
	s := id.String()
	if len(s) > MaxLen {
		return "", errTooLong
	}
	return s, nil
}

// Key returns a short name for a normalised URL that is safe in a NATS subject or a file name.
func Key(normalised string) string {
	sum := sha256.Sum256([]byte(normalised))
	return hex.EncodeToString(sum[:8])
}

func parse(s string) (*url.URL, error) {
	switch {
	case s == "":
		return nil, errEmpty
	case !printable(s):
		return nil, errControl
	case s[0] == '/':
		return &url.URL{Scheme: "file", Path: s}, nil
	case !strings.Contains(s, "://"):
		var err error
		if s, err = addScheme(s); err != nil {
			return nil, err
		}
	}
	u, err := url.Parse(s)
	if err != nil {
		return nil, errSyntax
	}
	return u, nil
}

// addScheme rewrites [user@]host:path and host[:port]/path as URLs.
func addScheme(s string) (string, error) {
	head, _, _ := strings.Cut(s, "/")
	at := strings.LastIndexByte(head, '@')
	s, head = s[at+1:], head[at+1:]
	skip := strings.IndexByte(head, ']') + 1 // an IPv6 address has colons of its own
	colon := strings.IndexByte(head[skip:], ':')
	if colon < 0 {
		// Without a dot, "acme/widgets" or "src/app" is not a host and a path.
		if !strings.Contains(head, ".") && skip == 0 && !strings.EqualFold(head, "localhost") {
			return "", errHost
		}
		return "https://" + s, nil
	}
	colon += skip
	host := s[:colon]
	_, scheme := defaultPorts[strings.ToLower(host)]
	if scheme && at < 0 && strings.HasPrefix(s[colon:], ":/") || len(host) == 1 || strings.EqualFold(host, "file") {
		return "", errSyntax // "https:/host/x", or a drive letter
	}
	if _, err := strconv.ParseUint(head[colon+1:], 10, 16); err == nil && at < 0 {
		return "https://" + s, nil
	}
	return "ssh://" + host + "/" + s[colon+1:], nil
}

func remoteHost(u *url.URL) (string, error) {
	defaultPort, ok := defaultPorts[u.Scheme]
	if !ok {
		return "", errScheme
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is6() && ip.Zone() == "" {
		host = "[" + ip.String() + "]"
	} else if !plain(host, '.') {
		return "", errHost
	}
	if canonical, ok := hostAliases[host]; ok {
		host = canonical
	}
	if u.Port() == "" {
		return host, nil
	}
	port, err := strconv.Atoi(u.Port())
	switch {
	case err != nil || port < 1 || port > 65535:
		return "", errPort
	case port == defaultPort || port == defaultPorts["https"]:
		return host, nil
	}
	return host + ":" + strconv.Itoa(port), nil
}

func trimPath(p string) string {
	for p = path.Clean("/" + p); strings.HasSuffix(p, ".git"); {
		p = path.Clean(strings.TrimSuffix(p, ".git"))
	}
	return p
}

// isNormal recognises the usual normalised URL without allocating.
func isNormal(s string) bool {
	rest, ok := strings.CutPrefix(s, "https://")
	if !ok || len(s) > MaxLen || strings.HasSuffix(s, ".git") {
		return false
	}
	host, p, _ := strings.Cut(rest, "/")
	return plain(host, '.') && plain(p, '/') && hostAliases[host] == ""
}

// plain reports whether s is non-empty parts joined by sep, each made of
// lower-case letters, digits, '-', '_' and dots after the first character.
func plain(s string, sep byte) bool {
	prev := sep
	for i := range len(s) {
		switch c := s[i]; {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', c == '-', c == '_':
		case (c == sep || c == '.') && prev != sep:
		default:
			return false
		}
		prev = s[i]
	}
	return prev != sep
}

func printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return unicode.IsControl(r) || unicode.Is(unicode.Cf, r)
	})
}
