package github

import (
	"cmp"
	"context"
	"crypto/rsa"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	gh "github.com/google/go-github/v93/github"
	"golang.org/x/oauth2"

	"orchestrator/internal/config"
)

// A credential is a token, or a way to get one.
type credential interface {
	token(ctx context.Context, r *Repo) (string, error)
	self(ctx context.Context, r *Repo) (string, error)
	// held returns the present token, if any, without I/O. Its error says that there will never be one.
	held() (string, error)
	// refused says that GitHub no longer takes a token.
	refused(token string)
}

// credentialError is a credential that cannot be used at all.
type credentialError string

func (e credentialError) Error() string { return string(e) }

func newCredential(r *Repo, getenv func(string) string) (credential, error) {
	if r.Config.AppID == 0 {
		name := cmp.Or(r.Config.TokenEnv, config.GitHubTokenEnv)
		return personal{name, strings.TrimSpace(getenv(name))}, nil
	}
	pem := getenv(r.Config.PrivateKeyEnv)
	signer := signer{id: r.Config.AppID, key: sync.OnceValues(func() (*rsa.PrivateKey, error) {
		// Files of environment variables often hold a key on one line.
		key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(strings.ReplaceAll(pem, `\n`, "\n")))
		if err != nil {
			return nil, credentialError(r.Config.PrivateKeyEnv + " does not hold the GitHub App's private key; set it to the text of the .pem file")
		}
		return key, nil
	})}
	api, err := newClient(&transport{account: &account{origin: r.account.origin, credential: signer, limits: newLimits(), cache: newCache(0)}}, r.Config.APIURL)
	return &installation{signer: signer, api: api, id: r.Config.InstallationID, minting: make(chan struct{}, 1)}, err
}

// personal is a token from the environment.
type personal struct{ variable, value string }

func (p personal) held() (string, error) {
	switch {
	case p.value == "":
		return "", credentialError(p.variable + " is not set; set it to a GitHub token")
	case strings.ContainsFunc(p.value, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", credentialError(p.variable + " has characters that no GitHub token has; set it to the token alone")
	}
	return p.value, nil
}

func (p personal) token(context.Context, *Repo) (string, error) { return p.held() }
func (personal) refused(string)                                 {}

func (personal) self(ctx context.Context, r *Repo) (string, error) {
	user, _, err := r.API.Users.Get(ctx, "")
	return user.GetLogin(), err
}

// signer speaks as an App itself, which is only good for minting tokens.
type signer struct {
	personal
	id  int64
	key func() (*rsa.PrivateKey, error)
}

func (s signer) token(context.Context, *Repo) (string, error) {
	key, err := s.key()
	if err != nil {
		return "", err
	}
	// GitHub allows ten minutes. The minute at each end is for clocks that differ.
	now := time.Now()
	return jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{Issuer: strconv.FormatInt(s.id, 10),
		IssuedAt: jwt.NewNumericDate(now.Add(-time.Minute)), ExpiresAt: jwt.NewNumericDate(now.Add(8 * time.Minute))}).SignedString(key)
}

// renewEarly leaves a token time for the longest run of git.
const renewEarly = 10 * time.Minute

// installation is an App's access to one owner's repositories.
type installation struct {
	signer signer
	api    *gh.Client
	// minting is held while a token is looked at or made, and guards id.
	minting chan struct{}
	id      int64
	minted  atomic.Pointer[oauth2.Token]
}

type tokenFunc func() (*oauth2.Token, error)

func (f tokenFunc) Token() (*oauth2.Token, error) { return f() }

func (i *installation) token(ctx context.Context, r *Repo) (string, error) {
	select {
	case i.minting <- struct{}{}:
		defer func() { <-i.minting }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	t, err := oauth2.ReuseTokenSourceWithExpiry(i.minted.Load(), tokenFunc(func() (*oauth2.Token, error) { return i.mint(ctx, r) }), renewEarly).Token()
	if err != nil {
		return "", err
	}
	i.minted.Store(t)
	return t.AccessToken, nil
}

func (i *installation) mint(ctx context.Context, r *Repo) (*oauth2.Token, error) {
	notInstalled := func(err error) error {
		if Status(err) != 404 {
			return err
		}
		i.id = r.Config.InstallationID // it may be installed again, under a new id
		return credentialError(fmt.Sprintf("the GitHub App %d is not installed on %s; install it, and check app_id and installation_id", i.signer.id, r.URL))
	}
	if i.id == 0 {
		found, _, err := i.api.Apps.GetRepositoryInstallation(ctx, r.Owner, r.Name)
		if err != nil {
			return nil, notInstalled(err)
		}
		i.id = found.GetID()
	}
	t, _, err := i.api.Apps.CreateInstallationToken(ctx, i.id, nil)
	if err != nil {
		return nil, notInstalled(err)
	}
	return &oauth2.Token{AccessToken: t.GetToken(), Expiry: t.GetExpiresAt().Time}, nil
}

func (i *installation) held() (string, error) {
	if t := i.minted.Load(); t != nil {
		return t.AccessToken, nil
	}
	_, err := i.signer.key()
	return "", err
}

func (i *installation) refused(token string) {
	if t := i.minted.Load(); t != nil && t.AccessToken == token {
		i.minted.CompareAndSwap(t, nil)
	}
}

func (i *installation) self(ctx context.Context, _ *Repo) (string, error) {
	app, _, err := i.api.Apps.Get(ctx, "")
	return app.GetSlug() + "[bot]", err
}
