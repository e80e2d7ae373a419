package tokens

import (
	"slices"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
)

// maxSecrets bounds the secrets of a daemon's admin, who gets one more whenever
// a daemon starts without its client.json. The oldest goes first.
const maxSecrets = 32

// Record is what may be shown of a token.
type Record struct {
	Name  string       `json:"name"`
	Level access.Level `json:"level"`
	// Repos is empty for a token that reaches every repository.
	Repos     []string  `json:"repos"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Daemon marks the admin that a daemon made for its own client.json.
	Daemon    bool      `json:"daemon,omitzero"`
	CreatedAt time.Time `json:"createdAt"`
	CreatedBy string    `json:"createdBy"`
	RotatedAt time.Time `json:"rotatedAt,omitzero"`
	RevokedAt time.Time `json:"revokedAt,omitzero"`
}

func (r *Record) exists() bool  { return r.Name != "" }
func (r *Record) revoked() bool { return !r.RevokedAt.IsZero() }

func (r *Record) expired(now time.Time) bool {
	return !r.ExpiresAt.IsZero() && !now.Before(r.ExpiresAt)
}

// holder is one name's state. It is its own summary, so start-up reads no history.
type holder struct {
	Record
	Hashes []string `json:"hashes"`
}

type created struct {
	Name      string       `json:"name"`
	Level     access.Level `json:"level"`
	Repos     []string     `json:"repos,omitzero"`
	ExpiresAt time.Time    `json:"expiresAt,omitzero"`
	Daemon    bool         `json:"daemon,omitzero"`
	Hash      string       `json:"hash"`
}

type secretAdded struct {
	Hash string `json:"hash"`
}

type rotated struct {
	Hash      string    `json:"hash"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

type revoked struct{}

func (*created) EventType() string     { return "token.created" }
func (*secretAdded) EventType() string { return "token.secret-added" }
func (*rotated) EventType() string     { return "token.rotated" }
func (*revoked) EventType() string     { return "token.revoked" }

// Catalog lists the events of a token.
var Catalog = event.Closed(
	event.Define[created]("A name got its level and first secret.", event.Human, event.System),
	event.Define[secretAdded]("A daemon added a secret for its admin.", event.System),
	event.Define[rotated]("A new secret replaced all earlier ones.", event.Human),
	event.Define[revoked]("The name lost its access for good.", event.Human),
)

var kind = aggregate.Kind[*holder]{
	Name: "token", Catalog: Catalog, Indexed: true, CacheBytes: 256 << 10,
	New: func(string) *holder { return new(holder) },
}

// Apply replaces slices and never changes them, so that summaries can share them.
func (h *holder) Apply(e event.Event) {
	switch p := e.Payload.(type) {
	case *created:
		h.Record = Record{Name: p.Name, Level: p.Level, Repos: p.Repos, ExpiresAt: p.ExpiresAt, Daemon: p.Daemon,
			CreatedAt: e.TS, CreatedBy: e.Actor.ID}
		h.Hashes = []string{p.Hash}
	case *secretAdded:
		h.Hashes = slices.Concat(h.Hashes[max(0, len(h.Hashes)+1-maxSecrets):], []string{p.Hash})
	case *rotated:
		h.Hashes, h.ExpiresAt, h.RotatedAt = []string{p.Hash}, p.ExpiresAt, e.TS
	case *revoked:
		h.Hashes, h.RevokedAt = nil, e.TS
	}
}

func (h *holder) Summary() holder { return *h }
func (h *holder) Size() int       { return 256 + 96*(len(h.Repos)+len(h.Hashes)) }
