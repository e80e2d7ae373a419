package tokens

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/event"
	"orchestrator/internal/fault"
)

// within reports whether a token for the repositories reaches no further than the caller.
func within(caller access.Principal, repos []string) bool {
	if len(repos) == 0 {
		return len(caller.Repos) == 0
	}
	return !slices.ContainsFunc(repos, func(repo string) bool { return !caller.Sees(repo) })
}

func errWider(caller access.Principal) error {
	return fault.Forbidden("%s may manage only tokens whose repos are among its own: %s", caller.Name, strings.Join(caller.Repos, ", "))
}

func checkExpiry(at, now time.Time) error {
	if !at.IsZero() && !at.After(now) {
		return fault.Invalid("expiresAt: %s has already passed", at.Format(time.RFC3339))
	}
	return nil
}

func (h *holder) create(caller access.Principal, in *createInput, hash string, now time.Time) (event.Plan, error) {
	switch {
	case !within(caller, in.Repos):
		return event.Plan{}, errWider(caller)
	case reserved(in.Name):
		return event.Plan{}, fault.Invalid("name: %s is reserved for the daemon's own sessions; choose another", access.Service)
	case h.revoked():
		return event.Plan{}, fault.Conflicts("%s was revoked, and a new token of that name would inherit its sessions; choose another name", h.Name)
	case h.exists():
		return event.Plan{}, fault.Conflicts("a token named %s exists; tokens.rotate gives it a new secret", h.Name)
	}
	reach := "every repository"
	if len(in.Repos) > 0 {
		reach = strings.Join(in.Repos, ", ")
	}
	e := &created{Name: in.Name, Level: in.Level, Repos: in.Repos, ExpiresAt: in.at(), Hash: hash}
	return plan(e, "Create the token %s, with %s access to %s.", in.Name, in.Level, reach), checkExpiry(e.ExpiresAt, now)
}

func (h *holder) rotate(caller access.Principal, in *rotateInput, hash string, now time.Time) (event.Plan, error) {
	if err := h.manageable(caller, in.Name); err != nil {
		return event.Plan{}, err
	}
	e := &rotated{Hash: hash, ExpiresAt: in.at()}
	switch {
	case h.revoked():
		return event.Plan{}, fault.Refused("%s was revoked; create a token under another name", h.Name)
	case in.ExpiresAt != nil && h.Daemon:
		return event.Plan{}, fault.Refused("%s is the daemon's own admin, which cannot expire; leave expiresAt out", h.Name)
	case in.ExpiresAt == nil && h.expired(now):
		return event.Plan{}, fault.Refused("%s has expired; give a new expiresAt to renew it", h.Name)
	case in.ExpiresAt == nil:
		e.ExpiresAt = h.ExpiresAt
	}
	return plan(e, "Replace the secret of %s and end its open connections.", h.Name), checkExpiry(e.ExpiresAt, now)
}

func (h *holder) revoke(caller access.Principal, name string) (event.Plan, error) {
	if err := h.manageable(caller, name); err != nil {
		return event.Plan{}, err
	}
	if h.Daemon {
		return event.Plan{}, fault.Refused("%s is the daemon's own admin and cannot be revoked; tokens.rotate ends its present secrets", h.Name)
	}
	p := plan(&revoked{}, "Revoke %s for good: its connections end and its sessions lose their access.", h.Name)
	if h.revoked() {
		p.Events, p.Preview.Summary = nil, "Do nothing, since "+h.Name+" is already revoked."
	}
	return p, nil
}

func (h *holder) manageable(caller access.Principal, name string) error {
	switch {
	case !h.exists():
		return fault.Missing("there is no token named %s; tokens.list has the names", name)
	case !within(caller, h.Repos):
		return errWider(caller)
	}
	return nil
}

func plan(e event.Payload, format string, args ...any) event.Plan {
	return event.Plan{Events: []event.Payload{e}, Proposal: event.Proposal{Preview: event.Preview{Summary: fmt.Sprintf(format, args...)}}}
}
