package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"orchestrator/internal/harness"
)

// takeover times a turn from the signal to its daemon, in the middle of a model call, until another daemon calls the model.
func (l *load) takeover(ctx context.Context, sig syscall.Signal) (time.Duration, error) {
	if err := l.rig.awaitShares(ctx); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	session, w := l.name("takeover"), &watch{sightings: make(chan sighting, 2)}
	l.rig.script.watched.Store(session, w)
	l.post(ctx, l.dice(), l.newRepo(), session, session)
	var first sighting
	select {
	case first = <-w.sightings:
	case <-ctx.Done():
		return 0, fmt.Errorf("the turn of %s did not start: %w", session, ctx.Err())
	}
	owner, signalled := l.rig.daemons[first.daemon], time.Now()
	owner.stop(sig)
	select {
	case second := <-w.sightings:
		return second.at.Sub(signalled), owner.start()
	case <-ctx.Done():
		return 0, fmt.Errorf("the turn of %s did not go on: %w", session, ctx.Err())
	}
}

// awaitShares returns once every daemon has partitions.
func (r *rig) awaitShares(ctx context.Context) error {
	return await(ctx, patience, "the daemons to share the work", func() bool {
		for i := range r.daemons {
			status, err := r.ask(ctx, i, "cluster.status", harness.In{})
			if err != nil || status.Get("daemons.#(partitions>=10)#|#").Int() != size {
				return false
			}
		}
		return true
	})
}
