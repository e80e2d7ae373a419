package githubissues

import (
	"encoding/base64"
	"regexp"
	"strings"

	"orchestrator/internal/tickets"
)

// joiner is invisible, and keeps GitHub from reading what it splits.
const joiner = "\u2060"

var (
	// live is what must stay text: an at sign that could start a mention, however spelt, and a marker's start.
	live   = regexp.MustCompile(`(?i)(?:^|[^a-z0-9])@+|&(?:#0*64|#x0*40|commat);|<!-- orchestrator`)
	marked = regexp.MustCompile(`<!-- orchestrator:ticket ([A-Z2-7]+) cause=([\w-]*) -->`)
)

func defuse(s string) string { return live.ReplaceAllString(s, "${0}"+joiner) }

func restore(s string) string { return strings.ReplaceAll(s, joiner, "") }

// mark returns a body as GitHub is to keep it.
func mark(body string, m tickets.Marker) string {
	if body = defuse(body); m.Token == "" {
		return body
	}
	return body + "\n\n<!-- orchestrator:ticket " + m.Token + " cause=" + base64.RawURLEncoding.EncodeToString([]byte(m.Cause)) + " -->"
}

// unmark splits the body of an issue that we filed.
func unmark(body string) (string, tickets.Marker) {
	at := marked.FindStringSubmatchIndex(body)
	if at == nil {
		return body, tickets.Marker{}
	}
	cause, _ := base64.RawURLEncoding.DecodeString(body[at[4]:at[5]]) // a damaged one is a cause that nothing has
	return strings.TrimSuffix(body[:at[0]], "\n\n") + body[at[1]:], tickets.Marker{Token: body[at[2]:at[3]], Cause: strings.ToValidUTF8(string(cause), "")}
}
