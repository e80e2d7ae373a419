package modelerr

import (
	"net/textproto"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

const key = "sk-secret-0123456789"

var (
	provider = Provider{KeyEnv: "MY_KEY", Secrets: []string{key, "x1"}}
	now      = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
)

// classify takes status 0 for an error inside a stream.
func classify(status int, body string, header ...string) *Error {
	if status == 0 {
		return provider.Stream([]byte(body))
	}
	h := textproto.MIMEHeader{}
	for i := 0; i < len(header); i += 2 {
		h.Set(header[i], header[i+1])
	}
	return provider.Response(status, h, []byte(body), now)
}

func says(message string) string { return `{"error":{"message":"` + message + `"}}` }
func coded(code string) string   { return `{"error":{"message":"no","code":"` + code + `"}}` }
func typed(kind string) string {
	return `{"type":"error","error":{"type":"` + kind + `","message":"no"}}`
}

func quota(id string) string {
	return `[{"error":{"code":429,"message":"Over your quota; see billing.","status":"RESOURCE_EXHAUSTED","details":[` +
		`{"violations":[{"quotaId":"` + id + `"}]},{"retryDelay":"2.5s"}]}}]`
}

func TestCauses(t *testing.T) {
	type response struct {
		status int
		body   string
	}
	for want, responses := range map[cause][]response{
		rateLimited: {
			{429, coded("rate_limit_exceeded")}, {429, coded("slow_down")}, {429, ""}, {429, "<html>Slow</html>"},
			{429, says("Rate limit reached. Upgrade under billing for more quota.")}, {429, quota("RequestsPerMinute")},
			{429, `{"error":"Too many tokens; the maximum prompt length per minute is used up"}`},
			{0, `{"code":429}`}, {0, `{"code":"429"}`}, {0, typed("rate_limit_error")},
			{400, `{"error":{"message":"Provider returned error","metadata":{"raw":"{\"error\":{\"type\":\"rate_limit_error\"}}"}}}`},
		},
		dailyLimit: {{429, quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier")}},
		overBudget: {{413, coded("rate_limit_exceeded")}, {429, says("Request too large for m on tokens per min; reduce the length of the messages")}},
		noCredit: {
			{429, typed("insufficient_quota")}, {429, coded("credit_balance_exhausted")}, {429, coded("organization_spend_limit_exceeded")},
			{429, coded("organization_usage_limit_exceeded")}, {429, `{"error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`},
			{402, coded("invalid_request_error")}, {402, typed("insufficient_funds")}, {402, typed("billing_error")}, {0, typed("billing_error")},
			{400, says("Your credit balance is too low")}, {400, says("This workspace reached its spend limit")}, {400, says("You have reached your API usage limits")},
			{400, typed("budget_exceeded")}, {429, says("Budget has been exceeded! Current cost: 2")},
		},
		badKey: {
			{401, `{"error":"Unauthorized"}`}, {401, "<html></html>"}, {400, `[{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}]`},
			{400, says("API key not valid.")}, {400, `{"code":"Client specified an invalid argument","error":"Incorrect API key provided"}`}, {0, `{"code":401}`},
		},
		forbidden: {{403, says("Your input was flagged")}, {403, typed("insufficient_funds")}, {403, ""}},
		unknownModel: {
			{400, says("m is not a valid model ID")}, {400, `{"error":{"message":{"error":"Invalid model name passed in"},"code":"400"}}`},
			{400, `{"object":"error","type":"invalid_model"}`}, {404, coded("DeploymentNotFound")}, {403, coded("model_not_found")},
			{400, says("The model `m` does not exist")},
		},
		notFound: {{404, "404 page not found"}, {405, "<html></html>"}},
		noTools: {
			{404, says("No endpoints found that support tool use")}, {400, `{"object":"error","message":"auto needs --enable-auto-tool-choice"}`},
			{400, says("m does not support tools")}, {500, says("tools param requires --jinja flag")},
		},
		needsNewAPI:  {{400, `{"error":{"message":"Use /v1/responses.","param":"reasoning_effort"}}`}},
		badParameter: {{400, `{"error":{"code":"unsupported_value","param":"temperature"}}`}},
		unavailable: {
			{408, ""}, {500, says("invalid api key upstream")}, {503, coded("slow_down")}, {529, typed("overloaded_error")},
			{502, "<html>401 prompt is too long insufficient_quota</html>"}, {0, `"boom"`}, {0, coded("server_error")}, {0, `{"code":502}`}, {0, `{"code":1301}`},
		},
		badCall:  {{400, `{"error":{"code":"tool_use_failed","failed_generation":"the prompt is too long"}}`}, {0, coded("tool_use_failed")}},
		filtered: {{400, coded("content_filter")}, {0, coded("content_filter")}},
		rejected: {
			{400, says("no")}, {409, ""}, {422, `{"object":"error","message":{"detail":[{"type":"extra_forbidden"}]}}`}, {0, `{"code":400}`},
			{400, says("litellm.ContextWindowExceededError: Invalid 'input[3].call_id': string too long.")},
		},
		overflow: {
			{400, coded("context_length_exceeded")}, {400, says("Your input EXCEEDS THE CONTEXT WINDOW")},
			{400, `{"object":"error","message":"This model's maximum context length is 8 tokens"}`}, {400, says("prompt is too long: 9 > 8")},
			{413, typed("request_too_large")}, {413, `{"error":{"message":"Provider returned error","metadata":{"raw":"prompt is too long"}}}`},
			{400, `[{"error":{"message":"The input token count (9) exceeds the maximum (8)."}}]`}, {400, says("Please reduce the length of the messages")},
			{400, `{"error":"This model's maximum prompt length is 8"}`}, {400, says("litellm.ContextWindowExceededError")},
			{400, typed("exceed_context_size_error")}, {400, says("it exceeds the available context size")},
			{400, says("the input length exceeds the context length")}, {400, says("prompt too long")}, {413, "<html>Too large</html>"},
			{0, coded("context_length_exceeded")},
		},
	} {
		for _, r := range responses {
			got := classify(r.status, r.body)
			if !strings.HasPrefix(got.Message, want.what) || got.Kind != want.kind || got.Retry != want.retry || got.Overflow != (want == overflow) {
				t.Errorf("%d %s\n got %+v\nwant %s", r.status, r.body, *got, want.what)
			}
		}
	}
}

func TestFinishReasons(t *testing.T) {
	for reason, want := range map[string]Kind{
		"stop": "", "end_turn": "", "length": "", "error": ProviderUnavailable, "insufficient_system_resource": ProviderUnavailable,
		"MALFORMED_FUNCTION_CALL": ProviderUnavailable, "function_call_filter: MALFORMED_FUNCTION_CALL": ProviderUnavailable,
		"content_filter": Internal, "SAFETY": Internal,
	} {
		got := provider.Finish(reason)
		if (got == nil) != (want == "") || got != nil && (got.Kind != want || (got.Retry == Backoff) != (want == ProviderUnavailable)) {
			t.Errorf("%s gave %+v, want %q", reason, got, want)
		}
	}
}

func TestRetryHeaders(t *testing.T) {
	for _, c := range []struct {
		got   *Error
		retry Retry
		wait  time.Duration
	}{
		{classify(429, "", "Retry-After", "1", "retry-after-ms", "300"), Backoff, 300 * time.Millisecond},
		{classify(503, "", "Retry-After", "1.5"), Backoff, 1500 * time.Millisecond},
		{classify(429, "", "Retry-After", "Sat, 02 Jan 2027 03:04:35 GMT"), Backoff, 30 * time.Second},
		{classify(429, "", "Retry-After", "1e99"), Backoff, 365 * 24 * time.Hour},
		{classify(429, "", "Retry-After", "NaN", "Retry-After-Ms", "-1"), Backoff, 0},
		{classify(429, quota("PerMinute")), Backoff, 2500 * time.Millisecond},
		{classify(402, "", "Retry-After", "2"), Backoff, 2 * time.Second},
		{classify(429, typed("insufficient_quota"), "Retry-After", "2"), Never, 2 * time.Second},
		{classify(500, "", "X-Should-Retry", "false"), Never, 0},
	} {
		if c.got.Retry != c.retry || c.got.RetryAfter != c.wait {
			t.Errorf("got %+v, want policy %d and a wait of %s", *c.got, c.retry, c.wait)
		}
	}
}

func TestMessages(t *testing.T) {
	for body, want := range map[string]string{
		says("Wrong key: " + key):                                                                "(HTTP 401: Wrong key: [redacted]); put a valid key in MY_KEY",
		says(`Wrong key: \u0073` + key[1:]):                                                      "Wrong key: [redacted])",
		says("x1 is wrong, not x12"):                                                             "[redacted] is wrong, not x12",
		"<html><title>Sign in &amp; retry</title><p>long</p></html>":                             "(HTTP 401: a web page titled Sign in & retry)",
		says("upstream said <html><body>long"):                                                   "upstream said [a web page])",
		`{"error":{"message":"outer","metadata":{"raw":"{\"error\":{\"message\":\"inner\"}}"}}}`: ": inner)",
		`{"detail":[{"msg":"field required"}]}`:                                                  ": field required)",
		"":                                                                                       "(HTTP 401);",
	} {
		if got := classify(401, body).Message; !strings.Contains(got, want) {
			t.Errorf("%s gave %q, want %q in it", body, got, want)
		}
	}
}

func TestMessagesAreSafeToShow(t *testing.T) {
	part := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{key, "\xff", "\x1b[2J\n", strings.Repeat("é", 190), `{"error":"`, `"}`, "<"}))
	rapid.Check(t, func(t *rapid.T) {
		body := strings.Join(rapid.SliceOf(part).Draw(t, "body"), "")
		got := classify(rapid.SampledFrom([]int{0, 400, 401, 429, 500}).Draw(t, "status"), body).Message
		if len(got) > 700 || !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || strings.Contains(got, key[:8]) {
			t.Fatalf("unsafe message %q", got)
		}
	})
}
