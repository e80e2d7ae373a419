package modelerr

import (
	"regexp"
	"slices"
	"strings"
)

// A cause is one reason for a failure, with what to do about it.
type cause struct {
	kind         Kind
	retry        Retry
	what, advice string
}

var (
	unavailable = cause{ProviderUnavailable, Backoff, "the model provider failed", "try again later, or check the provider's status"}
	unreachable = cause{ProviderUnavailable, Backoff, "the connection to the model provider failed", "check that it is running and that [model] base_url is right"}

	rateLimited = cause{Exhausted, Backoff, "the model provider's rate limit was reached", "try again later, or raise the limit with the provider"}
	dailyLimit  = cause{Exhausted, Never, "the model provider's daily quota is spent", "wait for it to reset, or raise it with the provider"}
	overBudget  = cause{Exhausted, Never, "this one request is above the model provider's rate limit", "raise the limit with the provider, or lower [model] context_tokens"}
	noCredit    = cause{Exhausted, Never, "the model account has no credit or budget left", "add credit or raise the spend limit with the provider"}

	badKey      = cause{Credentials, Never, "the model provider refused the API key", "put a valid key in $KEY and restart the daemon"}
	unusableKey = cause{Credentials, Never, "there is no usable API key for the model", "put the key in $KEY and restart the daemon"}
	forbidden   = cause{Credentials, Never, "the model provider denied access", "check what the key in $KEY is allowed to do"}

	overflow     = cause{Configuration, Never, "the conversation is longer than the model's context window", "set [model] context_tokens to the model's real window, or start a new session"}
	unknownModel = cause{Configuration, Never, "the provider does not offer this model", "check [model] name or ORCHESTRATOR_MODEL"}
	notFound     = cause{Configuration, Never, "the provider has no such model or path", "check [model] name, base_url (it usually ends in /v1) and api"}
	notAPI       = cause{Configuration, Never, "the endpoint did not answer with a model reply", "check [model] base_url (it usually ends in /v1) and api"}
	redirected   = cause{Configuration, Never, "the endpoint redirects elsewhere", "if you trust that address, set [model] base_url to it"}
	noTools      = cause{Configuration, Never, "this model or server cannot call tools", "turn tool calling on in the server, or change [model] name"}
	needsNewAPI  = cause{Configuration, Never, "this model needs the Responses API", `set [model] api = "responses"`}
	badParameter = cause{Configuration, Never, "the model does not take one of its settings", "remove or change that setting in [model]"}

	badCall  = cause{Internal, Once, "the model wrote a malformed tool call", "try again, or use a model that is better at calling tools"}
	filtered = cause{Internal, Never, "the provider's content filter stopped the reply", "reword the message, or change the filter with the provider"}
	rejected = cause{Internal, Never, "the model provider rejected the request", "if it happens again, start a new session and report this message"}
)

// Markers are matched in the whole lower-case body, because gateways nest the
// real error in a string. "quota" and "billing" are not among them: passing
// rate limits use both words.
var (
	budgetMarkers = []string{"budget_exceeded", "budget has been exceeded", "exceededbudget"}
	moneyMarkers  = []string{
		"insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "usage_limit_exceeded",
		"spend_limit_reached", "insufficient_funds", "billing_error", "billing_hard_limit_reached",
		"credit balance is too low",
	}
	moneyProse = []string{"spend limit", "spending limit", "usage limit", "insufficient balance", "insufficient credits"}
	rateCodes  = []string{"rate_limit_exceeded", "rate_limit_error", "slow_down", "resource_exhausted", "too_many_requests"}
	keyMarkers = []string{
		"api_key_invalid", "invalid_api_key", "authentication_error", "api key not valid", "api key expired",
		"incorrect api key", "invalid api key",
	}
	modelMarkers = []string{
		"model_not_found", "deploymentnotfound", "invalid_model", "unknown_model", "model_decommissioned",
		"not a valid model", "invalid model", "unknown model", "no such model", "model not found", "model not exist",
	}
	toolMarkers = []string{
		"enable-auto-tool-choice", "does not support tools", "support tool use", "tool calling is not supported",
		"requires --jinja",
	}
	overflowMarkers = []string{
		"context_length_exceeded", "exceeds the context window", "maximum context length", "prompt is too long",
		"request_too_large", "reduce the length of the messages", "maximum prompt length",
		"contextwindowexceedederror", "exceed_context_size_error", "exceeds the available context size",
		"exceeds the context length", "prompt too long", "input is too long", "context size has been exceeded",
	}
	filterMarkers = []string{"content_filter", "content_policy_violation", "contentpolicyviolation"}
	settings      = []string{"temperature", "max_tokens", "max_completion_tokens", "max_output_tokens", "reasoning_effort", "reasoning.effort"}
)

var missingModel = regexp.MustCompile(`\bmodel:? \S+ (does not exist|(is |was )?not found)`)

// cause applies the rules in order. Status 0 is an error in a stream that gave
// no status of its own.
func (r report) cause() cause {
	ours := r.status < 500 && r.status != 408 // the request or the account may be at fault
	switch {
	case r.hasCode("tool_use_failed"): // first, since the body quotes the model
		return badCall
	case r.has(budgetMarkers...):
		return noCredit
	case r.status == 401:
		return badKey
	case r.status == 403 && r.has("model_not_found"):
		return unknownModel
	case r.status == 403:
		return forbidden
	case r.status == 402, r.has(moneyMarkers...):
		return noCredit
	case r.status == 429, ours && r.hasCode(rateCodes...):
		return r.rateLimit()
	case r.overflows():
		return overflow
	case r.has(toolMarkers...):
		return noTools
	case !ours:
		return unavailable
	}
	return r.requestFault()
}

func (r report) rateLimit() cause {
	switch {
	case r.status == 413, r.has("request too large"):
		return overBudget
	case r.daily:
		return dailyLimit
	}
	return rateLimited
}

func (r report) overflows() bool {
	if r.has("string too long", "string_above_max_length") && r.has("tool_call", "call_id") {
		return false // LiteLLM calls an over-long call id an overflow
	}
	return r.status == 413 || r.has(overflowMarkers...) || r.has("input token count") && r.has("exceeds the maximum")
}

// requestFault finds the causes that hide behind a plain 400.
func (r report) requestFault() cause {
	switch {
	case r.has(keyMarkers...):
		return badKey
	case r.has(moneyProse...):
		return noCredit
	case r.has(modelMarkers...), missingModel.MatchString(r.lower):
		return unknownModel
	case r.status == 404, r.status == 405, r.hasCode("not_found_error"):
		return notFound
	case r.has("v1/responses"):
		return needsNewAPI
	case r.has(filterMarkers...):
		return filtered
	case slices.Contains(settings, r.param):
		return badParameter
	case r.hasCode("permission_error", "permission_denied"):
		return forbidden
	case r.status == 0 && !r.hasCode("invalid_request_error", "invalid_prompt"):
		return unavailable
	case r.status >= 300 && r.status < 400:
		return redirected
	}
	return rejected
}

func (r report) has(markers ...string) bool { return containsAny(r.lower, markers...) }

func (r report) hasCode(codes ...string) bool {
	return slices.ContainsFunc(r.codes, func(c string) bool { return slices.Contains(codes, c) })
}

func containsAny(s string, markers ...string) bool {
	return slices.ContainsFunc(markers, func(m string) bool { return strings.Contains(s, m) })
}
