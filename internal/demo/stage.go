package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"orchestrator/internal/client"
	"orchestrator/internal/config"
	"orchestrator/internal/daemon"
	"orchestrator/internal/modeltest"
	"orchestrator/internal/proc"
	"orchestrator/internal/text"
)

// project has a real bug: a discount is taken off as a sum, and not as a percentage.
var project = map[string]string{
	"price.sh": `# price CENTS PERCENT prints what is left to pay after a discount.
price() { echo $(($1 - $2)); }
`,
	"test.sh": `. ./price.sh
status=0
check() {
	got=$(price "$2" "$3")
	if [ "$got" = "$4" ]; then
		echo "ok   $1"
	else
		echo "FAIL $1: price $2 $3 gave $got, want $4"
		status=1
	fi
}
check no_discount 2000 0 2000
check ten_percent_off 2000 10 1800
exit $status
`,
}

// stage is the demo's directory and processes. Nothing in it touches the user's own daemon or repositories.
type stage struct {
	program  string
	dir      string
	repo     config.Repo
	env      []string
	client   *client.Client
	children []*child
	servers  []*http.Server
	scripted bool // the stand-in plays the model
}

type child struct {
	*proc.Group
	name string
	file string // of its output
}

func newStage(program string) (*stage, error) {
	dir, err := os.MkdirTemp("", "orchestrator-demo-")
	if err != nil {
		return nil, err
	}
	s := &stage{program: program, dir: dir}
	s.env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc([]string{"ORCHESTRATOR_", "GIT_", "GITHUB_", "CI_", "BUILD_URL="}, func(p string) bool { return strings.HasPrefix(entry, p) })
	})
	s.env = append(s.env, "ORCHESTRATOR_DATA_DIR="+s.path("data"), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	s.client = client.New(func() (client.Endpoint, error) {
		file, err := daemon.ReadClientFile(s.path("data"))
		if err != nil {
			return client.Endpoint{}, client.Unreachable("the demo's daemon is not ready: %v", err)
		}
		return client.Endpoint{URL: file.URL, Token: file.Token, IfDown: "the demo's daemon has stopped"}, nil
	})
	return s, nil
}

func (s *stage) path(name string) string { return filepath.Join(s.dir, name) }

func (s *stage) close() error {
	for _, c := range slices.Backward(s.children) {
		if !c.exited() {
			c.Stop(time.Second)
		}
	}
	for _, server := range s.servers {
		server.Close()
	}
	return os.RemoveAll(s.dir)
}

func (s *stage) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = s.path("widgets"), s.env
	return cmd
}

func (s *stage) git(args ...string) (string, error) {
	settings := []string{"-c", "init.defaultBranch=main", "-c", "user.name=demo", "-c", "user.email=demo@example.com", "-c", "maintenance.auto=false"}
	out, err := s.command("git", append(settings, args...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("the demo needs git, and git %s failed: %w %s", args[0], err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// listen serves on a free local port until close, and returns the URL.
func (s *stage) listen(handler http.Handler) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	s.servers = append(s.servers, server)
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String(), nil
}

func (s *stage) makeRepo(ctx context.Context) error {
	if err := os.Mkdir(s.path("widgets"), 0o755); err != nil {
		return err
	}
	for name, content := range project {
		if err := os.WriteFile(filepath.Join(s.path("widgets"), name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "-m", "Add discounts"}} {
		if _, err := s.git(args...); err != nil {
			return err
		}
	}
	var ok bool
	if s.repo, ok = config.Checkout(ctx, s.path("widgets")); !ok {
		return errors.New("git cannot read the repository that it has just made")
	}
	return nil
}

// configure takes the model from cfg, and adds it to tables. With none there, it starts the stand-in.
func (s *stage) configure(cfg *config.Config, script func(context.Context, modeltest.Request) modeltest.Reply, tables map[string]any) error {
	m := cfg.Model
	if s.scripted = m.Name == ""; s.scripted {
		url, err := s.listen(modeltest.New(script))
		if err != nil {
			return err
		}
		m = config.Default().Model
		m.Name, m.API, m.BaseURL, m.APIKeyEnv = "stand-in", config.APIChat, url+"/v1", "ORCHESTRATOR_STAND_IN_KEY"
	} else {
		s.env = append(s.env, m.APIKeyEnv+"="+os.Getenv(m.APIKeyEnv))
	}
	s.env = append(s.env, "OPENAI_BASE_URL="+m.BaseURL) // it may hold credentials, which belong in no file
	table := map[string]any{"name": m.Name, "api": m.API, "api_key_env": m.APIKeyEnv, "max_retries": m.MaxRetries,
		"idle_timeout": m.IdleTimeout.Duration.String(), "context_tokens": m.ContextTokens}
	if m.ReasoningEffort != "" {
		table["reasoning_effort"] = m.ReasoningEffort
	}
	if m.Temperature != nil {
		table["temperature"] = *m.Temperature
	}
	if m.MaxOutputTokens != 0 {
		table["max_output_tokens"] = m.MaxOutputTokens
	}
	tables["model"] = table
	data, err := toml.Marshal(tables)
	if err != nil {
		return err
	}
	return os.WriteFile(s.path(config.DefaultFile), data, 0o600)
}

// start runs this program with its output going to a file.
func (s *stage) start(args ...string) (*child, error) {
	cmd := s.command(s.program, args...)
	c := &child{name: "orchestrator " + args[0], file: s.path(fmt.Sprint(len(s.children), ".log"))}
	out, err := os.Create(c.file)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	if c.Group, err = proc.Start(cmd); err == nil {
		s.children = append(s.children, c)
	}
	return c, err
}

// serve starts a daemon on free ports, and waits until it answers.
func (s *stage) serve(ctx context.Context) (*child, error) {
	d, err := s.start("serve", "--config", s.path(config.DefaultFile), "--http", "127.0.0.1:0", "--nats", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return d, d.while(ctx, func(ctx context.Context) error {
		return client.Retry(ctx, func() error {
			_, err := s.client.Session(ctx, sessionID)
			return err
		})
	})
}

func (c *child) exited() bool {
	select {
	case <-c.Exited:
		return true
	default:
		return false
	}
}

// while runs f, which needs the child alive.
func (c *child) while(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	go func() {
		select {
		case <-c.Exited:
			cancel()
		case <-ctx.Done():
		}
	}()
	err := f(ctx)
	if err != nil && c.exited() {
		return c.failure("ended early")
	}
	return err
}

// wait returns the child's exit code.
func (c *child) wait(ctx context.Context) (int, error) {
	select {
	case <-c.Exited:
		code, _ := c.Status()
		return code, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(stepTimeout):
		return 0, c.failure("did not end")
	}
}

func (c *child) failure(what string) error {
	return fmt.Errorf("`%s` %s. It said:\n%s", c.name, what, text.Tail(c.output(), 2000))
}

func (c *child) output() string {
	data, _ := os.ReadFile(c.file) // what is missing shows as nothing
	return string(data)
}
