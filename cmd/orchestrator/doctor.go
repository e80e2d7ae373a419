package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"orchestrator/internal/broker"
	"orchestrator/internal/chat"
	"orchestrator/internal/client"
	"orchestrator/internal/config"
	"orchestrator/internal/daemon"
	"orchestrator/internal/fault"
	"orchestrator/internal/model"
	"orchestrator/internal/modelerr"
	"orchestrator/internal/registry"
	"orchestrator/internal/render"
	"orchestrator/internal/verify"
	"orchestrator/skills"
)

type verdict string

const (
	good    verdict = "ok"
	warning verdict = "warn"
	bad     verdict = "fail"
	skipped verdict = "skip"
)

var verdictStyles = map[verdict]render.Style{good: render.Green, warning: render.Yellow, bad: render.Red, skipped: render.Dim}

type check struct {
	Name   string  `json:"name"`
	Status verdict `json:"status"`
	Detail string  `json:"detail"`
	Fix    string  `json:"fix,omitzero"`
}

func (a *app) doctorCommand() *cobra.Command {
	var configFile string
	var remote broker.Remote
	var storeOnly, acceptLoss bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the set-up and the store, and say what to fix",
		Long: `Check the config, the data directory, the daemon, git, isolation, GitHub and the
model, which gets one tiny request. It reads this shell's environment, which may
not be the daemon's. The exit status is 1 if a check fails; a warning does not count.

It also reads the whole store: through the daemon if one is running, and else from
the data directory, or from the server that --nats-url names.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if acceptLoss {
				return a.acceptLoss(cmd.Context())
			}
			var checks []check
			report := func(found ...check) {
				for _, c := range found {
					if checks = append(checks, c); !a.json {
						a.showCheck(c)
					}
				}
			}
			if !storeOnly {
				a.examine(cmd.Context(), configFile, report)
			}
			report(a.checkCluster(cmd.Context())...)
			store, found := a.checkStore(cmd.Context(), remote.WithEnv(os.Getenv))
			report(found...)
			ok := !slices.ContainsFunc(checks, func(c check) bool { return c.Status == bad })
			a.show(struct {
				OK     bool           `json:"ok"`
				Checks []check        `json:"checks"`
				Store  *verify.Report `json:"store,omitzero"`
			}{ok, checks, store}, func() {})
			if !ok {
				return exitCode(exitFailure)
			}
			return nil
		},
	}
	configFlag(cmd, &configFile)
	cmd.Flags().BoolVar(&storeOnly, "store", false, "check only the store and the cluster")
	cmd.Flags().BoolVar(&acceptLoss, "accept-loss", false, "make a damaged embedded store usable without what it has lost; stop the daemon first")
	natsFlags(cmd, &remote, 0)
	cmd.MarkFlagsMutuallyExclusive("accept-loss", "nats-url")
	return cmd
}

func (a *app) showCheck(c check) {
	indent := strings.Repeat(" ", 22)
	a.out.Text(verdictStyles[c.Status], fmt.Sprintf("%-6s", c.Status))
	a.out.Linef(render.Plain, "%-16s%s", c.Name, strings.ReplaceAll(c.Detail, "\n", "\n"+indent))
	if c.Fix != "" {
		a.out.Linef(render.Bold, "%s%s", indent, c.Fix)
	}
}

func (a *app) examine(ctx context.Context, configFile string, report func(...check)) {
	cfg, err := loadConfig(configFile)
	if err != nil {
		report(check{"config", bad, err.Error(), "Correct the file. The skill, the rules, isolation and the model are checked once it loads."})
	} else {
		report(check{"config", good, cmp.Or(cfg.Path, "no file, so the defaults apply; `orchestrator init` writes one"), ""}, checkSkill(cfg), checkRules(cfg))
	}
	report(checkDataDir(a.dataDir), checkGit(ctx))
	report(a.checkDaemon(ctx)...)
	if err == nil {
		report(checkIsolation(ctx, cfg, a.dataDir))
		report(checkGitHub(ctx, cfg)...)
		report(checkModel(ctx, cfg)...)
	}
}

func checkSkill(cfg *config.Config) check {
	if _, err := skills.Operate(cfg.Orchestrator.Skill); err != nil {
		return check{"skill", bad, err.Error(), "Correct skill under [orchestrator], or remove it to use the built-in one."}
	}
	return check{"skill", good, cmp.Or(cfg.Orchestrator.Skill, "built in"), ""}
}

func checkRules(cfg *config.Config) check {
	const name = "approval rules"
	if inert, err := daemon.Inert(cfg); err != nil {
		return check{"tools", bad, err.Error(), "Correct the config; the daemon will not start as it is."}
	} else if len(inert) > 0 {
		return check{name, warning, strings.Join(inert, "\n"), "These hold nothing. Correct or remove them in approvals under [orchestrator]."}
	}
	if len(cfg.Orchestrator.Approvals) == 0 {
		return check{name, good, "none, so the agent acts without asking", ""}
	}
	return check{name, good, render.Count(len(cfg.Orchestrator.Approvals), "rule"), ""}
}

// checkDataDir leaves nothing behind: of a directory that is yet to be made, it tries the nearest parent.
func checkDataDir(flag string) check {
	const name, fix = "data directory", "Make it a directory that you can write, or choose another with --data-dir."
	dir, err := dataDir(flag, os.Getenv)
	if err != nil {
		return check{name, bad, err.Error(), fix}
	}
	for at, note := dir, ""; ; at, note = filepath.Dir(at), " (the daemon will create it)" {
		probe, err := os.CreateTemp(at, ".doctor")
		if errors.Is(err, fs.ErrNotExist) && at != filepath.Dir(at) {
			continue
		}
		if err != nil {
			return check{name, bad, fmt.Sprintf("cannot write in %s: %v", at, errors.Unwrap(err)), fix}
		}
		probe.Close()
		os.Remove(probe.Name())
		return check{name, good, dir + note, ""}
	}
}

func checkGit(ctx context.Context) check {
	version, err := exec.CommandContext(ctx, "git", "--version").Output()
	if err != nil {
		return check{"git", bad, err.Error(), "Install git, and put it on PATH."}
	}
	where := "not in a checkout, so commands need --repo"
	if repo, ok := config.Checkout(ctx, "."); ok {
		where = "this checkout is " + repo.URL
	}
	return check{"git", good, strings.TrimSpace(string(version)) + "; " + where, ""}
}

func checkIsolation(ctx context.Context, cfg *config.Config, dataFlag string) check {
	const name = "sandbox"
	dir, _ := dataDir(dataFlag, os.Getenv) // checkDataDir has reported on it
	if _, err := daemon.Jail(ctx, cfg, dir, os.Getenv); err != nil {
		return check{name, warning, "no isolation, so there are no sandbox tools and no build steps run", err.Error()}
	}
	detail := "bubblewrap isolates commands"
	if len(cfg.Sandbox.Wrapper) > 0 {
		detail = "the wrapper " + cfg.Sandbox.Wrapper[0] + " runs commands"
	}
	if cfg.Sandbox.Network {
		detail += ", with the host's network"
	}
	return check{name, good, detail, ""}
}

func (a *app) checkDaemon(ctx context.Context) []check {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	at, err := locate(a.dataDir, os.Getenv)
	if err == nil {
		_, err = client.Call[registry.Listing](ctx, a.client, "tools.list", client.Input{"module": "tools"})
	}
	up := check{"daemon", good, at.URL, ""}
	switch {
	case err == nil:
		return []check{up, {"token", good, "accepted", ""}}
	case fault.HasCode(err, fault.CodeUnauthenticated) && at.Token == "":
		return []check{{"daemon", skipped, at.URL + " cannot be asked without a token", ""}, {"token", bad, err.Error(), ""}}
	case fault.HasCode(err, fault.CodeUnauthenticated):
		return []check{up, {"token", bad, err.Error(), "An admin makes a new one with `orchestrator tokens create`."}}
	case client.IsKind(err, fault.Auth):
		return []check{up, {"token", good, "accepted, for reporting builds only", ""}}
	}
	// Before the first start there is no daemon yet, but one that the environment names should be there.
	status := bad
	if os.Getenv(envURL) == "" && fault.HasCode(err, client.CodeUnreachable) {
		status = warning
	}
	return []check{{"daemon", status, err.Error(), ""}, {"token", skipped, "needs the daemon", ""}}
}

func checkModel(ctx context.Context, cfg *config.Config) []check {
	m := daemon.ModelConfig(cfg.Model, os.Getenv)
	if m.Model.Name == "" {
		return []check{{"model", bad, "none is configured, so every turn would fail", "Set name under [model] in " + config.DefaultFile + ", or ORCHESTRATOR_MODEL."}}
	}
	m.MaxRetries = 0
	provider := model.New(m)
	defer provider.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	start := time.Now()
	// It offers a tool, since a server may refuse only the requests that do.
	_, err := provider.Complete(ctx, model.Request{Model: m.Model, Skill: model.NewText("This is a connection test."),
		Tools:   model.NewTools([]chat.ToolSpec{{Name: "ping", Description: "Does nothing.", Schema: []byte(`{"type":"object","properties":{}}`)}}),
		History: []chat.Message{{Role: chat.User, Text: "Reply with the one word: ok"}}}, nil)

	key := check{"model key", good, m.APIKeyEnv + " is set", ""}
	if m.APIKey == "" {
		key.Detail = m.APIKeyEnv + " is not set, and no request was refused for that"
	}
	where := m.Model.Name + " at " + m.Model.Endpoint
	failure, classified := errors.AsType[*modelerr.Error](err)
	switch {
	case err == nil:
		return []check{key, {"model", good, fmt.Sprintf("%s answered in %v", where, time.Since(start).Round(time.Millisecond)), ""}}
	case !classified:
		return []check{key, {"model", bad, where + " did not finish its answer within a minute", "Check that its server is up, and not overloaded."}}
	}
	why := daemon.Masker(cfg, os.Getenv, os.Environ()).Scrub(failure.Message)
	if failure.Kind == modelerr.Credentials {
		return []check{{"model key", bad, why, "Set " + m.APIKeyEnv + " to a valid key, here and where the daemon runs."}, {"model", skipped, where + " needs the key", ""}}
	}
	fix := "Check name, base_url and api under [model], and that the server is up."
	if failure.Kind == modelerr.Exhausted {
		fix = failure.Kind.Remedy()
	}
	return []check{key, {"model", bad, fmt.Sprintf("%s (%s): %s", where, failure.Kind, why), fix}}
}
