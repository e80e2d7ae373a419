package tokens

import (
	"context"
	"slices"
	"strings"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
	"orchestrator/internal/registry"
	"orchestrator/internal/repourl"
	"orchestrator/internal/text"
)

// Ops returns the tokens.* operations.
func (s *Service) Ops() []*registry.Op {
	const issued = "The token's record and its secret as `token`, which is shown only this once."
	return []*registry.Op{
		registry.Define(registry.Spec{Name: "tokens.create", Level: access.Admin, Returns: issued,
			Description: "Makes a token under a name that has never been used."}, s.create),
		registry.Define(registry.Spec{Name: "tokens.list", Level: access.Admin, Hints: registry.Read, Returns: "`{tokens, cursor}`, by name",
			Description: "Lists the tokens that the caller may manage, without their secrets."}, s.list),
		registry.Define(registry.Spec{Name: "tokens.rotate", Level: access.Admin, Hints: registry.Hints{Destructive: true}, Returns: issued,
			Description: "Gives a token a new secret, and ends the connections that use the old one. Its sessions carry on."}, s.rotate),
		registry.Define(registry.Spec{Name: "tokens.revoke", Level: access.Admin, Hints: registry.Hints{Destructive: true, Idempotent: true},
			Returns:     "The token's record, and the `sessions` that lose their operator.",
			Description: "Ends a token's access and its open connections for good."}, s.revoke),
	}
}

// Named is the input that picks a token.
type Named struct {
	Name string `json:"name" jsonschema:"required,maxLength=64,pattern=^[A-Za-z0-9_-]+$" jsonschema_description:"Who holds the token. Events are attributed to this name."`
}

// Canonicalise catches a name that was valid until the registry masked it.
func (n *Named) Canonicalise() error {
	if notInName.MatchString(n.Name) {
		return fault.Invalid("name: this looks like a secret; give the name of the token's holder")
	}
	return nil
}

// Expiry is the input that ends a token by itself.
type Expiry struct {
	ExpiresAt *time.Time `json:"expiresAt,omitzero" jsonschema_description:"When the token stops working, in RFC 3339. Without it a new token never expires, and a rotated one keeps its date."`
}

// at keeps the year 1, which is Go's zero time, from meaning never.
func (e Expiry) at() time.Time {
	switch {
	case e.ExpiresAt == nil:
		return time.Time{}
	case e.ExpiresAt.IsZero():
		return e.ExpiresAt.Add(time.Nanosecond)
	}
	return e.ExpiresAt.UTC()
}

type createInput struct {
	Named
	Level access.Level `json:"level" jsonschema:"required,enum=viewer,enum=operator,enum=admin,enum=reporter" jsonschema_description:"What the token may do."`
	Repos []string     `json:"repos,omitzero" jsonschema:"maxItems=1000" jsonschema_description:"The origin URLs of the repositories that it reaches. Without any, it reaches all."`
	Expiry
}

func (in *createInput) Canonicalise() (err error) {
	for i, repo := range in.Repos {
		// The registry has masked any credentials, and the marker is not valid in a URL.
		if at := strings.LastIndexByte(repo, '@'); at > 0 {
			repo = strings.ReplaceAll(repo[:at], text.Marker, "masked") + repo[at:]
		}
		if in.Repos[i], err = repourl.Normalize(repo); err != nil {
			return fault.Invalid("repos.%d: %v", i, err)
		}
	}
	slices.Sort(in.Repos)
	in.Repos = slices.Compact(in.Repos)
	return in.Named.Canonicalise()
}

type rotateInput struct {
	Named
	Expiry
}

// Issued is the result of tokens.create and tokens.rotate.
type Issued struct {
	Record
	Token string `json:"token,omitzero"`
	// Note stands in for Token on a repeat of an idempotency key.
	Note string `json:"note,omitzero"`
}

// Revocation is the result of tokens.revoke.
type Revocation struct {
	Record
	Sessions []string `json:"sessions"`
}

// Listing is the result of tokens.list.
type Listing struct {
	Tokens []Record `json:"tokens"`
	Cursor string   `json:"cursor,omitzero"`
}

func (s *Service) create(ctx context.Context, c *registry.Call, in *createInput) (Issued, error) {
	secret := NewSecret()
	r, err := s.write(ctx, c, in.Name, func(h *holder, now time.Time) (event.Plan, error) {
		return h.create(c.Caller, in, Hash(secret), now)
	})
	return s.issued(r, secret), err
}

func (s *Service) rotate(ctx context.Context, c *registry.Call, in *rotateInput) (Issued, error) {
	secret := NewSecret()
	r, err := s.write(ctx, c, in.Name, func(h *holder, now time.Time) (event.Plan, error) {
		return h.rotate(c.Caller, in, Hash(secret), now)
	})
	s.announce(secret)
	return s.issued(r, secret), err
}

func (s *Service) revoke(ctx context.Context, c *registry.Call, in *Named) (Revocation, error) {
	r, err := s.write(ctx, c, in.Name, func(h *holder, _ time.Time) (event.Plan, error) { return h.revoke(c.Caller, in.Name) })
	out := Revocation{Record: r}
	if err == nil && s.SessionsOf != nil {
		out.Sessions = s.SessionsOf(r.Name)
	}
	return out, err
}

// write returns a Record, which has no secret, because its result is stored as the receipt of a key.
func (s *Service) write(ctx context.Context, c *registry.Call, name string, decide func(*holder, time.Time) (event.Plan, error)) (Record, error) {
	return aggregate.Write(ctx, s.store, idOf(name), c.Intent, func(tx *aggregate.Tx[*holder]) (Record, error) {
		p, err := decide(tx.State, tx.Now)
		if err == nil {
			err = tx.Do(p)
		}
		return tx.State.Record, err
	})
}

// issued shows the secret only if it is the one that was stored.
func (s *Service) issued(r Record, secret string) Issued {
	if _, ok := s.credentials.Load(Hash(secret)); ok {
		return Issued{Record: r, Token: secret}
	}
	return Issued{Record: r, Note: "the secret is shown only once and is not stored; if it was lost, call tokens.rotate for a new one"}
}

func (s *Service) list(_ context.Context, c *registry.Call, in *registry.Page) (out Listing, _ error) {
	for _, head := range s.store.Heads {
		if r := head.Summary.Record; r.Name > in.Cursor && within(c.Caller, r.Repos) {
			out.Tokens = append(out.Tokens, r)
		}
	}
	slices.SortFunc(out.Tokens, func(a, b Record) int { return strings.Compare(a.Name, b.Name) })
	if len(out.Tokens) > in.Limit {
		out.Tokens = out.Tokens[:in.Limit]
		out.Cursor = out.Tokens[in.Limit-1].Name
	}
	return out, nil
}
