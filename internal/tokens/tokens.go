// Package tokens says who is calling. It stores only the hashes of secrets.
package tokens

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/fault"
)

const (
	secretPrefix = "orch_"
	secretLength = 43
)

// Service keeps the tokens. Set its fields before the first call.
type Service struct {
	// OnAdminRotated gets the new secret of the admin that EnsureAdmin returned.
	OnAdminRotated func(secret string)
	// SessionsOf lists the sessions that a name operates.
	SessionsOf func(name string) []string

	store *aggregate.Store[*holder, holder]
	// Readers take no lock. One name's entries are written under its aggregate's.
	holders     sync.Map // name -> *holder
	credentials sync.Map // hash -> *Credential

	adminMu     sync.Mutex
	admin       string
	adminSecret string
	// changedElsewhere wakes KeepAdmin.
	changedElsewhere chan struct{}
}

// New adds the tokens to a set that has not been loaded yet.
func New(set *aggregate.Set) *Service {
	s := &Service{store: aggregate.New[*holder, holder](set, kind), changedElsewhere: make(chan struct{}, 1)}
	s.store.Observe(func(c aggregate.Commit[holder]) {
		if len(c.Events) > 0 {
			s.publish(c.Summary)
		}
		if c.Foreign {
			select {
			case s.changedElsewhere <- struct{}{}:
			default:
			}
		}
	})
	return s
}

// Load puts the stored tokens in force. Call it once, after the set's Load.
func (s *Service) Load(ctx context.Context) error {
	for _, head := range s.store.Heads {
		s.publish(head.Summary)
	}
	return ctx.Err()
}

func (s *Service) publish(h holder) {
	if old, ok := s.holders.Swap(h.Name, &h); ok {
		for _, hash := range old.(*holder).Hashes {
			if slices.Contains(h.Hashes, hash) {
				continue
			}
			if c, ok := s.credentials.LoadAndDelete(hash); ok {
				c.(*Credential).end()
			}
		}
	}
	for _, hash := range h.Hashes {
		if _, ok := s.credentials.Load(hash); !ok {
			s.credentials.Store(hash, newCredential(&h.Record, hash))
		}
	}
}

// Verify returns the credential that a secret proves. A secret gives the same
// pointer for as long as it is valid.
func (s *Service) Verify(secret string) (*Credential, error) {
	if secret == "" {
		return nil, fault.Unauthenticated("a token is needed; the admin's is in client.json in the daemon's data directory")
	}
	return s.ByHash(Hash(secret))
}

// ByHash returns the credential that a Principal names, while it is valid.
func (s *Service) ByHash(hash string) (*Credential, error) {
	found, ok := s.credentials.Load(hash)
	if !ok {
		return nil, fault.Unauthenticated("the token is not known; it may have been rotated or revoked")
	}
	c := found.(*Credential)
	if err := c.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

// Authenticate returns who holds the secret.
func (s *Service) Authenticate(secret string) (access.Principal, error) {
	c, err := s.Verify(secret)
	if err != nil {
		return access.Principal{}, err
	}
	return c.Principal, nil
}

// Principal returns a name's present access. It has no level if the name is
// unknown, revoked or expired.
func (s *Service) Principal(name string) access.Principal {
	if name == access.Service {
		return access.Principal{Name: name, Level: access.Operator}
	}
	p := access.Principal{Name: name}
	if found, ok := s.holders.Load(name); ok {
		h := found.(*holder)
		if p.Repos = h.Repos; !h.revoked() && !h.expired(time.Now()) {
			p.Level = h.Level
		}
	}
	return p
}

// idOf makes names that differ only in case one aggregate, so that nobody can pass for another in a log.
func idOf(name string) string { return strings.ToLower(name) }

// NewSecret returns a secret of the shape that the masker knows.
func NewSecret() string { return secretPrefix + (rand.Text() + rand.Text())[:secretLength] }

// Hash is what is stored of a secret. It needs no salt or stretching, since a secret has over 200 random bits.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
