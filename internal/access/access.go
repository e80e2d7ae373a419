// Package access says what a caller may do.
package access

import (
	"slices"

	"orchestrator/internal/fault"
)

// Level is how much a caller is trusted. The zero Level allows nothing.
type Level string

// Viewer < Operator < Admin. A Reporter stands apart: it may only report builds.
const (
	Reporter Level = "reporter"
	Viewer   Level = "viewer"
	Operator Level = "operator"
	Admin    Level = "admin"
)

// Service is the principal that owns standing sessions. No token can have its name.
const Service = "orchestrator"

// Covers reports whether l includes everything that need allows.
func (l Level) Covers(need Level) bool {
	switch l {
	case Admin:
		return true
	case Operator:
		return need != Admin
	case Viewer, Reporter:
		return need == l
	}
	return false
}

// Lower returns the level that both cover, which may be none.
func Lower(a, b Level) Level {
	switch {
	case a.Covers(b):
		return b
	case b.Covers(a):
		return a
	}
	return ""
}

// ParseLevel reads a level's name.
func ParseLevel(s string) (Level, error) {
	if l := Level(s); slices.Contains([]Level{Reporter, Viewer, Operator, Admin}, l) {
		return l, nil
	}
	return "", fault.Invalid("%.40q is not an access level; use viewer, operator, admin or reporter", s)
}

// Principal is a caller.
type Principal struct {
	Name  string
	Level Level
	Repos []string // normalised; empty means every repository
	// Credential is the hash of the secret that the caller showed. A session or a browser has none.
	Credential string `json:"-"`
}

// Sees reports whether the repository is within p's reach.
func (p Principal) Sees(repo string) bool {
	return len(p.Repos) == 0 || slices.Contains(p.Repos, repo)
}

// Reach fails unless the repository is within p's reach.
func (p Principal) Reach(repo string) error {
	if !p.Sees(repo) {
		return fault.Forbidden("%s has no access to that repository", p.Name)
	}
	return nil
}

// Require fails unless p has the level that what needs.
func (p Principal) Require(need Level, what string) error {
	switch {
	case p.Level.Covers(need):
		return nil
	case p.Level == "":
		return fault.Forbidden("%s needs %s access, and %s no longer has any", what, need, p.Name)
	}
	return fault.Forbidden("%s needs %s access, and %s is acting as %s", what, need, p.Name, p.Level)
}
