package modelerr

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Provider classifies the failures of one endpoint.
type Provider struct {
	// KeyEnv names the variable that holds the key, for advice.
	KeyEnv string
	// Secrets are masked wherever the provider's words are quoted.
	Secrets []string
}

// Header is the part of http.Header that classifying needs.
type Header interface{ Get(name string) string }

// Response classifies an HTTP response whose status is not a success.
func (p Provider) Response(status int, h Header, body []byte, now time.Time) *Error {
	r := parseReport(status, body)
	wait, asked := RetryAfter(h, now)
	e := p.fail(r.cause(), fmt.Sprintf("HTTP %d", status), r.message)
	e.RetryAfter = cmp.Or(wait, r.retryDelay)
	switch {
	case strings.EqualFold(h.Get("X-Should-Retry"), "false"):
		e.Retry = Never
	case status == 402 && asked:
		// OpenRouter holds credit for calls in flight, and says when it frees up.
		e.Retry = Backoff
	}
	return e
}

// Stream classifies an error that came inside a 200 response. The data is the
// event that holds it, or the error value alone.
func (p Provider) Stream(data []byte) *Error {
	r := parseReport(0, data)
	e := p.fail(r.cause(), "", r.message)
	e.RetryAfter = r.retryDelay
	return e
}

// Finish returns the failure that a finish reason stands for, or nil if the
// reply is usable.
func (p Provider) Finish(reason string) *Error {
	switch lower := strings.ToLower(reason); {
	case containsAny(lower, "malformed", "unexpected_tool_call", "error", "insufficient_system_resource", "abort"):
		return p.fail(unavailable, "", "finish reason "+reason)
	case containsAny(lower, "content_filter", "safety", "recitation", "prohibited_content", "blocklist", "spii"):
		return p.fail(filtered, "", "finish reason "+reason)
	}
	return nil
}

// Truncated reports whether a finish reason means that the output hit a limit.
func Truncated(reason string) bool {
	return containsAny(strings.ToLower(reason), "length", "max_tokens", "max_output_tokens", "context_window")
}

// Network is a connection that could not be made, broke or went silent.
func (p Provider) Network(detail string) *Error { return p.fail(unreachable, "", detail) }

// Broken is a reply that is cut short or cannot be decoded.
func (p Provider) Broken(detail string) *Error { return p.fail(unavailable, "", detail) }

// NotAPI is a successful response that is no model reply, such as a web page.
func (p Provider) NotAPI(body []byte) *Error {
	return p.fail(notAPI, "", parseReport(200, body).message)
}

// Redirect is a redirect that was not followed.
func (p Provider) Redirect(status int, to string) *Error {
	return p.fail(redirected, fmt.Sprintf("HTTP %d", status), to)
}

// BadKey is a key that is not worth sending; detail says why.
func (p Provider) BadKey(detail string) *Error { return p.fail(unusableKey, "", detail) }

func (p Provider) fail(c cause, status, detail string) *Error {
	detail = p.quotable(detail)
	if status != "" && detail != "" {
		status += ": "
	}
	message := c.what
	if quoted := status + detail; quoted != "" {
		message += " (" + quoted + ")"
	}
	keyEnv := cmp.Or(p.KeyEnv, "the variable that [model] api_key_env names")
	message += "; " + strings.ReplaceAll(c.advice, "$KEY", keyEnv)
	return &Error{Kind: c.kind, Message: message, Retry: c.retry, Overflow: c == overflow}
}
