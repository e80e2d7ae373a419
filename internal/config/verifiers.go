package config

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// EveryTool, among a verifier's tools, stands for all of the agent's.
const EveryTool = "*"

// Verifier is one check on results.
type Verifier struct {
	Name    string   `toml:"name" default:"required" doc:"Its name in verdicts: letters, digits, dots, hyphens and underscores."`
	Tools   []string `toml:"tools" default:"required" doc:"The operations whose results it checks. \"*\" is all of the agent's tools."`
	Order   int      `toml:"order" default:"0" doc:"Lower numbers run first, and equal ones in the order of the file."`
	Outcome string   `toml:"outcome" default:"block" doc:"What a failed check does: warn or block. For a command, warn turns its block into a warning."`
	Message string   `toml:"message" doc:"What the caller is told when the check fails."`
	Schema  string   `toml:"schema" doc:"A JSON Schema that the result must fit. Set exactly one of schema, match, reject and command."`
	Match   string   `toml:"match" doc:"A regular expression (RE2) that must occur in the result."`
	Reject  string   `toml:"reject" doc:"A regular expression (RE2) that must not occur in the result."`
	Command []string `toml:"command" doc:"A program and its arguments, run with no shell. It reads tool, input and result as JSON, and answers pass, warn or block."`
	Env     []string `toml:"env" doc:"Names of the environment variables that the command gets, besides PATH."`
}

var verifierName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

func (f *file) checkVerifiers(list []Verifier) {
	for i := range list {
		v, table := &list[i], element("verifiers", i)
		if f.rejected[table] {
			continue
		}
		if len(v.Tools) == 0 {
			f.reject(child(table, "tools"), `is required: name the tools to check, or write tools = ["*"]`)
		}
		v.Outcome = cmp.Or(v.Outcome, "block")
		f.checkChoice(child(table, "outcome"), &v.Outcome, "warn", "block")
		f.checkVerifierKind(table, v)

		// Entries may share a name to put one check on several lists of tools.
		differs := func(other Verifier) bool {
			other.Tools = v.Tools
			return other.Name == v.Name && !reflect.DeepEqual(other, *v)
		}
		if key := child(table, "name"); !verifierName.MatchString(v.Name) {
			f.reject(key, "must be 1 to 64 letters, digits, dots, hyphens and underscores")
		} else if j := slices.IndexFunc(list[:i], differs); j >= 0 {
			f.reject(key, "is already used on line %d, for another check", f.line(child(element("verifiers", j), "name")))
		}
	}
}

func (f *file) checkVerifierKind(table string, v *Verifier) {
	kinds := []bool{v.Schema != "", v.Match != "", v.Reject != "", len(v.Command) > 0}
	if len(slices.DeleteFunc(kinds, func(set bool) bool { return !set })) != 1 {
		f.reject(table, "needs exactly one of schema, match, reject and command")
	}
	for _, p := range [][2]string{{"match", v.Match}, {"reject", v.Reject}} {
		if _, err := regexp.Compile(p[1]); err != nil {
			why, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "error parsing regexp: "), ":")
			f.reject(child(table, p[0]), "of verifier %.64q is not a valid pattern: %s", v.Name, why)
		}
	}
	if len(v.Command) > 0 {
		f.checkProgram(table, v.Command, v.Env)
	} else if len(v.Env) > 0 {
		f.reject(child(table, "env"), "is only for a verifier with a command")
	}
}
