// Package daemon puts the parts together, and starts and stops them in order.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"orchestrator/internal/broker"
	"orchestrator/internal/cluster"
	"orchestrator/internal/config"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/httpface"
	"orchestrator/internal/natsface"
	"orchestrator/internal/verify"
)

// Options are what `orchestrator serve` was given.
type Options struct {
	Config              *config.Config
	DataDir, HTTP, NATS string
	// Remote has a URL unless the server is embedded.
	Remote           broker.Remote
	Replicas         int
	Getenv           func(string) string
	Environ          []string
	WorkDir, Version string
	// Grace is how long turns in flight may go on at shutdown. Zero means 4 s.
	Grace time.Duration

	// describing assembles every operation, whether or not its backend is here, and touches nothing.
	describing bool
	doors      doors
	// socket is the HTTP port of the life before an eviction, so that callers wait and are not refused.
	socket *os.File
	node   *cluster.Node
}

// Daemon is a running daemon.
type Daemon struct {
	Client ClientFile
	// stops undo the steps of Start, and run in reverse.
	stops  []func()
	failed chan error
	socket *net.TCPListener
	// node is nil with the embedded server, which no other daemon can reach.
	node *cluster.Node
}

// maxStarts bounds the starts that lose their server while they read the index.
const maxStarts = 5

// Run serves until ctx ends, and then drains.
func Run(ctx context.Context, o Options) error {
	d, err := Start(ctx, o)
	for tries := 1; errors.Is(err, eventlog.ErrInterrupted) && tries < maxStarts; tries++ {
		slog.Warn("starting again", "why", err)
		d, err = Start(ctx, o)
	}
	for err == nil {
		var evicted <-chan struct{}
		if d.node != nil {
			evicted = d.node.Gone()
		}
		select {
		case <-evicted:
			d, err = d.startAfresh(ctx, o)
		case <-ctx.Done():
			slog.Info("draining")
			d.Stop()
			return nil
		case err = <-d.failed:
			d.Stop()
		}
	}
	return err
}

// startAfresh drops all that the daemon has in memory, since others have carried its work on.
func (d *Daemon) startAfresh(ctx context.Context, o Options) (_ *Daemon, err error) {
	slog.Warn("starting afresh", "why", cluster.ErrEvicted)
	o.socket, err = d.socket.File()
	if d.Stop(); err != nil {
		return nil, err
	}
	defer o.socket.Close()
	return backoff.RetryNotifyWithData(func() (*Daemon, error) { return Start(ctx, o) },
		backoff.WithContext(backoff.NewExponentialBackOff(backoff.WithMaxInterval(2*time.Second)), ctx),
		func(err error, _ time.Duration) { slog.Error("cannot rejoin the cluster yet", "error", err) })
}

// Stop drains the daemon and returns when all of it has ended.
func (d *Daemon) Stop() {
	for _, stop := range slices.Backward(d.stops) {
		stop()
	}
	d.stops = nil
}

func (d *Daemon) onStop(f func()) { d.stops = append(d.stops, f) }

// background runs f until the daemon stops, or until stop is called.
func (d *Daemon) background(f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f(ctx) })
	stop = func() { cancel(); running.Wait() }
	d.onStop(stop)
	return stop
}

// fail ends Run, unless another failure is about to.
func (d *Daemon) fail(err error) {
	select {
	case d.failed <- err:
	default:
	}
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
	d.socket = o.doors.socket
	d.onStop(o.doors.close)

	nats, log, err := d.openStore(ctx, dir, o)
	if err != nil {
		return nil, err
	}
	o.node = d.node
	app, err := assemble(ctx, log, o)
	if err != nil {
		return nil, err
	}
	d.onStop(app.model.Close)
	if err := d.load(ctx, app); err != nil {
		return nil, blameStore(ctx, o, err)
	}
	if err := dir.ensureAdmin(ctx, app.tokens); err != nil {
		return nil, err
	}
	app.tokens.OnAdminRotated = dir.rotated

	stopWork, err := d.startWork(ctx, app, o)
	if err != nil {
		return nil, err
	}
	if err := d.serve(ctx, app, nats, o, stopWork); err != nil {
		return nil, err
	}
	if d.Client, err = dir.publish(ClientFile{URL: o.doors.url, NATSURL: nats.URL(), CertificateSHA256: o.doors.pin}); err != nil {
		return nil, err
	}
	slog.Info("ready", "http", d.Client.URL, "nats", d.Client.NATSURL, "data", o.DataDir, "model", o.Config.Model.Name)
	if o.Config.Model.Name == "" {
		slog.Warn("no model is configured, so turns will fail; set name under [model], or ORCHESTRATOR_MODEL")
	}
	return d, nil
}

func (d *Daemon) openStore(ctx context.Context, dir *dataDir, o Options) (nats *broker.Broker, log *eventlog.Log, err error) {
	var tally *verify.Tally
	switch {
	case o.Remote.URL != "":
		nats, err = broker.Dial(ctx, o.Remote)
	case o.Replicas > 1:
		err = errors.New("--replicas needs a NATS cluster; give its address with --nats-url")
	default:
		if tally, err = d.guardStore(o.DataDir); err == nil {
			nats, err = broker.Embed(ctx, broker.Options{Dir: storeDir(o.DataDir), Listen: o.NATS, TLS: o.doors.natsTLS})
		}
	}
	if err != nil {
		return nil, nil, err
	}
	d.onStop(nats.Close)
	options := eventlog.Options{Replicas: o.Replicas, CacheFile: filepath.Join(o.DataDir, "cache.db")}
	if o.Remote.URL != "" {
		if err := d.join(ctx, nats, dir, o, &options); err != nil {
			return nil, nil, broker.ExplainReplicas(err, o.Replicas)
		}
	} else {
		options.Witness = tally
	}
	if log, err = nats.OpenLog(ctx, options); err != nil {
		return nil, nil, err
	}
	d.onStop(log.Close)
	if tally != nil {
		if err := tally.Compare(ctx, log); err != nil {
			return nil, nil, err
		}
	}
	return nats, log, nats.CheckDurable(ctx, log.Replicas())
}

func (d *Daemon) serve(ctx context.Context, app *app, nats *broker.Broker, o Options, stopWork func()) error {
	overNATS, err := natsface.Start(ctx, natsface.Config{Broker: nats, Registry: app.registry, Tokens: app.tokens, Feed: app.feed,
		Sync: app.set.Sync, Node: d.node, Replicas: app.set.Log.Replicas()})
	if err != nil {
		return err
	}
	overHTTP := httpface.New(httpface.Config{Registry: app.registry, Tokens: app.tokens, Feed: app.feed,
		Ready: func() bool { return nats.Conn().IsConnected() && (d.node == nil || d.node.Leased()) }})
	overHTTP.Handle("GET /debug/pprof/{name}", profile)
	for _, mount := range app.mounts {
		mount(overHTTP)
	}
	server := &http.Server{Handler: app.fresh(overHTTP), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn)}
	for _, listener := range o.doors.listeners() {
		d.background(func(context.Context) {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				d.fail(fmt.Errorf("serve HTTP: %w", err))
			}
		})
	}
	d.onStop(func() {
		// Turns end before waits do, so that a caller who is waiting gets the answer.
		overHTTP.Drain()
		stopWork()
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
