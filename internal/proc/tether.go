package proc

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// The watcher's stdin ends when this process does, even by SIGKILL.
const watch = `read -r group || exit; read -r _; kill -s KILL -- "-$group"`

// The command names its own group to the watcher before it runs. Were we to do so after
// starting it, a SIGKILL in between would leave its children running. Its arguments are not interpreted.
const announce = `echo $$ >&3 || exit; unset PWD OLDPWD SHLVL; exec "$@" 3>&-`

// StartTethered is Start for a group of which nothing may outlive this process.
// The caller must call kill, which ends what is left and waits for the command.
func StartTethered(cmd *exec.Cmd) (g *Group, kill func(), err error) {
	watcher := exec.Command("/bin/sh", "-c", watch)
	watcher.Env, watcher.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
	watched, tether, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer watched.Close()
	watcher.Stdin = watched
	if err = watcher.Start(); err != nil {
		_ = tether.Close()
		return nil, nil, err
	}
	cut := func() {
		_ = tether.Close()
		_ = watcher.Wait() // it fails when nothing was left to kill
	}
	cmd.Args = append([]string{"sh", "-c", announce, "sh", cmd.Path}, cmd.Args[1:]...)
	cmd.Path, cmd.ExtraFiles = "/bin/sh", []*os.File{tether}
	if g, err = Start(cmd); err != nil {
		cut()
		return nil, nil, err
	}
	return g, sync.OnceFunc(func() {
		g.Signal(syscall.SIGKILL)
		cut()
		<-g.Exited
	}), nil
}
