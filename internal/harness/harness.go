// Package harness runs the real binary as a daemon and calls it, for the
// end-to-end tests and the benchmark.
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"orchestrator/internal/daemon"
)

// Build compiles the binary into dir, and returns its path.
func Build(dir string, flags ...string) (string, error) {
	return build(filepath.Join(dir, "orchestrator"), "orchestrator/cmd/orchestrator", flags...)
}

// BuildNATS is Build for the NATS server of go.mod.
func BuildNATS(dir string) (string, error) {
	return build(filepath.Join(dir, "nats-server"), "github.com/nats-io/nats-server/v2")
}

func build(binary, main string, flags ...string) (string, error) {
	args := append(append([]string{"build", "-o", binary}, flags...), main)
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return binary, nil
}

// Daemon is one daemon's directory and settings, and its process while it has one.
type Daemon struct {
	Binary, Dir string
	// Config, Args and Env apply from the next Start.
	Config    string
	Args, Env []string
	daemon.ClientFile

	process *os.Process
	exited  chan struct{}
	exit    error
}

// DataDir is where the daemon keeps its state.
func (d *Daemon) DataDir() string { return filepath.Join(d.Dir, "data") }

// Command prepares the binary to run as a client of the daemon.
func (d *Daemon) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(d.Binary, args...)
	cmd.Dir = d.Dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + d.Dir, "ORCHESTRATOR_DATA_DIR=" + d.DataDir(), "GORACE=atexit_sleep_ms=0"}, d.Env...)
	return cmd
}

// Launch starts the process without waiting for it to be ready.
func (d *Daemon) Launch() error {
	log, err := os.OpenFile(filepath.Join(d.Dir, "daemon.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	if err := os.WriteFile(filepath.Join(d.Dir, "orchestrator.toml"), []byte(d.Config), 0o600); err != nil {
		return err
	}
	os.Remove(filepath.Join(d.DataDir(), "client.json"))
	cmd := d.Command(append([]string{"serve", "--http", "127.0.0.1:0"}, d.Args...)...)
	if !slices.Contains(d.Args, "--nats-url") {
		cmd.Args = append(cmd.Args, "--nats", "127.0.0.1:0")
	}
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	d.process, d.exited = cmd.Process, exited
	go func() {
		d.exit = cmd.Wait()
		close(exited)
	}()
	return nil
}

// Ready waits for a launched daemon's client.json.
func (d *Daemon) Ready() error {
	for deadline := time.After(2 * time.Minute); ; {
		client, err := daemon.ReadClientFile(d.DataDir())
		if err == nil {
			d.ClientFile = client
			return nil
		}
		select {
		case <-d.exited:
			return fmt.Errorf("the daemon exited: %w\n%s", d.exit, d.Log())
		case <-deadline:
			return errors.New("the daemon did not become ready")
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// Start returns once the daemon is ready.
func (d *Daemon) Start() error {
	if err := d.Launch(); err != nil {
		return err
	}
	return d.Ready()
}

// PID is the process's id.
func (d *Daemon) PID() int { return d.process.Pid }

// Signal sends a signal without waiting.
func (d *Daemon) Signal(s syscall.Signal) { _ = d.process.Signal(s) } // it may have ended already

// Kill sends SIGKILL and waits for the process to end.
func (d *Daemon) Kill() {
	if d.process != nil {
		d.Signal(syscall.SIGKILL)
		<-d.exited
	}
}

// Wait returns how the process ended.
func (d *Daemon) Wait() error {
	<-d.exited
	return d.exit
}

// Log is what every run of the daemon has printed.
func (d *Daemon) Log() string {
	data, _ := os.ReadFile(filepath.Join(d.Dir, "daemon.log"))
	return string(data)
}

// In is an operation's input.
type In = map[string]any

// Reply is an HTTP response of the daemon.
type Reply struct {
	Status int
	gjson.Result
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16384}}

// Do calls an operation over HTTP as the admin. A string is sent as it is, and headers come in pairs.
func (d *Daemon) Do(ctx context.Context, op string, input any, headers ...string) (Reply, error) {
	body, err := json.Marshal(input)
	if raw, ok := input.(string); ok {
		body, err = []byte(raw), nil
	}
	if err != nil {
		return Reply{}, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.URL+"/v1/call/"+op, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	req.Header.Set("Authorization", "Bearer "+d.Token)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := client.Do(req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return Reply{resp.StatusCode, gjson.ParseBytes(data)}, err
}

// Call is Do where a failure is an error.
func (d *Daemon) Call(ctx context.Context, op string, input any, headers ...string) (gjson.Result, error) {
	r, err := d.Do(ctx, op, input, headers...)
	if err == nil && r.Status != http.StatusOK {
		err = fmt.Errorf("%s: %d %.500s", op, r.Status, r.Raw)
	}
	return r.Result, err
}
