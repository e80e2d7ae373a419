// Package approvals decides which calls wait for a person.
package approvals

import (
	"fmt"
	"slices"
	"strings"

	"orchestrator/internal/suggest"
)

// Override is the effect of an agent undoing what a person did, such as a
// pause. Any list of rules but the empty one holds it.
const Override = "override"

// Tool is what rules need to know of a tool.
type Tool struct {
	Name          string
	Discriminator string
	// Qualifiers are the values that the discriminator can take, or nil for any.
	Qualifiers []string
	// Held tools wait for a person whatever the list says.
	Held bool
}

// Rules is a list of `tool` and `tool:qualifier` entries. The zero value holds nothing.
type Rules struct {
	entries map[string]bool
	tools   map[string]bool
}

// Policy is the rules of every repository.
type Policy struct {
	Default Rules
	// Repos has the repositories with a list of their own, which replaces the default.
	Repos map[string]Rules
}

// For returns a repository's rules.
func (p Policy) For(repo string) Rules {
	if r, ok := p.Repos[repo]; ok {
		return r
	}
	return p.Default
}

// Parse reads a list in any letter case. An entry that can match nothing is
// inert, never an error, and comes back as a sentence that says why.
func Parse(list []string, tools []Tool) (r Rules, inert []string) {
	r = Rules{entries: map[string]bool{Override: len(list) > 0}, tools: map[string]bool{Override: len(list) > 0}}
	names := make([]string, len(tools))
	for i, t := range tools {
		if names[i] = t.Name; t.Held {
			r.entries[strings.ToLower(t.Name)], r.tools[strings.ToLower(t.Name)] = true, true
		}
	}
	for _, entry := range list {
		name, qualifier, qualified := split(entry)
		i := slices.IndexFunc(names, func(n string) bool { return strings.ToLower(n) == name })
		switch {
		case i < 0:
			nearest, _ := suggest.Nearest(name, names)
			inert = append(inert, fmt.Sprintf("%q names no tool; the nearest is %s", entry, nearest))
		case !qualified:
			r.entries[name], r.tools[name] = true, true
		case tools[i].Discriminator == "":
			inert = append(inert, fmt.Sprintf("%q has a qualifier, but %s has no discriminator; the nearest rule is %s", entry, name, name))
		case qualifier == "" || tools[i].Qualifiers != nil && !slices.ContainsFunc(tools[i].Qualifiers, func(q string) bool { return strings.ToLower(q) == qualifier }):
			nearest, _ := suggest.Nearest(qualifier, tools[i].Qualifiers)
			inert = append(inert, fmt.Sprintf("%q names no %s of %s; the nearest rule is %s", entry, tools[i].Discriminator, name, strings.TrimSuffix(name+":"+nearest, ":")))
		default:
			r.entries[name+":"+qualifier], r.tools[name] = true, true
		}
	}
	return r, inert
}

func split(entry string) (tool, qualifier string, qualified bool) {
	tool, qualifier, qualified = strings.Cut(strings.ToLower(entry), ":")
	return strings.TrimSpace(tool), strings.TrimSpace(qualifier), qualified
}

// Holding returns the rule that holds a call with these effects, or "".
func (r Rules) Holding(effects []string) string {
	for _, effect := range effects {
		tool, qualifier, _ := split(effect)
		if r.entries[tool] {
			return tool
		}
		if rule := tool + ":" + qualifier; r.entries[rule] {
			return rule
		}
	}
	return ""
}

// MayHold reports whether any call of the tool could be held, given the other
// tools whose effects it can have. If not, a call needs no preview.
func (r Rules) MayHold(tool string, effects []string) bool {
	return r.tools[strings.ToLower(tool)] || slices.ContainsFunc(effects, func(effect string) bool {
		other, _, _ := split(effect)
		return r.tools[other]
	})
}
