package tokens

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/time/rate"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
)

var errTaken = errors.New("the name is someone else's")

// EnsureAdmin returns secret if it is an admin's. Otherwise it returns a new
// secret of the admin named after the OS user, whose other secrets stay valid.
func (s *Service) EnsureAdmin(ctx context.Context, osUser, secret string) (string, error) {
	s.adminMu.Lock()
	defer s.adminMu.Unlock()
	return s.ensureAdmin(ctx, osUser, secret)
}

// KeepAdmin gets this daemon a new secret whenever another daemon's commit ends the one that it has, until ctx ends.
func (s *Service) KeepAdmin(ctx context.Context) {
	// With more daemons than maxSecrets, each new secret ends another's.
	pace := rate.NewLimiter(1, 8)
	for {
		select {
		case <-s.changedElsewhere:
		case <-ctx.Done():
			return
		}
		for s.adminEnded() && pace.Wait(ctx) == nil {
			if err := s.renewAdmin(ctx); err != nil && ctx.Err() == nil {
				slog.Warn("the token in client.json has ended, and there is no new one yet", "error", err)
			}
		}
	}
}

func (s *Service) adminEnded() bool {
	s.adminMu.Lock()
	defer s.adminMu.Unlock()
	_, err := s.Verify(s.adminSecret)
	return err != nil
}

func (s *Service) renewAdmin(ctx context.Context) error {
	s.adminMu.Lock()
	defer s.adminMu.Unlock()
	secret, err := s.ensureAdmin(ctx, s.admin, s.adminSecret)
	if err == nil && s.OnAdminRotated != nil {
		s.OnAdminRotated(secret)
	}
	return err
}

func (s *Service) ensureAdmin(ctx context.Context, osUser, secret string) (string, error) {
	if p, err := s.Authenticate(secret); err == nil && p.Level == access.Admin {
		s.admin, s.adminSecret = p.Name, secret
		return secret, nil
	}
	secret = NewSecret()
	// A token that someone made under the same name must not become an admin's.
	for attempt := 0; ; attempt++ {
		name := adminName(osUser, attempt)
		err := s.store.Update(ctx, idOf(name), func(tx *aggregate.Tx[*holder]) error {
			switch h := tx.State; {
			case h.Daemon:
				tx.Emit(event.Daemon, &secretAdded{Hash: Hash(secret)})
			case h.exists() || reserved(name):
				return errTaken
			default:
				tx.Emit(event.Daemon, &created{Name: name, Level: access.Admin, Daemon: true, Hash: Hash(secret)})
			}
			name = tx.State.Name
			return nil
		})
		if err == nil {
			s.admin, s.adminSecret = name, secret
			return secret, nil
		} else if !errors.Is(err, errTaken) {
			return "", err
		}
	}
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func adminName(osUser string, attempt int) string {
	name := strings.Trim(notInName.ReplaceAllString(osUser, "-"), "-")
	if name = name[:min(len(name), 48)]; name == "" {
		name = "admin"
	}
	if attempt > 0 {
		name += "-admin"
	}
	if attempt > 1 {
		name += "-" + strconv.Itoa(attempt)
	}
	return name
}

func reserved(name string) bool { return strings.EqualFold(name, access.Service) }

// announce passes on a secret of this daemon's admin, unless a later rotation has overtaken it.
func (s *Service) announce(secret string) {
	s.adminMu.Lock()
	defer s.adminMu.Unlock()
	if p, err := s.Authenticate(secret); err == nil && p.Name == s.admin {
		if s.adminSecret = secret; s.OnAdminRotated != nil {
			s.OnAdminRotated(secret)
		}
	}
}
