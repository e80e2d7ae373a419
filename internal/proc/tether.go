package proc

import (
	"fmt"
	"os/exec"
	"sync"
	"syscall"
)

// The watcher's stdin ends when this process does, even by SIGKILL.
const watch = `read -r group || exit; read -r _; kill -s KILL -- "-$group"`

// StartTethered is Start for a group of which nothing may outlive this process.
// The caller must call kill, which ends what is left and waits for the command.
func StartTethered(cmd *exec.Cmd) (g *Group, kill func(), err error) {
	watcher := exec.Command("/bin/sh", "-c", watch)
	watcher.Env, watcher.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
	tether, err := watcher.StdinPipe()
	if err == nil {
		err = watcher.Start()
	}
	if err != nil {
		return nil, nil, err
	}
	cut := func() {
		_ = tether.Close()
		_ = watcher.Wait() // it fails when nothing was left to kill
	}
	if g, err = Start(cmd); err != nil {
		cut()
		return nil, nil, err
	}
	_, _ = fmt.Fprintln(tether, g.Pid()) // kill does not rely on the watcher
	return g, sync.OnceFunc(func() {
		g.Signal(syscall.SIGKILL)
		cut()
		<-g.Exited
	}), nil
}
