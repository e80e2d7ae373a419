// Package daemon puts the parts together, and starts and stops them in order.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"orchestrator/internal/broker"
	"orchestrator/internal/config"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/httpface"
	"orchestrator/internal/natsface"
)

// Options are what `orchestrator serve` was given.
type Options struct {
	Config                       *config.Config
	DataDir, HTTP, NATS, NATSURL string
	Replicas                     int
	Getenv                       func(string) string
	Environ                      []string
	WorkDir                      string
	// Grace is how long turns in flight may go on at shutdown. Zero means 4 s.
	Grace time.Duration

	// describing assembles every operation, whether or not its backend is here, and touches nothing.
	describing bool
	doors      doors
}

// Daemon is a running daemon.
type Daemon struct {
	Client ClientFile
	// stops undo the steps of Start, and run in reverse.
	stops  []func()
	failed chan error
}

// Run serves until ctx ends, and then drains.
func Run(ctx context.Context, o Options) error {
	d, err := Start(ctx, o)
	if err != nil {
		return err
	}
	defer d.Stop()
	select {
	case <-ctx.Done():
		slog.Info("draining")
		return nil
	case err := <-d.failed:
		return err
	}
}

// Stop drains the daemon and returns when all of it has ended.
func (d *Daemon) Stop() {
	for _, stop := range slices.Backward(d.stops) {
		stop()
	}
	d.stops = nil
}

func (d *Daemon) onStop(f func()) { d.stops = append(d.stops, f) }

// background runs f until the daemon stops.
func (d *Daemon) background(f func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f(ctx) })
	d.onStop(func() { cancel(); running.Wait() })
}

// Start returns once the daemon is serving, and has written client.json.
func Start(ctx context.Context, o Options) (_ *Daemon, err error) {
	d := &Daemon{failed: make(chan error, 1)}
	defer func() {
		if err != nil {
			d.Stop()
		}
	}()
	dir, err := lockDataDir(o.DataDir)
	if err != nil {
		return nil, err
	}
	d.onStop(dir.unlock)
	if o.doors, err = listen(o); err != nil {
		return nil, err
	}
	d.onStop(func() { o.doors.http.Close() })

	nats, log, err := d.openStore(ctx, o)
	if err != nil {
		return nil, err
	}
	app, err := assemble(ctx, log, o)
	if err != nil {
		return nil, err
	}
	d.onStop(app.model.Close)
	if err := app.load(ctx); err != nil {
		return nil, err
	}
	d.Client = ClientFile{URL: o.doors.url, NATSURL: nats.URL(), CertificateSHA256: o.doors.pin}
	if d.Client.Token, err = dir.adminToken(ctx, app.tokens); err != nil {
		return nil, err
	}
	app.tokens.OnAdminRotated = func(secret string) { dir.rotated(d.Client, secret) }

	if err := d.startWork(ctx, app, o); err != nil {
		return nil, err
	}
	if err := d.serve(ctx, app, nats, o); err != nil {
		return nil, err
	}
	if err := dir.writeClient(d.Client); err != nil {
		return nil, err
	}
	slog.Info("ready", "http", d.Client.URL, "nats", d.Client.NATSURL, "data", o.DataDir, "model", o.Config.Model.Name)
	if o.Config.Model.Name == "" {
		slog.Warn("no model is configured, so turns will fail; set name under [model], or ORCHESTRATOR_MODEL")
	}
	return d, nil
}

func (d *Daemon) openStore(ctx context.Context, o Options) (nats *broker.Broker, log *eventlog.Log, err error) {
	switch {
	case o.NATSURL != "":
		nats, err = broker.Dial(ctx, o.NATSURL)
	case o.Replicas > 1:
		err = errors.New("--replicas needs a NATS cluster; give its address with --nats-url")
	default:
		nats, err = broker.Embed(ctx, broker.Options{Dir: filepath.Join(o.DataDir, "store"), Listen: o.NATS, TLS: o.doors.natsTLS})
	}
	if err != nil {
		return nil, nil, err
	}
	d.onStop(nats.Close)
	if err := nats.Claim(ctx); err != nil {
		return nil, nil, err
	}
	if log, err = eventlog.Open(ctx, nats.Conn(), eventlog.Options{Replicas: o.Replicas, CacheFile: filepath.Join(o.DataDir, "cache.db")}); err != nil {
		return nil, nil, err
	}
	d.onStop(log.Close)
	return nats, log, nats.CheckDurable(ctx, log.Replicas())
}

func (d *Daemon) startWork(ctx context.Context, app *app, o Options) error {
	rules, inert := app.rules(o.Config)
	app.held = rules
	for _, why := range inert {
		slog.Warn("an approval rule is inert", "why", why)
	}
	d.onStop(func() { app.stopTurns(0) })
	if err := app.engine.Start(ctx, rules); err != nil {
		return err
	}
	d.background(app.waker.Run)
	d.background(func(ctx context.Context) { upkeep(ctx, app.set) })
	if err := app.stand(ctx, o); err != nil {
		return err
	}
	for _, job := range app.jobs { // after the standing sessions, which must hear of what these do
		d.background(job)
	}
	return nil
}

func (d *Daemon) serve(ctx context.Context, app *app, nats *broker.Broker, o Options) error {
	overNATS, err := natsface.Start(ctx, natsface.Config{Broker: nats, Registry: app.registry, Tokens: app.tokens, Feed: app.feed})
	if err != nil {
		return err
	}
	overHTTP := httpface.New(httpface.Config{Registry: app.registry, Tokens: app.tokens, Feed: app.feed,
		Ready: nats.Conn().IsConnected})
	overHTTP.Handle("GET /debug/pprof/{name}", profile)
	for _, mount := range app.mounts {
		mount(overHTTP)
	}
	server := &http.Server{Handler: overHTTP, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn)}
	d.background(func(context.Context) {
		if err := server.Serve(o.doors.http); !errors.Is(err, http.ErrServerClosed) {
			d.failed <- fmt.Errorf("serve HTTP: %w", err)
		}
	})
	d.onStop(func() {
		// Turns end before waits do, so that a caller who is waiting gets the answer.
		overHTTP.Drain()
		app.stopTurns(cmp.Or(o.Grace, 4*time.Second))
		app.set.Drain()
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		overNATS.Drain(ctx)
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
	})
	return nil
}
