package main

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"orchestrator/internal/harness"
	"orchestrator/internal/logtest"
)

// stopWait is how long a process may take to heed SIGTERM.
const stopWait = time.Minute

// member is one daemon, through all its lives.
type member struct {
	name     string
	settings harness.Daemon
	links    []*link
	// busy is held for the length of a fault.
	busy sync.Mutex
	// serving is nil unless the daemon is up.
	serving atomic.Pointer[harness.Daemon]
	// toLose is how many more acknowledgements will be dropped.
	toLose, lost  atomic.Int64
	refusedStarts atomic.Int64

	mu      sync.Mutex
	life    *harness.Daemon // nil once it has been told to stop
	ended   chan struct{}
	mishaps []string
}

func (m *member) fate(subject string) logtest.Fate {
	if !strings.HasPrefix(subject, "log.") && !strings.HasPrefix(subject, "blob.") {
		return logtest.Pass
	}
	if n := m.toLose.Load(); n == 0 || !m.toLose.CompareAndSwap(n, n-1) {
		return logtest.Pass
	}
	m.lost.Add(1)
	return logtest.LoseReply
}

func (m *member) start() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.launch()
}

// launch is called with mu held.
func (m *member) launch() error {
	life, ended := m.settings, make(chan struct{})
	if err := life.Launch(); err != nil {
		return err
	}
	m.life, m.ended = &life, ended
	go func() {
		defer close(ended)
		m.supervise(&life)
	}()
	return nil
}

// supervise starts a daemon again as a service manager would. It may refuse to start without its store, but not end once it serves.
func (m *member) supervise(life *harness.Daemon) {
	served := life.Ready() == nil
	if served {
		m.serving.Store(life)
	}
	err := life.Wait()
	if m.serving.Store(nil); !served {
		time.Sleep(200 * time.Millisecond)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.life != life:
		return
	case served:
		m.mishaps = append(m.mishaps, fmt.Sprintf("%s exited on its own: %v", m.name, err))
	default:
		m.refusedStarts.Add(1)
	}
	if err := m.launch(); err != nil {
		m.mishaps = append(m.mishaps, fmt.Sprintf("%s cannot be started: %v", m.name, err))
	}
}

func (m *member) signal(sig syscall.Signal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.life.Signal(sig)
}

// stop returns once the daemon has ended.
func (m *member) stop(sig syscall.Signal) {
	m.mu.Lock()
	life, ended := m.life, m.ended
	m.life = nil
	m.mu.Unlock()
	if life == nil {
		return
	}
	if life.Signal(sig); !within(stopWait, ended) {
		life.Signal(syscall.SIGQUIT) // which leaves its stacks in the log
		<-ended
		m.mu.Lock()
		defer m.mu.Unlock()
		m.mishaps = append(m.mishaps, fmt.Sprintf("%s did not stop within %s of SIGTERM", m.name, stopWait))
	}
}

func (m *member) up() bool { return m.serving.Load() != nil }

// troubles lists what the daemon did that no fault excuses.
func (m *member) troubles() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	found, log := append([]string(nil), m.mishaps...), m.settings.Log()
	for _, sign := range []string{"DATA RACE", "panic:", "fatal error:"} {
		if strings.Contains(log, sign) {
			found = append(found, fmt.Sprintf("the log of %s has %q", m.name, sign))
		}
	}
	return found
}
