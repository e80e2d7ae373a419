package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/oklog/ulid/v2"
	"github.com/tidwall/sjson"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// claim ties a client's idempotency key to one input. The write itself then
// carries the claim's id as its key, which is what makes it happen once; the
// claim is needed because other input could aim at another aggregate.
type claim struct {
	Input string `json:"input"` // a hash; empty once released
	ID    string `json:"id"`
	// An Outside write has no commit of its own, so its outcome is kept here.
	Result  jsontext.Value `json:"result,omitzero"`
	Failure *fault.Error   `json:"failure,omitzero"`
	// Verdicts are kept if Result was masked, since a repeat cannot reach them again.
	Verdicts []event.Verdict `json:"verdicts,omitempty"`
}

func (*claim) EventType() string       { return "key.claimed" }
func (c *claim) Apply(e event.Event)   { *c = *e.Payload.(*claim) }
func (*claim) Summary() aggregate.None { return aggregate.None{} }
func (c *claim) Size() int             { return 128 + len(c.Result) }

var claimKind = aggregate.Kind[*claim]{
	Name:       "key",
	Catalog:    event.Closed(event.Define[claim]("An idempotency key was first used.", event.System)),
	New:        func(string) *claim { return new(claim) },
	CacheBytes: 1 << 20,
}

const maxKey = 1 << 10

func (r *Registry) claim(ctx context.Context, b *bound, c *Call) error {
	key := b.req.IdempotencyKey
	if len(key) > maxKey {
		return fault.Invalid("%s is over the limit of %s", HeaderIdempotencyKey, fault.Bytes(maxKey))
	}
	// The repository counts, whether it was sent or bound.
	unbound := *b
	unbound.req.Repo = ""
	canonical, err := unbound.canonical()
	if err != nil {
		return err
	}
	// How long a caller waits is no part of what it asks for.
	if canonical, err = sjson.DeleteBytes(canonical, "waitSeconds"); err != nil {
		return err
	}
	input := digest(canonical)
	return r.claims.Update(ctx, b.claimID(), func(tx *aggregate.Tx[*claim]) error {
		// A twin at another daemon may win this claim, so that it is decided again, or get to the write first.
		c.Intent.FreshKey = tx.State.ID == "" && !r.log.Shared()
		if b.claimed = tx.State.Input == ""; b.claimed {
			tx.Emit(event.Daemon, &claim{Input: input, ID: cmp.Or(tx.State.ID, ulid.Make().String())})
		} else if tx.State.Input != input {
			return fault.Conflicts("this %s was already used for %s with other input", HeaderIdempotencyKey, b.op.Name)
		}
		b.claim = *tx.State
		c.Intent.Key, c.id = tx.State.ID, tx.State.ID
		return nil
	})
}

// release frees the key of a call that was refused, so that it can be sent again
// with its input put right. The id stays, in case a twin of the call went through.
func (r *Registry) release(ctx context.Context, b *bound, failure *fault.Error) error {
	if !b.claimed || failure.Kind == fault.Internal || failure.Progress != nil {
		return nil
	}
	return r.claims.Update(ctx, b.claimID(), func(tx *aggregate.Tx[*claim]) error {
		tx.Emit(event.Daemon, &claim{ID: tx.State.ID})
		return nil
	})
}

func (b *bound) claimID() string {
	return digest([]byte(b.req.Caller.Name + "\n" + b.op.Name + "\n" + b.req.IdempotencyKey))
}

// NewID returns a ULID for what the call creates: the same one on each repeat of its idempotency key.
func (c *Call) NewID() string {
	if c.id == "" {
		c.id = ulid.Make().String()
	}
	return c.id
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
