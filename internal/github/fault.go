package github

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	gh "github.com/google/go-github/v93/github"

	"orchestrator/internal/fault"
	"orchestrator/internal/text"
)

// The codes of faults that come from GitHub.
const (
	CodeBadToken    = "github-bad-token"
	CodeForbidden   = "github-forbidden"
	CodeRateLimited = "github-rate-limited"
	CodeDown        = "github-down"
)

// failure is a fault that keeps its cause for Status and InDoubt, and out of its text.
type failure struct {
	fault *fault.Error
	cause error
}

func (f failure) Error() string   { return f.fault.Error() }
func (f failure) Unwrap() []error { return []error{f.fault, f.cause} }

// Status returns the HTTP status with which GitHub refused a request, or 0. It sees through Fault.
func Status(err error) int {
	if e, ok := errors.AsType[*gh.ErrorResponse](err); ok && e.Response != nil {
		return e.Response.StatusCode
	}
	return 0
}

// InDoubt reports whether a request that failed may have been carried out. It sees through Fault.
func InDoubt(err error) bool {
	if f, ok := errors.AsType[failure](err); ok {
		err = f.cause
	} else if _, ok := errors.AsType[*fault.Error](err); ok {
		return false
	}
	_, notSent := errors.AsType[unsent](err)
	_, limited := limitOf(err)
	status := Status(err)
	return err != nil && !notSent && !limited && (status == 0 || status >= http.StatusInternalServerError)
}

func limitOf(err error) (limitError, bool) {
	if e, ok := errors.AsType[*gh.RateLimitError](err); ok {
		return limitError{e.Rate.Reset.Time}, true
	}
	if e, ok := errors.AsType[*gh.AbuseRateLimitError](err); ok {
		return limitError{time.Now().Add(cmp.Or(e.GetRetryAfter(), time.Minute))}, true
	}
	return errors.AsType[limitError](err)
}

// Fault turns an error of API into one for callers. Nil, a fault and a cancellation stay as they are.
func (r *Repo) Fault(err error) error {
	if _, ok := errors.AsType[*fault.Error](err); ok || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	f := r.explain(err)
	token, _ := r.account.held()
	f.Message = text.Line(text.NewMasker(token).Scrub(f.Message), 600)
	return failure{f, err}
}

func (r *Repo) explain(err error) *fault.Error {
	if e, ok := errors.AsType[credentialError](err); ok {
		return fault.Refused("%v", e).WithCode(CodeBadToken)
	}
	if e, ok := limitOf(err); ok {
		return fault.Refused("%v", e).WithCode(CodeRateLimited)
	}
	status := Status(err)
	if status == 0 {
		return fault.Refused("GitHub is down or cannot be reached at %s: %v", r.account.origin.Host, withoutURL(err)).WithCode(CodeDown)
	}
	e, _ := errors.AsType[*gh.ErrorResponse](err)
	said := fmt.Sprintf("%d %s", status, cmp.Or(e.Message, http.StatusText(status)))
	for _, detail := range e.Errors {
		said += "; " + cmp.Or(detail.Message, strings.TrimSpace(detail.Field+" "+detail.Code))
	}
	switch {
	case status == http.StatusUnauthorized && r.Config.AppID != 0:
		return fault.Refused("GitHub refused the App's token (%s); check app_id, the key in %s and this machine's clock", said, r.Config.PrivateKeyEnv).WithCode(CodeBadToken)
	case status == http.StatusUnauthorized:
		return fault.Refused("GitHub refused the token in %s (%s); it is wrong, expired or revoked", r.Config.TokenEnv, said).WithCode(CodeBadToken)
	case status == http.StatusForbidden:
		if needs := e.Response.Header.Get("X-Accepted-GitHub-Permissions"); needs != "" {
			said += "; the request takes the permission " + needs
		}
		return fault.Refused("GitHub does not permit this in %s (%s)", r.URL, said).WithCode(CodeForbidden)
	case status == http.StatusNotFound:
		return fault.Missing("GitHub has no such thing in %s, or the token may not see it (%s)", r.URL, said)
	case status == http.StatusConflict:
		return fault.Conflicts("GitHub refused (%s)", said)
	case status >= http.StatusInternalServerError:
		return fault.Refused("GitHub is down (%s); try again later", said).WithCode(CodeDown)
	}
	return fault.Refused("GitHub refused (%s)", said)
}

// withoutURL drops the address from an error of net/http, since a link can be a credential.
func withoutURL(err error) error {
	for {
		e, ok := errors.AsType[*url.Error](err)
		if !ok {
			return err
		}
		err = e.Err
	}
}
