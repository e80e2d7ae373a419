package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/tidwall/gjson"
)

// Clients and peers learn no address but their proxies': the one that is advertised leads nowhere.
const serverConfig = `server_name: %s
host: 127.0.0.1
port: -1
ports_file_dir: %[2]q
jetstream { store_dir: %[2]q, sync_interval: always }
accounts {
  ORCH { jetstream: enabled, users: [{user: daemon, password: faults}] }
  SYS {}
}
system_account: SYS
cluster { name: faults, host: 127.0.0.1, port: -1, no_advertise: true, advertise: %q, routes: [%s] }
`

// natsServer is one nats-server, through all its lives.
type natsServer struct {
	name, binary, dir string
	// busy is held for the length of a fault.
	busy sync.Mutex
	// routes are the links to and from its peers.
	routes []*link
	life   atomic.Pointer[serverLife]
}

type serverLife struct {
	process *os.Process
	exited  chan struct{}
}

func (s *natsServer) configure(nowhere string, peers []string) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.dir, "nats.conf"), fmt.Appendf(nil, serverConfig, s.name, s.dir, nowhere, strings.Join(peers, ", ")), 0o600)
}

func (s *natsServer) logFile() string { return filepath.Join(s.dir, "server.log") }

func (s *natsServer) start() error {
	log, err := os.OpenFile(s.logFile(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.Command(s.binary, "-c", filepath.Join(s.dir, "nats.conf"))
	piped := struct{ io.Writer }{log} // so that a full disk does not silence it
	cmd.Stdout, cmd.Stderr = piped, piped
	if err := cmd.Start(); err != nil {
		log.Close()
		return err
	}
	life := &serverLife{cmd.Process, make(chan struct{})}
	s.life.Store(life)
	go func() {
		fmt.Fprintln(log, "ended:", cmd.Wait())
		log.Close()
		close(life.exited)
	}()
	return nil
}

// addr returns where the server listens now, for "nats" or "cluster", if it does.
func (s *natsServer) addr(kind string) string {
	life := s.life.Load()
	if life == nil || closed(life.exited) {
		return ""
	}
	ports, _ := os.ReadFile(filepath.Join(s.dir, fmt.Sprintf("%s_%d.ports", filepath.Base(s.binary), life.process.Pid))) // absent until it listens
	return strings.TrimPrefix(gjson.GetBytes(ports, kind+".0").Str, "nats://")
}

func (s *natsServer) signal(sig syscall.Signal) {
	if life := s.life.Load(); life != nil {
		_ = life.process.Signal(sig) // it may have ended
	}
}

// stop returns once the server has ended. One that does not heed the signal is killed.
func (s *natsServer) stop(sig syscall.Signal) {
	if life := s.life.Load(); life != nil {
		s.signal(sig)
		if !within(stopWait, life.exited) {
			s.signal(syscall.SIGKILL)
			<-life.exited
		}
	}
}

// fill has the kernel refuse the server's writes past an offset in any file, until it is restarted.
func (s *natsServer) fill(ctx context.Context, room int) error {
	life := s.life.Load()
	out, err := exec.CommandContext(ctx, "prlimit", "--pid", strconv.Itoa(life.process.Pid), "--fsize="+strconv.Itoa(room)).CombinedOutput()
	if err != nil && !closed(life.exited) {
		return fmt.Errorf("prlimit, from util-linux: %w: %s", err, out)
	}
	return nil
}

// refusedWrites counts the times that the server has complained of a full disk.
func (s *natsServer) refusedWrites() int {
	log, _ := os.ReadFile(s.logFile()) // absent if it never started
	return strings.Count(string(log), syscall.EFBIG.Error())
}
