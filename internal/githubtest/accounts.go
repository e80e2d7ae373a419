package githubtest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Repo is one repository. Set its fields before any request can read them.
type Repo struct {
	ID                        int64
	Owner, Name               string
	DefaultBranch             string
	Archived, Fork, IssuesOff bool
	// NoPush takes away push access, so that a new issue's labels are dropped silently.
	NoPush bool
	// Git is the path of a bare repository that holds the branches, if there is one.
	Git string

	s        *Server
	runs     []*Run
	attempts []*Run // those that a rerun has replaced
	issues   []*Issue
	pulls    []*Pull
	comments []*Comment
	deleted  []string
}

// Repo returns the repository "owner/name", which it makes on first use.
func (s *Server) Repo(fullName string) *Repo {
	defer s.lock()()
	key := strings.ToLower(fullName)
	if s.repos[key] == nil {
		owner, name, _ := strings.Cut(fullName, "/")
		s.repos[key] = &Repo{s: s, ID: s.newID(), Owner: owner, Name: name, DefaultBranch: "main"}
	}
	return s.repos[key]
}

// URL is the repository's page.
func (r *Repo) URL() string { return "https://github.com/" + r.Owner + "/" + r.Name }

func (r *Repo) apiURL() string { return r.s.URL + "/repos/" + r.Owner + "/" + r.Name }

func (r *Repo) json() Object {
	return Object{"id": r.ID, "name": r.Name, "full_name": r.Owner + "/" + r.Name, "owner": user(r.Owner), "private": true,
		"html_url": r.URL(), "clone_url": r.URL() + ".git", "url": r.apiURL(), "default_branch": r.DefaultBranch,
		"archived": r.Archived, "disabled": false, "fork": r.Fork, "has_issues": !r.IssuesOff,
		"allow_merge_commit": true, "allow_squash_merge": true, "allow_rebase_merge": true,
		"permissions": Object{"admin": false, "push": !r.NoPush, "pull": true}}
}

// source is the repository that a branch lives in.
func (r *Repo) source(fork bool) *Repo {
	if fork {
		return &Repo{s: r.s, ID: r.ID + 1e9, Owner: "outsider", Name: r.Name, DefaultBranch: r.DefaultBranch, Fork: true}
	}
	return r
}

func user(login string) Object {
	kind := "User"
	if strings.HasSuffix(login, "[bot]") {
		kind = "Bot"
	}
	return Object{"login": login, "id": crc32.ChecksumIEEE([]byte(login)), "type": kind}
}

// AppKey returns the App's private key as GitHub hands it out.
func (s *Server) AppKey() []byte {
	defer s.lock()()
	if s.appKey == nil {
		s.appKey, _ = rsa.GenerateKey(rand.Reader, 2048) // fails only for a bad size
	}
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(s.appKey)})
}

// InstallationTokens lists the tokens that were given out.
func (s *Server) InstallationTokens() []string {
	defer s.lock()()
	return slices.Collect(maps.Keys(s.tokens))
}

// authenticate returns a refusal, or the zero reply.
func (c *call) authenticate() reply {
	scheme, token, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	bearer, path := strings.EqualFold(scheme, "bearer"), c.URL.Path
	switch {
	case !bearer && scheme != "token":
		return refuse(http.StatusUnauthorized, "Requires authentication")
	case path == "/app" || strings.HasPrefix(path, "/app/") || strings.HasSuffix(c.Pattern, "/installation"):
		if !bearer || !c.s.signedByApp(token) {
			return refuse(http.StatusUnauthorized, "A JSON web token could not be decoded")
		}
	case token == Token:
		c.login = Login
	case c.s.tokens[token].After(now()):
		c.login = AppLogin
	default:
		return refuse(http.StatusUnauthorized, "Bad credentials")
	}
	return reply{}
}

func (s *Server) signedByApp(jwt string) bool {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 || s.appKey == nil {
		return false
	}
	raw := each(parts, func(part string) []byte {
		b, _ := base64.RawURLEncoding.DecodeString(part)
		return b
	})
	sum, claims, at := sha256.Sum256([]byte(parts[0]+"."+parts[1])), gjson.ParseBytes(raw[1]), now().Unix()
	issued, expires := claims.Get("iat").Int(), claims.Get("exp").Int()
	return gjson.GetBytes(raw[0], "alg").Str == "RS256" && claims.Get("iss").Int() == AppID &&
		issued > 0 && issued <= at && expires > at && expires <= at+600 &&
		rsa.VerifyPKCS1v15(&s.appKey.PublicKey, crypto.SHA256, sum[:], raw[2]) == nil
}

func (s *Server) accountRoutes() {
	s.handle("GET /user", "", func(c *call) reply {
		if c.login == AppLogin {
			return refuse(http.StatusForbidden, "Resource not accessible by integration")
		}
		return ok(user(c.login))
	})
	s.handle("GET /app", "", func(*call) reply { return ok(Object{"id": AppID, "slug": AppSlug, "name": AppSlug}) })
	installation := func(*call) reply { return ok(Object{"id": InstallationID, "app_id": AppID, "app_slug": AppSlug}) }
	s.handle("GET R/installation", "", installation)
	s.handle("GET /orgs/{org}/installation", "", installation)
	s.handle("POST /app/installations/{id}/access_tokens", "repositories repository_ids permissions", func(c *call) reply {
		if c.number("id") != InstallationID {
			return notFound
		}
		token := fmt.Sprint("stand-in-installation-", s.newID())
		s.tokens[token] = now().Add(time.Hour)
		return created(Object{"token": token, "expires_at": s.tokens[token]})
	})
	s.handle("GET R", "", func(c *call) reply { return ok(c.repo.json()) })
	s.handle("GET /orgs/{org}/repos", "type=all|public|private|forks|sources|member sort=created|updated|pushed|full_name direction=asc|desc"+paged, func(c *call) reply {
		all := each(slices.Sorted(maps.Keys(s.repos)), func(key string) *Repo { return s.repos[key] })
		if all = where(all, func(r *Repo) bool { return strings.EqualFold(r.Owner, c.PathValue("org")) }); len(all) == 0 {
			return notFound
		}
		unwanted := map[bool]string{true: "sources", false: "forks"}
		return ok(page(c, where(all, func(r *Repo) bool { return c.query("type") != unwanted[r.Fork] }), (*Repo).json))
	})
}
