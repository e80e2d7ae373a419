package config

import (
	"cmp"
	"strings"
	"time"
)

const (
	defaultToolOutput = 1 << 20
	maxToolOutput     = 8 << 20
)

// Tool is a script or a lookup. Once loaded, it has every default applied.
type Tool struct {
	Name          string   `toml:"name" default:"required" doc:"The tool's name, such as pager.send: up to 64 letters, digits, hyphens, underscores and dots."`
	Description   string   `toml:"description" default:"required" doc:"What the tool does, for the model."`
	Command       []string `toml:"command" doc:"For a script: the program and its arguments. It runs with no shell, in this file's directory, with the input as JSON on stdin."`
	Prompt        string   `toml:"prompt" doc:"For a lookup: a template over the input, such as {{.query}}, that the model answers."`
	Tools         []string `toml:"tools" doc:"For a lookup: the read-only tools that it may use."`
	Schema        string   `toml:"schema" doc:"The JSON Schema of the input, as text. Its formats are checked and its defaults applied."`
	Level         string   `toml:"level" default:"operator" doc:"The least level that may call it: viewer, operator or admin."`
	Discriminator string   `toml:"discriminator" doc:"The string field of the input that tool:qualifier approval rules match."`
	ReadOnly      bool     `toml:"read_only" doc:"Whether it changes nothing. A lookup is always read-only."`
	Idempotent    bool     `toml:"idempotent" doc:"Whether it may run again, with the same ORCH_CALL_KEY, after a crash left a call in doubt."`
	Approval      *bool    `toml:"approval" default:"true unless read-only" doc:"Whether the agent's every call waits for a person. With false, the approval rules decide."`
	DryRun        bool     `toml:"dry_run" doc:"Whether the script makes its own preview: it is then run with ORCH_DRY_RUN=1, and must change nothing."`
	Env           []string `toml:"env" doc:"Names of the environment variables that the script gets. Their values are masked."`
	Timeout       Duration `toml:"timeout" default:"15s, or 25s for a lookup" doc:"How long a call may take."`
	MaxOutput     int      `toml:"max_output" default:"1048576" doc:"The most bytes of output, up to 8 MiB."`
}

// IsLookup reports whether the model answers the tool, and not a script.
func (t Tool) IsLookup() bool { return t.Prompt != "" }

// Held reports whether the agent's every call waits for a person.
func (t Tool) Held() bool {
	if t.Approval != nil {
		return *t.Approval
	}
	return !t.ReadOnly
}

func (f *file) checkTools(tools []Tool) {
	names := map[string]string{} // to the key that first had the name
	for i := range tools {
		t, table := &tools[i], element("tools", i)
		if f.rejected[table] {
			continue
		}
		switch key := child(table, "name"); {
		case t.Name == "":
			f.reject(key, `is required, as in name = "pager.send"`)
		case names[t.Name] != "":
			f.reject(key, "is a duplicate: %.64q is already used on line %d", t.Name, f.line(names[t.Name]))
		default:
			names[t.Name] = key
		}
		if t.Description == "" {
			f.reject(child(table, "description"), "is required: it tells the model what the tool does")
		}
		onlyFor := func(kind, key string, set bool) {
			if set {
				f.reject(child(table, key), "is only for a tool with a %s", kind)
			}
		}
		switch {
		case t.IsLookup() == (len(t.Command) > 0):
			f.reject(child(table, "command"), "or prompt must be set, and not both")
		case t.IsLookup():
			onlyFor("command", "env", len(t.Env) > 0)
			onlyFor("command", "dry_run", t.DryRun)
			t.ReadOnly, t.Timeout.Duration = true, cmp.Or(t.Timeout.Duration, 25*time.Second)
		default:
			onlyFor("prompt", "tools", len(t.Tools) > 0)
			f.checkProgram(table, t.Command, t.Env)
			t.Timeout.Duration = cmp.Or(t.Timeout.Duration, 15*time.Second)
		}
		f.checkCalls(table, &t.Level, &t.MaxOutput)
	}
}

// checkProgram checks a table's command and env. A program with no slash is left for PATH.
func (f *file) checkProgram(table string, command, env []string) {
	if key := child(table, "command"); command[0] == "" {
		f.reject(key, "must start with a program")
	} else if strings.Contains(command[0], "/") {
		command[0] = f.resolve(key, command[0])
	}
	for i, name := range env {
		f.checkVariable(element(child(table, "env"), i), name)
	}
}

func (f *file) checkCalls(table string, level *string, maxOutput *int) {
	*level, *maxOutput = cmp.Or(*level, "operator"), cmp.Or(*maxOutput, defaultToolOutput)
	f.checkChoice(child(table, "level"), level, "viewer", "operator", "admin")
	if *maxOutput < 1 || *maxOutput > maxToolOutput {
		f.reject(child(table, "max_output"), "must be from 1 to %d bytes", maxToolOutput)
	}
}
