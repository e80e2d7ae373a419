package github

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/fault"
)

// The states of Health.
const (
	Unknown     = "unknown"
	OK          = "ok"
	NoToken     = "no-token"
	BadToken    = "bad-token"
	NoAccess    = "no-access"
	RateLimited = "rate-limited"
	Down        = "down"
)

// Health is how the latest requests for a repository went.
type Health struct {
	State string `json:"state"`
	// Reason says what is wrong.
	Reason string `json:"reason,omitzero"`
}

// Health does no I/O.
func (r *Repo) Health() Health {
	if _, err := r.account.held(); err != nil {
		return Health{NoToken, err.Error()}
	}
	if until := r.account.limits.until(gh.CoreCategory); time.Now().Before(until) {
		return Health{RateLimited, limitError{until}.Error()}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.health.State == OK && r.denial != "" {
		return Health{NoAccess, r.denial}
	}
	return r.health
}

// Check asks GitHub for the repository's newest run, and says how that went.
func (r *Repo) Check(ctx context.Context) Health {
	_, _, err := r.API.Actions.ListRepositoryWorkflowRuns(ctx, r.Owner, r.Name, &gh.ListWorkflowRunsOptions{ListOptions: gh.ListOptions{PerPage: 1}})
	health := r.Health()
	if err != nil && (health.State == OK || health.State == Unknown) {
		return Health{Down, r.Fault(err).Error()}
	}
	return health
}

func (r *Repo) saw(req *http.Request, resp *http.Response, err error) {
	if _, limited := limitOf(err); limited || errors.Is(err, context.Canceled) {
		return
	}
	if err == nil && resp.StatusCode >= http.StatusBadRequest {
		err = gh.CheckResponse(resp) // which leaves the body to be read again
	}
	health, why := Health{State: OK}, ""
	if err = r.Fault(err); err != nil {
		switch why = err.Error(); {
		case fault.HasCode(err, CodeBadToken):
			health = Health{BadToken, why}
		case fault.HasCode(err, CodeDown):
			health = Health{Down, why}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.health = health
	// Any other 403 or 404 is about one thing, not about the repository.
	if health.State == OK && isRead(req) && strings.HasSuffix(req.URL.Path, "/actions/runs") {
		r.denial = why
	}
}
