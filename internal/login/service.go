// Package login lets a browser act for a token: single-use links, cookies, and the checks around each page.
package login

import (
	"context"
	"strings"
	"sync"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/tokens"
)

// Service keeps the links and logins. It stores only the hashes of their secrets.
type Service struct {
	site   Site
	tokens *tokens.Service
	store  *aggregate.Store[*ledger, ledger]
	// requests are those in progress, so that a logout ends its streams.
	requests sync.Map // *login -> context.CancelFunc
}

// New adds the logins to a set that has not been loaded yet.
func New(set *aggregate.Set, t *tokens.Service, site Site) *Service {
	s := &Service{site: site, tokens: t, store: aggregate.New[*ledger, ledger](set, kind)}
	s.store.Observe(func(aggregate.Commit[ledger]) {
		for l, cancel := range s.requests.Range {
			if _, ok := s.find(l.(*login).secret); !ok {
				cancel.(context.CancelFunc)()
			}
		}
	})
	return s
}

// A secret is a ledger's id, a dot, and a part that looks like a token, so that whatever masks tokens masks it.
type secret string

func newSecret(name string) secret { return secret(strings.ToLower(name) + "." + tokens.NewSecret()) }

func (s secret) hash() string { return tokens.Hash(string(s)) }

func (s secret) ledger() string {
	id, _, _ := strings.Cut(string(s), ".")
	return id
}

// csrf can be worked out only from the cookie, and does not give it away.
func (s secret) csrf() string { return tokens.Hash("csrf " + string(s)) }

// login is a grant that was in force when it was looked up.
type login struct {
	grant
	secret     secret
	credential *tokens.Credential
}

func (l *login) visitor() Visitor {
	p := l.credential.Principal
	// Without the credential, a login cannot make the link that would prolong it.
	return Visitor{Principal: access.Principal{Name: p.Name, Level: access.Lower(p.Level, l.Level), Repos: p.Repos}, CSRF: l.secret.csrf()}
}

func (l *login) actor() event.Actor {
	return event.Actor{Kind: event.Human, ID: l.credential.Principal.Name}
}

func (s *Service) inForce(among grants, key secret, now time.Time) (*login, bool) {
	g, ok := among.find(key.hash(), now)
	if !ok {
		return nil, false
	}
	credential, err := s.tokens.ByHash(g.Credential)
	return &login{g, key, credential}, err == nil
}

func (s *Service) find(key secret) (*login, bool) {
	head, _ := s.store.Head(key.ledger())
	return s.inForce(head.Summary.Logins, key, time.Now())
}

func (s *Service) unused(key secret) (*login, bool) {
	head, _ := s.store.Head(key.ledger())
	return s.inForce(head.Summary.Links, key, time.Now())
}

// redeem turns a link into a login. Of those who try at once, the one whose append lands gets it.
func (s *Service) redeem(ctx context.Context, key secret) (l *login, page string, err error) {
	spent := fault.Unauthenticated("this link has been used or has expired; run `orchestrator console` for a new one")
	if _, known := s.store.Head(key.ledger()); !known {
		return nil, "", spent
	}
	fresh := newSecret(key.ledger())
	err = s.store.Update(ctx, key.ledger(), func(tx *aggregate.Tx[*ledger]) error {
		link, ok := s.inForce(tx.State.Links, key, tx.Now)
		if !ok {
			return spent
		}
		g := grant{Hash: fresh.hash(), Credential: link.Credential, Level: link.Level, ExpiresAt: tx.Now.Add(loginLife)}
		l, page = &login{g, fresh, link.credential}, link.Page
		tx.Emit(l.actor(), &started{Link: link.Hash, Login: g})
		return nil
	})
	return l, page, err
}

func (s *Service) end(ctx context.Context, l *login) error {
	// This very commit ends the request's context.
	return s.store.Update(context.WithoutCancel(ctx), l.secret.ledger(), func(tx *aggregate.Tx[*ledger]) error {
		if _, ok := tx.State.Logins.find(l.Hash, tx.Now); ok {
			tx.Emit(l.actor(), &ended{Hash: l.Hash})
		}
		return nil
	})
}

// bind returns a context that also ends when the login does.
func (s *Service) bind(ctx context.Context, l *login) (context.Context, context.CancelFunc) {
	ctx, unbind := l.credential.Bind(ctx)
	ctx, cancel := context.WithDeadline(ctx, l.ExpiresAt)
	s.requests.Store(l, cancel)
	if _, ok := s.find(l.secret); !ok { // it ended before it was watched
		cancel()
	}
	return ctx, func() { s.requests.Delete(l); cancel(); unbind() }
}
