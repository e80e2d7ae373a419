package modelerr

import (
	"bytes"
	"cmp"
	"html"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxBody is how much of an error's body is worth reading.
const MaxBody = 256 << 10

// A report is what an error body says, whichever envelope it came in.
type report struct {
	status     int
	lower      string   // the body in lower case; empty for a web page
	codes      []string // each code, type and status, in lower case
	param      string
	message    string
	retryDelay time.Duration
	daily      bool
}

var pageTitle = regexp.MustCompile(`(?is)<title[^>]*>(.*?)</title>`)

func parseReport(status int, body []byte) report {
	body = bytes.TrimSpace(bytes.TrimPrefix(body[:min(len(body), MaxBody)], []byte("\uFEFF")))
	r := report{status: status}
	if bytes.HasPrefix(body, []byte("<")) {
		r.message = "a web page"
		if m := pageTitle.FindSubmatch(body); m != nil {
			r.message += " titled " + html.UnescapeString(string(m[1]))
		}
		return r
	}
	r.lower = strings.ToLower(string(body))
	r.read(string(body), 0)
	r.message = cmp.Or(r.message, strings.Join(r.codes, " "), string(body))
	return r
}

// read walks an error value from the outside in, so the innermost message wins.
// A string may itself hold JSON, as OpenRouter's metadata.raw does.
func (r *report) read(value any, depth int) {
	if depth > 12 {
		return
	}
	switch v := value.(type) {
	case string:
		var inner any
		if json.Unmarshal([]byte(v), &inner, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) == nil {
			r.read(inner, depth+1)
		} else if v != "" {
			r.message = v
		}
	case []any:
		for _, item := range v {
			r.read(item, depth+1)
		}
	case map[string]any:
		r.readFields(v)
		for _, key := range []string{"detail", "error", "message", "msg", "details", "violations", "metadata", "raw"} {
			r.read(v[key], depth+1)
		}
	}
}

func (r *report) readFields(fields map[string]any) {
	for _, key := range []string{"code", "type", "status", "status_code"} {
		number, _ := fields[key].(float64)
		if code, _ := fields[key].(string); code != "" {
			r.codes = append(r.codes, strings.ToLower(code))
			number, _ = strconv.ParseFloat(code, 64)
		}
		if r.status == 0 && number >= 400 && number < 600 {
			r.status = int(number)
		}
	}
	if param, ok := fields["param"].(string); ok {
		r.param = param
	}
	if delay, ok := fields["retryDelay"].(string); ok {
		r.retryDelay, _ = parseWait(strings.TrimSuffix(delay, "s"), time.Second)
	}
	if quota, ok := fields["quotaId"].(string); ok && containsAny(strings.ToLower(quota), "perday", "daily") {
		r.daily = true
	}
}

// RetryAfter returns the wait that the headers ask for, and whether they ask.
func RetryAfter(h Header, now time.Time) (time.Duration, bool) {
	if wait, ok := parseWait(h.Get("Retry-After-Ms"), time.Millisecond); ok {
		return wait, true
	}
	value := h.Get("Retry-After")
	if at, err := time.Parse(time.RFC1123, value); err == nil {
		return max(at.Sub(now), 0), true
	}
	return parseWait(value, time.Second)
}

func parseWait(number string, unit time.Duration) (time.Duration, bool) {
	const year = 365 * 24 * time.Hour // keeps the product from overflowing
	if n, err := strconv.ParseFloat(strings.TrimSpace(number), 64); err == nil && n >= 0 {
		return time.Duration(min(n*float64(unit), float64(year))), true
	}
	return 0, false
}
