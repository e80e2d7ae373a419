// Package proc runs a command in a process group of its own, so that all that it starts can be signalled together.
package proc

import (
	"os/exec"
	"syscall"
	"time"
)

// Group is a running command and its descendants.
type Group struct {
	// Exited is closed when the command itself has ended. Its descendants may not have.
	Exited <-chan struct{}
	cmd    *exec.Cmd
}

// Start starts cmd in a new session. Unlike a background group of this session,
// it can still read a terminal that it inherits.
func Start(cmd *exec.Cmd) (*Group, error) {
	cmd.SysProcAttr = attributes()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Status has the outcome
	}()
	return &Group{Exited: exited, cmd: cmd}, nil
}

// Pid is the command's process id.
func (g *Group) Pid() int { return g.cmd.Process.Pid }

// Signal signals the whole group, and reports whether any of it is left. Do not
// call it long after Exited, when the id may have become another's.
func (g *Group) Signal(sig syscall.Signal) bool { return syscall.Kill(-g.Pid(), sig) == nil }

// Stop asks the group to end, kills what is left after grace, and returns once the command has exited.
func (g *Group) Stop(grace time.Duration) {
	g.Signal(syscall.SIGTERM)
	g.Signal(syscall.SIGCONT) // a stopped process would not see it
	// Only a parent can wait, so the rest of the group is polled.
	for deadline := time.Now().Add(grace); g.Signal(0); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.Signal(syscall.SIGKILL)
			break
		}
	}
	<-g.Exited
}

// Status returns, after Exited, the exit code as a shell gives it, and the signal that ended the command if one did.
func (g *Group) Status() (code int, killedBy syscall.Signal) {
	status := g.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 128 + int(status.Signal()), status.Signal()
	}
	return status.ExitStatus(), 0
}
