package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

func (d *Daemon) load(ctx context.Context, app *app) error {
	if err := app.set.Load(ctx); err != nil {
		return fmt.Errorf("read the index: %w", err)
	}
	for _, load := range app.loads {
		if err := load(ctx); err != nil {
			return err
		}
	}
	if d.node == nil {
		return nil
	}
	// After the loads, so that they and the observers never count the same commit.
	d.background(func(ctx context.Context) {
		if err := app.set.Follow(ctx); err != nil {
			d.fail(fmt.Errorf("follow the log: %w", err))
		}
	})
	return app.set.Sync(ctx)
}

// startWork starts turns and jobs. Its stop ends the turns, and passes on what other daemons can take.
func (d *Daemon) startWork(ctx context.Context, app *app, o Options) (stop func(), _ error) {
	rules, inert := app.rules(o.Config)
	app.held = rules
	for _, why := range inert {
		slog.Warn("an approval rule is inert", "why", why)
	}
	d.onStop(func() { within(0, app.engine.Stop) })
	if err := app.engine.Start(ctx, rules); err != nil {
		return nil, err
	}
	var stopSharing func()
	if d.node != nil {
		stopSharing = d.background(func(ctx context.Context) { d.node.Share(ctx, app.engine) })
	}
	stopLeading := []func(){d.background(app.leading(app.waker.Run))}
	d.background(func(ctx context.Context) { upkeep(ctx, app.set) })
	if err := app.stand(ctx, o); err != nil {
		return nil, err
	}
	for _, job := range app.jobs { // after the standing sessions, which must hear of what these do
		d.background(job)
	}
	for _, job := range app.leadJobs {
		stopLeading = append(stopLeading, d.background(app.leading(job)))
	}
	return func() {
		switch grace := cmp.Or(o.Grace, 4*time.Second); {
		case d.node != nil && !d.node.Leased():
			within(0, app.engine.Stop)
		case d.node == nil || d.node.Alone():
			within(grace, app.engine.Stop)
		default:
			stopSharing()
			var stopping sync.WaitGroup
			stopping.Go(func() { within(grace, func(ctx context.Context) { app.engine.HandOver(ctx, d.node.GiveUp) }) })
			var leading sync.WaitGroup
			for _, stop := range stopLeading {
				leading.Go(stop)
			}
			leading.Wait()
			d.node.GiveUpLead()
			stopping.Wait()
		}
	}, nil
}

func within(limit time.Duration, f func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	f(ctx)
}
