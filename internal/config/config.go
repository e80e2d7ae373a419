// Package config reads orchestrator.toml strictly, and finds the defaults that
// depend on where the program runs.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

const (
	// DefaultFile is read from the working directory when no file is named.
	DefaultFile = "orchestrator.toml"

	// APIChat and APIResponses are the values of Model.API.
	APIChat      = "chat"
	APIResponses = "responses"

	// ModeLive and ModeShadow are the values of Repo.Mode.
	ModeLive   = "live"
	ModeShadow = "shadow"

	maxFileKiB = 256
)

// Config is the daemon's configuration, with every default applied. The tags
// define the file's keys and their reference; `default` describes a default
// that is not a fixed value.
type Config struct {
	// Path is the absolute path of the file that was read, or empty if there was none.
	Path string `toml:"-"`

	Model        Model                 `toml:"model" doc:"The model that runs turns, on any OpenAI-compatible server."`
	Models       map[string]NamedModel `toml:"models" doc:"More models, each under a name of your choice. One with no base_url shares the address, key and API of [model]; one with a base_url gets a key only if it has api_key_env."`
	Orchestrator Orchestrator          `toml:"orchestrator" doc:"What wakes the agent, what it must ask before doing, and how much it may spend."`
	Server       Server                `toml:"server" doc:"What protects connections from other hosts. Without it, the daemon listens only on loopback."`
	Sandbox      Sandbox               `toml:"sandbox" doc:"How the agent's commands and build steps are isolated."`
	Tickets      Tickets               `toml:"tickets" doc:"What the four ticket states are called."`
	Routes       Routes                `toml:"routes" doc:"Which models do each task."`
	Tools        []Tool                `toml:"tools" doc:"Your own tools: a script, or a lookup that the model answers."`
	MCPServers   []MCPServer           `toml:"mcp_servers" doc:"MCP servers whose tools the agent gets."`
	Verifiers    []Verifier            `toml:"verifiers" doc:"Checks on the results of tools."`
	Retention    Retention             `toml:"retention" doc:"How long things are kept."`
	Notify       []Notify              `toml:"notify" doc:"Where to post when a person is needed."`
	Repos        []Repo                `toml:"repos" doc:"One table for each repository. With none, a daemon started in a git checkout serves that repository with a standing session named oncall."`
}

// Model says which model to call, and how.
type Model struct {
	Name             string   `toml:"name" default:"$ORCHESTRATOR_MODEL" doc:"The model's name at the provider. Without one the daemon runs, but turns fail."`
	BaseURL          string   `toml:"base_url" default:"$OPENAI_BASE_URL, else https://api.openai.com/v1" doc:"The root of the provider's API."`
	APIKeyEnv        string   `toml:"api_key_env" doc:"The name of the environment variable that holds the API key."`
	API              string   `toml:"api" default:"responses for api.openai.com, else chat" doc:"The wire protocol: chat (Chat Completions) or responses."`
	MaxRetries       int      `toml:"max_retries" doc:"How often a request is repeated after a transient failure, at most 100."`
	IdleTimeout      Duration `toml:"idle_timeout" doc:"How long a reply may stay silent before the request counts as failed."`
	ContextTokens    int      `toml:"context_tokens" doc:"The size of the model's context window."`
	ReasoningEffort  string   `toml:"reasoning_effort" default:"not sent" doc:"For reasoning models: none, minimal, low, medium, high, xhigh or max."`
	Temperature      *float64 `toml:"temperature" default:"not sent" doc:"Sampling temperature, from 0 to 2. Many reasoning models reject it."`
	MaxOutputTokens  int      `toml:"max_output_tokens" default:"not sent" doc:"The most tokens in one reply."`
	InputPrice       *float64 `toml:"input_price" default:"unknown" doc:"The price of a million input tokens, in any one currency."`
	CachedInputPrice *float64 `toml:"cached_input_price" default:"input_price" doc:"The price of a million input tokens that the provider had cached."`
	OutputPrice      *float64 `toml:"output_price" default:"unknown" doc:"The price of a million output tokens."`
}

// Orchestrator holds the agent's rules and limits.
type Orchestrator struct {
	Approvals           []string `toml:"approvals" doc:"Calls that wait for a person, each written as tool or tool:qualifier. A list replaces the default, and an empty list holds nothing."`
	ApprovalTimeout     Duration `toml:"approval_timeout" doc:"How long a request waits for an answer before it expires as a denial."`
	Wake                []string `toml:"wake" doc:"Up to 100 globs for the event types that wake a standing session."`
	MaxSteps            int      `toml:"max_steps" doc:"Model calls in one turn, after which it is suspended until a person continues it."`
	MaxWakeTurnsPerHour int      `toml:"max_wake_turns_per_hour" doc:"Turns that events may start in one session each hour. Further events wait and share a turn."`
	MaxTokensPerDay     int64    `toml:"max_tokens_per_day" doc:"Tokens that all sessions together may use in a UTC day. 0 means no limit."`
	MaxCostPerDay       float64  `toml:"max_cost_per_day" doc:"What all sessions together may cost in a UTC day. Every model then needs its prices."`
	FallbackModel       string   `toml:"fallback_model" doc:"The name of a model under [models], for retries while the main one is down."`
	PublicURL           string   `toml:"public_url" doc:"The address at which people reach the daemon, for links."`
	Skill               string   `toml:"skill" default:"built in" doc:"The path of a Markdown file that replaces the agent's instructions."`
	SecretsEnv          []string `toml:"secrets_env" doc:"Names of more environment variables whose values are masked, besides those whose names look secret. Values under 12 bytes are never masked."`
}

// Repo is a repository that the daemon serves.
type Repo struct {
	URL string `toml:"url" default:"required" doc:"The repository's origin, in any form that git takes, or its local path."`
	// Origin is the URL before it was normalised. It is what git can fetch, and
	// it may hold credentials: show and store URL instead.
	Origin      string             `toml:"-" json:"-"`
	Path        string             `toml:"path" doc:"A local git repository to work from."`
	Session     string             `toml:"session" doc:"The id of a standing session for this repository: 1 to 64 letters, digits, hyphens and underscores."`
	GitHub      *GitHub            `toml:"github" doc:"Connects the repository to GitHub's Actions, pull requests and Issues."`
	Tickets     string             `toml:"tickets" default:"builtin" doc:"Where its tickets are kept: builtin, or github for GitHub Issues."`
	Mode        string             `toml:"mode" default:"live" doc:"With shadow, the agent's writes are only previewed and recorded."`
	Approvals   []string           `toml:"approvals" default:"those of [orchestrator]" doc:"This repository's own approval rules, which replace the others."`
	Split       *bool              `toml:"split" default:"true" doc:"Whether the standing session hands each cause of failure to a session of its own."`
	Schedules   []session.Schedule `toml:"schedules" doc:"Messages that are posted to the standing session at set times."`
	Base        string             `toml:"base" default:"the repository's default branch" doc:"The branch that sandboxes and builds start from, and that builds merge into."`
	Setup       string             `toml:"setup" doc:"A shell command that runs once in each new sandbox and build workspace, with network."`
	Concurrency int                `toml:"concurrency" default:"1" doc:"How many tickets are built at once."`
	Steps       []Step             `toml:"steps" doc:"The steps that build a ready ticket, in order. With none, tickets are not dispatched."`
}

// Default returns the configuration for no file and an empty environment.
func Default() *Config {
	return &Config{
		Model: Model{
			BaseURL:       "https://api.openai.com/v1",
			APIKeyEnv:     "OPENAI_API_KEY",
			API:           APIResponses,
			MaxRetries:    3,
			IdleTimeout:   Duration{2 * time.Minute},
			ContextTokens: 128_000,
		},
		Retention: defaultRetention,
		Orchestrator: Orchestrator{
			Approvals: []string{
				"builds.control:abort", "builds.control:discard", "builds.control:auto-merge-on",
				"builds.answer:revise-spec", "builds.answer:dismiss",
				"repository.settings:auto-merge-default", "tickets.move:ready",
			},
			ApprovalTimeout: Duration{72 * time.Hour},
			Wake: []string{
				"escalation.raised", "phase.failed", "runner.setup-failed",
				"dispatch.failed", "pr.conflicted", "harvest.failed",
			},
			MaxSteps:            32,
			MaxWakeTurnsPerHour: 20,
			MaxTokensPerDay:     20_000_000,
		},
	}
}

// Load reads the file at path, or with an empty path DefaultFile if it exists.
// What the file leaves out comes from the environment and then from Default.
// The error has one line for each problem, as "file:line: what is wrong".
func Load(path string, getenv func(string) string) (*Config, error) {
	cfg, name := Default(), cmp.Or(path, DefaultFile)
	data, err := readFile(name)
	if err == nil {
		cfg.Path, err = filepath.Abs(name)
	} else if _, statErr := os.Lstat(name); path == "" && errors.Is(statErr, fs.ErrNotExist) {
		err = nil // Lstat, because a broken link is a config that was meant to be read.
	}
	if err != nil {
		return nil, fmt.Errorf("read config %s: %w", name, err)
	}

	f := &file{name: name, dir: filepath.Dir(cfg.Path), getenv: getenv}
	cfg.Model.BaseURL, cfg.Model.API = "", "" // their defaults depend on the environment and on each other
	if f.decode(data, cfg) {
		f.checkModels(cfg)
		f.checkOrchestrator(&cfg.Orchestrator)
		f.checkServer(&cfg.Server)
		f.checkSandbox(&cfg.Sandbox)
		f.checkTickets(&cfg.Tickets)
		f.checkRetention(&cfg.Retention)
		f.checkRoutes(cfg)
		f.checkTools(cfg.Tools)
		f.checkMCPServers(cfg.MCPServers)
		f.checkVerifiers(cfg.Verifiers)
		f.checkNotify(cfg.Notify)
		f.checkRepos(cfg.Repos)
	}
	if err := f.err(); err != nil {
		return nil, err
	}
	return cfg, nil
}

func readFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	defer f.Close()
	return text.Decode(f, maxFileKiB)
}

// defaultAPI picks Responses for OpenAI, whose newest models need it for tools,
// and for other servers the protocol that all of them speak.
func defaultAPI(baseURL string) string {
	if u, err := url.Parse(baseURL); err == nil && strings.HasSuffix("."+strings.ToLower(u.Hostname()), ".api.openai.com") {
		return APIResponses
	}
	return APIChat
}

// DefaultDataDir returns where the daemon keeps its state when no flag says.
func DefaultDataDir(getenv func(string) string) (string, error) {
	if dir := getenv("ORCHESTRATOR_DATA_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	if dir := getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) { // XDG says to ignore a relative one
		return filepath.Join(dir, "orchestrator"), nil
	}
	if home := getenv("HOME"); home != "" {
		return filepath.Join(home, ".local", "state", "orchestrator"), nil
	}
	return "", errors.New("no data directory, because HOME is not set; set ORCHESTRATOR_DATA_DIR")
}
