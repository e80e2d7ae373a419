package proc

import "syscall"

// attributes has the command die with us, since a SIGKILL of our group no longer reaches it.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}
