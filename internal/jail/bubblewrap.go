package jail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"orchestrator/internal/proc"
)

type bubblewrap struct {
	program      string
	view         []string
	path         string
	tmpBytes     string
	maxProcesses int
}

func newBubblewrap(program string, cfg Config) (b *bubblewrap, err error) {
	b = &bubblewrap{program: program, maxProcesses: cmp.Or(cfg.MaxProcesses, DefaultMaxProcesses),
		tmpBytes: strconv.Itoa(cmp.Or(cfg.TmpMiB, DefaultTmpMiB) << 20)}
	b.view, b.path, err = view(cfg)
	return b, err
}

func (b *bubblewrap) argv(c Command) []string {
	memory := func(at string) []string { return []string{"--size", b.tmpBytes, "--tmpfs", at} }
	writable := func(dir, at string) []string {
		if dir == "" {
			return memory(at)
		}
		return []string{"--bind", dir, at}
	}
	// With the shell as process 1, bubblewrap exits only after the kernel has killed all the others.
	args := slices.Concat([]string{b.program, "--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--hostname", "sandbox",
		"--die-with-parent", "--new-session", "--as-pid-1", "--info-fd", "3", "--args", "4", "--proc", "/proc", "--dev", "/dev"},
		memory("/dev/shm"), memory("/tmp"), b.view, writable(c.Dir, WorkDir), writable(c.Home, HomeDir))
	if c.In != "" {
		args = append(args, "--ro-bind", c.In, InDir)
	}
	if c.Out != "" {
		args = append(args, "--bind", c.Out, OutDir)
	}
	if c.Network {
		args = append(args, "--share-net")
	}
	// Root could otherwise write the kernel's settings, which takes no capability.
	args = append(args, "--ro-bind", "/proc/sys", "/proc/sys", "--remount-ro", "/dev", "--remount-ro", "/")
	return slices.Concat(args, []string{"--", "prlimit", "--core=0", "--nproc=" + strconv.Itoa(b.maxProcesses), "--"}, c.shell())
}

// environ is the arguments that set the environment. They go through a pipe, since
// a step's secrets are among them, and every user of the host can read a command line.
func (b *bubblewrap) environ(c Command) (string, error) {
	var args strings.Builder
	for _, entry := range append([]string{"PATH=" + b.path}, c.environ()...) {
		name, value, _ := strings.Cut(entry, "=")
		if strings.ContainsRune(entry, 0) { // it would start another argument
			return "", fmt.Errorf("the variable %q contains a NUL character", name)
		}
		args.WriteString("--setenv\x00" + name + "\x00" + value + "\x00")
	}
	return args.String(), nil
}

func (b *bubblewrap) run(ctx context.Context, c Command) (int, error) {
	environ, err := b.environ(c)
	if err != nil {
		return -1, err
	}
	argsEnd, args, err := os.Pipe()
	if err != nil {
		return -1, err
	}
	defer args.Close()
	defer argsEnd.Close()
	info, infoEnd, err := os.Pipe()
	if err != nil {
		return -1, err
	}
	defer info.Close()
	cmd := c.process(b.argv(c))
	cmd.Env, cmd.ExtraFiles = []string{}, []*os.File{infoEnd, argsEnd}
	group, err := proc.Start(cmd)
	infoEnd.Close()
	argsEnd.Close()
	if err != nil {
		return -1, fmt.Errorf("start bubblewrap: %w", err)
	}
	_, _ = args.WriteString(environ) // it fails only if bubblewrap has exited, which shows below
	args.Close()
	var started struct {
		Pid int `json:"child-pid"`
	}
	if err := json.UnmarshalDecode(jsontext.NewDecoder(info), &started); err != nil || started.Pid <= 0 {
		<-group.Exited
		return -1, errors.New("bubblewrap could not make a sandbox")
	}
	first, _ := os.FindProcess(started.Pid) // a handle, which a reused id cannot mislead
	defer first.Release()                   //nolint:errcheck // it cannot fail on Unix

	crowded := b.watch(ctx, started.Pid, group.Exited)
	_ = first.Signal(syscall.SIGKILL) // it has mostly exited by now
	<-group.Exited
	if crowded && c.Stderr != nil {
		fmt.Fprintf(c.Stderr, "\nsandbox: killed for running more than %d processes; see max_processes under [sandbox]\n", b.maxProcesses)
	}
	code, _ := group.Status()
	return code, nil
}

// watch waits for the command or ctx to end, or reports that the command has too many processes.
func (b *bubblewrap) watch(ctx context.Context, pid int, exited <-chan struct{}) (crowded bool) {
	var count <-chan time.Time
	if os.Getuid() == 0 { // the kernel exempts root from the limit that prlimit sets
		count = time.Tick(100 * time.Millisecond)
	}
	for {
		select {
		case <-exited:
			return false
		case <-ctx.Done():
			return false
		case <-count:
			if processes(pid) > b.maxProcesses {
				return true
			}
		}
	}
}

// processes counts those in the sandbox whose first process is pid.
func processes(pid int) (n int) {
	dir := fmt.Sprintf("/proc/%d/root/proc", pid)
	if _, err := os.Readlink(dir + "/self"); err == nil {
		return 0 // still the host's, because the sandbox is being built
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err == nil {
			n++
		}
	}
	return n
}
