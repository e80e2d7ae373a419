package verify

import (
	"context"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
)

// Accepted records a loss in the log itself, so that it stays explained after a backup and a restore.
type Accepted struct {
	Commits uint64 `json:"commits"`
	// Blobs are written as owner/hash.
	Blobs []string `json:"blobs"`
}

// EventType implements event.Payload.
func (*Accepted) EventType() string { return "store.loss-accepted" }

// Catalog lists the events that record losses.
var Catalog = event.Closed(event.Define[Accepted]("An operator chose to go on without commits and blobs that the store had lost.", event.System))

// losses has no state: a verification reads the events.
type losses struct{}

func (*losses) Apply(event.Event)       {}
func (*losses) Summary() aggregate.None { return aggregate.None{} }
func (*losses) Size() int               { return 0 }

var lossKind = aggregate.Kind[*losses]{Name: "loss", Catalog: Catalog, New: func(string) *losses { return new(losses) }}

// Accept records what a report found to be missing, so that later ones do not fail on it.
func (v *Verifier) Accept(ctx context.Context, r Report) (Accepted, error) {
	a := Accepted{Commits: r.Unexplained}
	for _, p := range r.Problems {
		if p.Kind == BadBlob {
			a.Blobs = append(a.Blobs, p.blob)
		}
	}
	if a.Commits == 0 && a.Blobs == nil {
		return a, nil
	}
	return a, v.losses.Update(ctx, "store", func(tx *aggregate.Tx[*losses]) error {
		tx.Emit(event.Daemon, &a)
		return nil
	})
}
