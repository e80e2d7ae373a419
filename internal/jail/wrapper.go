package jail

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"orchestrator/internal/proc"
)

// A wrapper is a command that isolates the command given after it.
type wrapper []string

// guard runs its arguments, and ends its whole process group when they end, or when descriptor 3 does, as
// it will if the daemon dies. TERM comes first, since a container's client has to pass it on.
const guard = `(trap '' TERM; read -r _ <&3; kill -TERM 0; sleep 2; kill -KILL 0) </dev/null >/dev/null 2>&1 &
trap : TERM
"$@" 3<&-
code=$?
kill -TERM 0
exit $code`

func (w wrapper) run(ctx context.Context, c Command) (int, error) {
	spare, err := os.MkdirTemp("", "orchestrator-wrapper")
	if err != nil {
		return -1, err
	}
	defer os.RemoveAll(spare)
	network := "none"
	if c.Network {
		network = "host"
	}
	fill := strings.NewReplacer("{dir}", cmp.Or(c.Dir, spare), "{home}", cmp.Or(c.Home, spare),
		"{in}", cmp.Or(c.In, spare), "{out}", cmp.Or(c.Out, spare), "{network}", network)
	argv := []string{"/bin/sh", "-c", guard, "wrapper"}
	for _, arg := range w {
		argv = append(argv, fill.Replace(arg))
	}

	lifeline, held, err := os.Pipe()
	if err != nil {
		return -1, err
	}
	defer held.Close()
	cmd := c.process(slices.Concat(argv, []string{"env"}, c.environ(), c.shell()))
	cmd.ExtraFiles, cmd.WaitDelay = []*os.File{lifeline}, time.Second
	// Only what a container's client needs to find its engine.
	cmd.Env = []string{}
	for _, name := range []string{"PATH", "HOME", "XDG_RUNTIME_DIR", "DOCKER_HOST"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	group, err := proc.Start(cmd)
	lifeline.Close()
	if err != nil {
		return -1, fmt.Errorf("start the wrapper: %w", err)
	}
	select {
	case <-group.Exited:
	case <-ctx.Done():
		held.Close()
		<-group.Exited
	}
	group.Signal(syscall.SIGKILL)
	code, _ := group.Status()
	return code, nil
}
