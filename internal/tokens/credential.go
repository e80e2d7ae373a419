package tokens

import (
	"context"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/fault"
)

// Credential is one secret, from its making until it is rotated, revoked or expires.
type Credential struct {
	Principal access.Principal

	record *Record
	life   context.Context
	end    context.CancelFunc
}

func newCredential(r *Record, hash string) *Credential {
	c := &Credential{Principal: access.Principal{Name: r.Name, Level: r.Level, Repos: r.Repos, Credential: hash}, record: r}
	if r.ExpiresAt.IsZero() {
		c.life, c.end = context.WithCancel(context.Background())
	} else {
		c.life, c.end = context.WithDeadline(context.Background(), r.ExpiresAt)
	}
	return c
}

// Err says why the credential is no longer valid, or is nil.
func (c *Credential) Err() error {
	switch {
	// The wall clock decides, since timers stand still while the host sleeps.
	case !c.record.ExpiresAt.IsZero() && c.record.expired(time.Now()):
		c.end()
		return fault.Unauthenticated("the token expired at %s; an admin can renew it with tokens.rotate", c.record.ExpiresAt.Format(time.RFC3339))
	case c.life.Err() != nil:
		return fault.Unauthenticated("the token was rotated or revoked")
	}
	return nil
}

// Bind returns a context that also ends when the credential does.
func (c *Credential) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// Explain names the credential's end as the cause, if that is what cut a bound call short.
func (c *Credential) Explain(failure *fault.Error) *fault.Error {
	if err := c.Err(); err != nil && failure.Kind == fault.Internal {
		return fault.From(err)
	}
	return failure
}
