package tickets

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"orchestrator/internal/fault"
	"orchestrator/internal/suggest"
)

// Role is what a state means. Events store the role, so renaming a state leaves them valid.
type Role string

// The roles, which are also the default names.
const (
	Triage Role = "triage"
	Ready  Role = "ready"
	Doing  Role = "doing"
	Done   Role = "done"
)

var roles = []Role{Triage, Ready, Doing, Done}

// anyState lists the tickets of every state.
const anyState = "all"

// States names the four states. An empty name is the default one.
type States struct{ Triage, Ready, Doing, Done string }

// Names returns the names in the order that a ticket goes through them.
func (s States) Names() []string {
	names := make([]string, len(roles))
	for i, role := range roles {
		names[i] = s.Name(role)
	}
	return names
}

// Name returns what a role is called.
func (s States) Name(role Role) string {
	names := [...]string{s.Triage, s.Ready, s.Doing, s.Done}
	return cmp.Or(strings.TrimSpace(names[slices.Index(roles, role)]), string(role))
}

// Validate fails if a name could mean two things.
func (s States) Validate() error {
	for _, role := range roles {
		name := s.Name(role)
		if strings.EqualFold(name, anyState) {
			return fmt.Errorf("the %s state cannot be named %q, which lists every state", role, name)
		}
		for _, other := range roles {
			if other != role && (strings.EqualFold(name, s.Name(other)) || strings.EqualFold(name, string(other))) {
				return fmt.Errorf("the %s state cannot be named %q, which also means the %s state", role, name, other)
			}
		}
	}
	return nil
}

// role reads a state's name in any case. A role's own name still works after a
// rename, and no name at all is triage.
func (s States) role(name string) (Role, error) {
	if name == "" {
		return Triage, nil
	}
	name = strings.TrimSpace(name)
	for _, role := range roles {
		if strings.EqualFold(name, s.Name(role)) || strings.EqualFold(name, string(role)) {
			return role, nil
		}
	}
	return "", fault.Invalid("state: there is no state %q%s; the states are %s", name, suggest.Hint(name, s.Names()), strings.Join(s.Names(), ", "))
}

// effects are the rules on a tool that mean the role, however they spell it.
func (s States) effects(tool string, role Role) []string {
	return slices.Compact([]string{tool + ":" + string(role), tool + ":" + s.Name(role)})
}
