package main

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// calmAcks is how many writes must be acknowledged between two waves.
	calmAcks = 50
	// startWait is how long a fault waits for a daemon that is starting, since one that works has more to lose.
	startWait = 500 * time.Millisecond
)

// injector carries a schedule out.
type injector struct {
	rig  *rig
	load *load

	mu   sync.Mutex
	done map[kind]int
	// harmed counts the servers under a fault. Two are the quorum.
	harmed   int
	since    time.Time
	noQuorum time.Duration
}

func (in *injector) run(ctx context.Context, waves [][]fault) error {
	for i, wave := range waves {
		if err := in.calm(ctx); err != nil {
			return err
		}
		slog.Info("wave", "number", i+1, "of", len(waves), "acknowledged", in.load.acks.Load())
		var faults errgroup.Group
		for _, f := range wave {
			faults.Go(func() error {
				if !sleep(ctx, f.at) {
					return ctx.Err()
				}
				return in.inject(ctx, f)
			})
		}
		if err := faults.Wait(); err != nil {
			return err
		}
	}
	return in.calm(ctx)
}

// calm waits until the cluster has recovered by itself, and done some work.
func (in *injector) calm(ctx context.Context) error {
	enough := in.load.acks.Load() + calmAcks
	if err := in.rig.awaitDaemons(ctx); err != nil {
		return err
	}
	return await(ctx, patience, "the cluster to take writes again", func() bool { return in.load.acks.Load() >= enough })
}

// inject returns once the fault is undone. The faults of one process take turns.
func (in *injector) inject(ctx context.Context, f fault) (err error) {
	switch {
	case f.kind == rollAll:
		err = in.roll(ctx)
	case f.kind == loseAcks:
		slog.Debug("fault", "what", f)
		in.rig.daemons[f.target].toLose.Add(1)
	case slices.Contains(serverKinds, f.kind):
		err = in.harmServer(ctx, f)
	default:
		err = in.harmDaemon(ctx, f)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if err == nil {
		in.done[f.kind]++
	}
	return err
}

// process is a daemon or a server.
type process interface {
	start() error
	signal(syscall.Signal)
	stop(syscall.Signal)
}

func (in *injector) harmDaemon(ctx context.Context, f fault) error {
	m := in.rig.daemons[f.target]
	m.busy.Lock()
	defer m.busy.Unlock()
	_ = await(ctx, startWait, m.name, m.up) // else it is hit as it starts
	return harm(ctx, f, m, m.links)
}

func (in *injector) harmServer(ctx context.Context, f fault) error {
	s := in.rig.servers[f.target]
	s.busy.Lock()
	defer s.busy.Unlock()
	in.count(1)
	defer in.count(-1)
	if f.kind == fillDisk {
		if err := s.fill(ctx, f.chance%2*(f.chance%4096)); err != nil { // no room at all, or room for part of a small file
			return err
		}
	}
	return harm(ctx, f, s, s.routes)
}

func harm(ctx context.Context, f fault, p process, links []*link) error {
	slog.Debug("fault", "what", f)
	defer slog.Debug("undone", "what", f)
	switch f.kind {
	case freezeDaemon, freezeServer:
		p.signal(syscall.SIGSTOP)
		sleep(ctx, f.length)
		p.signal(syscall.SIGCONT)
		return nil
	case cutDaemon, cutServer:
		for _, l := range links {
			l.cut()
			defer l.mend(f.chance%2 == 0)
		}
		sleep(ctx, f.length)
		return nil
	case fillDisk: // a server does not write again by itself once there is room
		sleep(ctx, f.length)
		p.stop(syscall.SIGKILL)
		return p.start()
	case termDaemon, termServer:
		p.stop(syscall.SIGTERM)
	default:
		p.stop(syscall.SIGKILL)
	}
	sleep(ctx, f.length)
	return p.start()
}

// roll restarts each process in turn, as an upgrade would.
func (in *injector) roll(ctx context.Context) error {
	for i := range size {
		if err := in.harmServer(ctx, fault{kind: termServer, target: i}); err != nil {
			return err
		}
		s := in.rig.servers[i]
		if err := await(ctx, patience, s.name+" to listen", func() bool { return s.addr("nats") != "" }); err != nil {
			return err
		}
		if err := in.harmDaemon(ctx, fault{kind: termDaemon, target: i}); err != nil {
			return err
		}
		if err := in.rig.awaitDaemons(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (in *injector) count(more int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.harmed > size/2 {
		in.noQuorum += time.Since(in.since)
	}
	in.harmed, in.since = in.harmed+more, time.Now()
}
