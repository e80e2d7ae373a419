package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"orchestrator/internal/text"
	"orchestrator/internal/tickets"
)

const (
	maxSteps       = 32
	maxRounds      = 100
	maxConcurrency = 64
	maxStateName   = 64
)

var stepName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.: -]{0,63}$`)

// Step is one step of a build.
type Step struct {
	Name      string   `toml:"name" default:"required" doc:"What the step is called in events and in on_fail."`
	Run       string   `toml:"run" default:"required" doc:"A shell command. It passes if it exits with 0, and what it changes is committed."`
	OnFail    string   `toml:"on_fail" doc:"The step to go back to when this one fails: an earlier one, or this one. Without it a failure blocks the build."`
	MaxRounds int      `toml:"max_rounds" default:"3" doc:"How often the build goes back to on_fail before it is blocked, at most 100."`
	Review    bool     `toml:"review" doc:"The step's failures are findings, which an answer may dismiss."`
	Check     *bool    `toml:"check" default:"told from what the step does" doc:"Whether the step runs again when the commit to merge is not the one that it passed on."`
	Timeout   Duration `toml:"timeout" default:"1h" doc:"How long the step may run before it is killed and fails."`
	Network   bool     `toml:"network" doc:"Lets the step use the network."`
	Env       []string `toml:"env" doc:"Names of the daemon's environment variables to pass to the step. Their values are masked in logs, unless under 12 bytes."`
}

// Tickets names the ticket states.
type Tickets struct {
	Triage string `toml:"triage" default:"triage" doc:"Where new tickets wait for a decision."`
	Ready  string `toml:"ready" default:"ready" doc:"Released to be built."`
	Doing  string `toml:"doing" default:"doing" doc:"Being built."`
	Done   string `toml:"done" default:"done" doc:"Closed."`
}

// StepEnv names the variables that any step is given. Their values count as secrets.
func (c *Config) StepEnv() (names []string) {
	for _, repo := range c.Repos {
		for _, step := range repo.Steps {
			names = append(names, step.Env...)
		}
	}
	return names
}

func (f *file) checkPipeline(table string, repo *Repo) {
	f.checkCount(child(table, "concurrency"), &repo.Concurrency, 1, maxConcurrency)
	list := child(table, "steps")
	if len(repo.Steps) > maxSteps {
		f.reject(element(list, maxSteps), "has %d steps, and the limit is %d", len(repo.Steps), maxSteps)
	}
	for i := range repo.Steps {
		if !f.rejected[element(list, i)] {
			f.checkStep(list, repo.Steps[:i+1])
		}
	}
}

// checkStep checks the last of the steps against those before it.
func (f *file) checkStep(list string, steps []Step) {
	last := len(steps) - 1
	step, key := &steps[last], func(name string) string { return child(element(list, last), name) }
	find := func(name string) int {
		return slices.IndexFunc(steps, func(s Step) bool { return strings.EqualFold(s.Name, name) })
	}
	switch first := find(step.Name); {
	case step.Name == "":
		f.reject(key("name"), `is required, as in name = "test"`)
	case !stepName.MatchString(step.Name):
		f.reject(key("name"), "must be 1 to 64 letters, digits, spaces and any of _.:- and start with a letter or digit")
	case first != last:
		f.reject(key("name"), "is already used on line %d; each step needs a name of its own", f.line(child(element(list, first), "name")))
	}
	if step.Run = strings.ReplaceAll(step.Run, "\r\n", "\n"); step.Run == "" {
		f.reject(key("run"), `is required, as in run = "make test"`)
	}
	switch target := find(step.OnFail); {
	case step.OnFail == "" && step.MaxRounds != 0:
		f.reject(key("max_rounds"), "needs on_fail, the step to go back to; to repeat this step, give its own name there")
	case step.OnFail == "":
	case target < 0:
		f.reject(key("on_fail"), "must be the name of this step or of one before it")
	default:
		step.OnFail = steps[target].Name
	}
	f.checkCount(key("max_rounds"), &step.MaxRounds, 3, maxRounds)
	step.Timeout.Duration = cmp.Or(step.Timeout.Duration, time.Hour)
	for i, name := range step.Env {
		f.checkVariable(element(key("env"), i), name)
	}
}

// checkCount gives a count that was left out its default. A written 0 is an error.
func (f *file) checkCount(key string, n *int, usual, most int) {
	if *n == 0 && f.lines[key] == 0 {
		*n = usual
	} else if *n < 1 || *n > most {
		f.reject(key, "must be from 1 to %d", most)
	}
}

func (f *file) checkTickets(t *Tickets) {
	for key, name := range map[string]string{"triage": t.Triage, "ready": t.Ready, "doing": t.Doing, "done": t.Done} {
		if text.Line(name, maxStateName) != name {
			f.reject(child("tickets", key), "must be one line of at most %d characters, with single spaces", maxStateName)
		}
	}
	if err := tickets.States(*t).Validate(); err != nil {
		f.reject("tickets", "has a name that is not usable: %v", err)
	}
}
