package sandbox

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/cluster"
	"orchestrator/internal/event"
)

// place says which daemon of a cluster has a sandbox. It is its own event and summary.
type place struct {
	// Daemon is empty if none has it.
	Daemon string `json:"daemon,omitzero"`
	// Copy counts the times that it was lost or removed. It is in the directory's name, so an older copy is never used.
	Copy int `json:"copy,omitzero"`
}

func (*place) EventType() string     { return "sandbox.placed" }
func (p *place) Apply(e event.Event) { *p = *e.Payload.(*place) }
func (p *place) Summary() place      { return *p }
func (*place) Size() int             { return 64 }

var placeKind = aggregate.Kind[*place]{
	Name: "sandbox", Indexed: true, CacheBytes: 256 << 10, New: func(string) *place { return new(place) },
	Catalog: event.Closed(event.Define[place]("A daemon took a sandbox, or it was lost or removed.", event.System)),
}

// places is what a Service needs in a cluster.
type places struct {
	*aggregate.Store[*place, place]
	set   *aggregate.Set
	node  *cluster.Node
	moved chan struct{}
}

// Share makes the sandboxes one set with those of the other daemons. The set has not been loaded yet.
func (s *Service) Share(set *aggregate.Set, node *cluster.Node) {
	s.places = &places{aggregate.New[*place, place](set, placeKind), set, node, make(chan struct{}, 1)}
	s.places.Observe(func(aggregate.Commit[place]) {
		select {
		case s.places.moved <- struct{}{}:
		default:
		}
	})
}

func (p *places) of(name string) place {
	if p == nil {
		return place{}
	}
	head, _ := p.Head(name)
	return head.Summary
}

// move changes a sandbox's place, unless another daemon has changed it first.
func (p *places) move(ctx context.Context, name string, from, to place) error {
	return p.Update(ctx, name, func(tx *aggregate.Tx[*place]) error {
		if *tx.State == from {
			tx.Emit(event.Daemon, &to)
		}
		return nil
	})
}

// vacate gives up the copy at a place. Its daemon deletes it, now or when it returns.
func (p *places) vacate(ctx context.Context, name string, at place) error {
	if at.Daemon == "" {
		return nil
	}
	return p.move(ctx, name, at, place{Copy: at.Copy + 1})
}

// settle returns a sandbox's place, which is here if it had none.
func (p *places) settle(ctx context.Context, name string) (place, error) {
	for {
		at := p.of(name)
		if at.Daemon != "" {
			return at, nil
		}
		if err := p.move(ctx, name, at, place{p.node.Name(), at.Copy}); err != nil {
			return at, err
		}
	}
}

func (s *Service) dirOf(name string, at place) string {
	if at.Copy > 0 {
		name += "." + strconv.Itoa(at.Copy)
	}
	return filepath.Join(s.dir, name)
}

// tidy deletes the copies here that have been removed or replaced, until ctx ends.
func (s *Service) tidy(ctx context.Context) {
	for {
		here, _ := os.ReadDir(s.dir)
		for _, entry := range here {
			if dir := filepath.Join(s.dir, entry.Name()); dir != s.scratch() && entry.IsDir() {
				if err := s.check(ctx, dir); err != nil && ctx.Err() == nil {
					slog.Warn("cannot tidy a sandbox; the next start tries again", "err", err)
				}
			}
		}
		select {
		case <-s.places.moved:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) check(ctx context.Context, dir string) error {
	name, _, _ := strings.Cut(filepath.Base(dir), ".")
	me := s.places.node.Name()
	if s.places.of(name) == (place{}) && dir == s.dirOf(name, place{}) { // from before this daemon was in a cluster
		if err := s.places.move(ctx, name, place{}, place{Daemon: me}); err != nil {
			return err
		}
	}
	if at := s.places.of(name); at.Daemon == me && dir == s.dirOf(name, at) {
		return nil
	}
	return s.remove(ctx, dir)
}
