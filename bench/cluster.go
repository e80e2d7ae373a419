package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"orchestrator/internal/harness"
)

// cluster runs the same turns on the embedded server, and then on three daemons and three servers, all on this machine.
func (b *bench) cluster() error {
	if err := b.throughput("one daemon, embedded", b); err != nil {
		return err
	}
	b.Kill()
	b.Env = append(b.Env, "ORCHESTRATOR_NATS_PASSWORD="+rand.Text())
	urls, stop, err := b.natsCluster(3)
	defer stop()
	if err != nil {
		return err
	}
	var fleet []*bench
	for i := range 3 {
		peer := &bench{ctx: b.ctx, model: b.model, Daemon: &harness.Daemon{Binary: b.Binary, Dir: filepath.Join(b.Dir, fmt.Sprint("d", i)),
			Config: b.Config, Env: b.Env, Args: []string{"--nats-url", urls, "--replicas", "3"}}}
		defer peer.Kill()
		if err := errors.Join(os.Mkdir(peer.Dir, 0o700), peer.Start()); err != nil {
			return err
		}
		if fleet = append(fleet, peer); i != 1 {
			if err := b.throughput(fmt.Sprintf("%d of 3 daemons, on three servers", len(fleet)), fleet...); err != nil {
				return err
			}
		}
	}
	return nil
}

// throughput sends each turn to the next daemon, as a load balancer would. A session has five turns.
func (b *bench) throughput(what string, fleet ...*bench) error {
	var sent atomic.Int64
	turn := func(session string, i int) error {
		_, err := fleet[int(sent.Add(1))%len(fleet)].turn(session, repoOf(i), work)
		return err
	}
	const clients, length, warmUp, sessions = 64, 5, 64, 640
	run := func(n int) error {
		return b.parallel(clients, n, func(i int) (err error) {
			for id, left := b.newID(), length; left > 0 && err == nil; left-- {
				err = turn(id, i)
			}
			return err
		})
	}
	warmErr := run(warmUp)
	alone, aloneErr := median(101, func() (time.Duration, error) { return timed(func() error { return turn(b.newID(), 0) }) })
	took, err := timed(func() error { return run(sessions) })
	report(what, "%.0f turns a second from %d clients; one at a time, %s", sessions*length/took.Seconds(), clients, ms(alone))
	return errors.Join(warmErr, aloneErr, err)
}

// natsCluster starts servers with the config that the binary prints, and returns their addresses.
func (b *bench) natsCluster(n int) (urls string, stop func(), _ error) {
	var servers []*exec.Cmd
	stop = func() {
		for _, s := range servers {
			_, _ = s.Process.Kill(), s.Wait() // it ends with the signal
		}
	}
	binary, err := harness.BuildNATS(b.Dir)
	if err != nil {
		return "", stop, err
	}
	addresses, err := freeAddresses(2 * n)
	if err != nil {
		return "", stop, err
	}
	for i := range n {
		name := fmt.Sprint("n", i)
		config, err := b.Command("nats-config", "--name", name, "--listen", addresses[i], "--route-listen", addresses[n+i],
			"--routes", strings.Join(addresses[n:], ","), "--store-dir", filepath.Join(b.Dir, name)).Output()
		file := filepath.Join(b.Dir, name+".conf")
		server := exec.Command(binary, "-c", file)
		if err := errors.Join(err, os.WriteFile(file, config, 0o600)); err != nil {
			return "", stop, err
		} else if err := server.Start(); err != nil {
			return "", stop, err
		}
		servers = append(servers, server)
	}
	return strings.Join(addresses[:n], ","), stop, nil
}

func freeAddresses(n int) (addresses []string, _ error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses, nil
}
