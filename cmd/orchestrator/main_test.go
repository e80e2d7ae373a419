package main

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/tidwall/gjson"

	"orchestrator/internal/daemon"
	"orchestrator/internal/modeltest"
)

// asMain makes the test binary the real program.
const asMain = "TEST_BINARY_IS_MAIN=1"

const (
	widgets  = "https://git.example.com/acme/widgets"
	deadline = time.Minute
)

func TestMain(m *testing.M) {
	if name, _, _ := strings.Cut(asMain, "="); os.Getenv(name) != "" {
		main()
	}
	os.Exit(m.Run())
}

// world is a user's shell in a checkout, with nothing of the machine's own set-up.
type world struct {
	*testing.T
	dir, data string
	env       []string
	daemon    *process
	model     *modeltest.Server
	// release lets a "wait" message be answered.
	release chan struct{}
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	home := t.TempDir()
	w := &world{T: t, dir: filepath.Join(home, "widgets"), data: filepath.Join(home, "data"), release: make(chan struct{})}
	w.env = []string{asMain, "PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + t.TempDir(), "ORCHESTRATOR_DATA_DIR=" + w.data,
		"GIT_CONFIG_NOSYSTEM=1", "GORACE=atexit_sleep_ms=0"}
	git := exec.Command("sh", "-ec", "git init -qb main widgets; cd widgets; git remote add origin git@git.example.com:Acme/Widgets.git;"+
		"git -c user.name=ci -c user.email=ci@example.com commit -q --allow-empty -m start")
	git.Dir, git.Env = home, w.env
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("git: %v: %s", err, out)
	}
	return w
}

// served is a world with a model and a daemon.
func served(t *testing.T) *world {
	w := newWorld(t)
	w.useModel(w.script)
	w.serve()
	return w
}

func (w *world) useModel(script func(context.Context, modeltest.Request) modeltest.Reply) {
	w.model = modeltest.New(script)
	server := httptest.NewServer(w.model)
	w.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		if bad := w.model.Violations(); len(bad) > 0 {
			w.Errorf("the model refused requests: %q", bad)
		}
	})
	w.env = append(w.env, "ORCHESTRATOR_MODEL=stand-in", "OPENAI_BASE_URL="+server.URL+"/v1")
}

// script does what the first word of the last message says.
func (w *world) script(ctx context.Context, r modeltest.Request) modeltest.Reply {
	verb, rest, _ := strings.Cut(strings.TrimSpace(r.LastUser()), " ")
	switch results := r.Results(); {
	case len(results) > 0 && strings.Contains(results[0], "denied"):
		return modeltest.Say("Refused: " + gjson.Get(results[0], "error").Str)
	case len(results) > 0:
		return modeltest.Say("Done.")
	case verb == "read":
		return modeltest.Calls(modeltest.Say("Looking."), modeltest.Call("builds.list", `{}`))
	case verb == "file": // held by the default rules
		return modeltest.Call("tickets.create", fmt.Sprintf(`{"title":%q,"body":"one\ntwo","state":"ready"}`, rest))
	case verb == "fail":
		return modeltest.Fail(401, `{"error":{"message":"Incorrect API key provided"}}`)
	case verb == "stall":
		return modeltest.Say("first words and then the rest of it").SilentAfter(4)
	case verb == "wait":
		select {
		case <-w.release:
		case <-ctx.Done():
		}
	}
	return modeltest.Say("You said: " + strings.TrimSpace(r.LastUser()))
}

func (w *world) serve(args ...string) {
	w.Helper()
	w.daemon = w.start(append([]string{"serve", "--http", "127.0.0.1:0", "--nats", "127.0.0.1:0"}, args...)...)
	w.daemon.stderr.await("ready")
}

func (w *world) kill() {
	w.daemon.signal(syscall.SIGKILL)
	w.daemon.wait()
}

func (w *world) clientFile() daemon.ClientFile {
	file, err := daemon.ReadClientFile(w.data)
	if err != nil {
		w.Fatal(err)
	}
	return file
}

// with returns the world with more in its environment.
func (w *world) with(env ...string) *world {
	other := *w
	other.env = slices.Concat(w.env, env)
	return &other
}

func (w *world) write(name, content string) {
	if err := os.WriteFile(filepath.Join(w.dir, name), []byte(content), 0o644); err != nil {
		w.Fatal(err)
	}
}

// screen collects output, for a test to wait on.
type screen struct {
	t       *testing.T
	mu      sync.Mutex
	text    strings.Builder
	read    int
	changed chan struct{}
}

func newScreen(t *testing.T) *screen { return &screen{t: t, changed: make(chan struct{}, 1)} }

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.changed <- struct{}{}:
	default:
	}
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// await waits for want to appear after what was last awaited.
func (s *screen) await(want string) {
	s.t.Helper()
	for timeout := time.After(deadline); ; {
		if i := strings.Index(s.String()[s.read:], want); i >= 0 {
			s.read += i + len(want)
			return
		}
		select {
		case <-s.changed:
		case <-timeout:
			s.t.Fatalf("never saw %q in:\n%s", want, s)
		}
	}
}

type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr *screen
	stdin          io.WriteCloser
	exited         chan struct{}
}

func (w *world) command(args ...string) *process {
	program, err := os.Executable()
	if err != nil {
		w.Fatal(err)
	}
	p := &process{t: w.T, cmd: exec.Command(program, args...), stdout: newScreen(w.T), stderr: newScreen(w.T), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = w.dir, w.env
	return p
}

func (p *process) started(err error) *process {
	if err != nil {
		p.t.Fatal(err)
	}
	go func() { _ = p.cmd.Wait(); close(p.exited) }()
	p.t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		if <-p.exited; strings.Contains(p.stderr.String(), "DATA RACE") {
			p.t.Error(p.stderr)
		}
	})
	return p
}

func (w *world) start(args ...string) *process {
	p := w.command(args...)
	p.cmd.Stdout, p.cmd.Stderr = p.stdout, p.stderr
	p.stdin, _ = p.cmd.StdinPipe()
	return p.started(p.cmd.Start())
}

// terminal starts the program on a terminal, whose screen is stdout.
func (w *world) terminal(args ...string) *process {
	p := w.command(args...)
	tty, err := pty.Start(p.cmd)
	p.started(err).stdin = tty
	go func() { _, _ = io.Copy(p.stdout, tty) }()
	w.Cleanup(func() { tty.Close() })
	return p
}

func (p *process) press(keys string)         { _, _ = io.WriteString(p.stdin, keys) }
func (p *process) signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

type result struct {
	t        *testing.T
	code     int
	out, err string
}

func (p *process) wait() result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(deadline):
		p.t.Fatalf("%q did not exit:\n%s\n%s", p.cmd.Args[1:], p.stdout, p.stderr)
	}
	return result{p.t, p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

func (w *world) pipe(stdin string, args ...string) result {
	w.Helper()
	p := w.start(args...)
	p.press(stdin)
	p.stdin.Close()
	return p.wait()
}

func (w *world) run(args ...string) result {
	w.Helper()
	return w.pipe("", args...)
}

func (w *world) ok(args ...string) result {
	w.Helper()
	return w.run(args...).exits(0)
}

// call calls an operation on the checkout's repository, with more members.
func (w *world) call(op, members string) result {
	w.Helper()
	return w.ok("call", op, `{"repo":"`+widgets+`"`+members+`}`)
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("exit code %d, want %d:\n%.4000s\n%s", r.code, code, r.out, r.err)
	}
	return r
}

func (r result) has(text string, wants []string) result {
	r.t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			r.t.Errorf("no %q where it belongs.\nstdout:\n%.4000s\nstderr:\n%s", want, r.out, r.err)
		}
	}
	return r
}

func (r result) prints(wants ...string) result { r.t.Helper(); return r.has(r.out, wants) }
func (r result) says(wants ...string) result   { r.t.Helper(); return r.has(r.err, wants) }

// get reads from stdout, which must be JSON and nothing else.
func (r result) get(path string) string {
	r.t.Helper()
	if !gjson.Valid(r.out) {
		r.t.Fatalf("stdout is not JSON:\n%s\n%s", r.out, r.err)
	}
	return gjson.Get(r.out, path).String()
}

// is checks pairs of a path and its value.
func (r result) is(pairs ...string) result {
	r.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := r.get(pairs[i]); got != pairs[i+1] {
			r.t.Errorf("%s is %q, want %q, in:\n%.4000s", pairs[i], got, pairs[i+1], r.out)
		}
	}
	return r
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
