package notify

import (
	"strings"

	"orchestrator/internal/text"
)

// maxQuote keeps a whole message under the 4,000 characters that Slack recommends.
const maxQuote = 3000

// message keeps the daemon's own words apart from those of a model, a build or a provider.
type message struct {
	head  string
	quote string
	foot  string
}

// gap is a zero-width space, which a reader does not see and a parser does not pass.
const gap = "\u200b"

// inert has Slack's three escapes. The rest is for services that also parse bare
// mentions and Markdown, and so that no address in the text becomes a link.
var inert = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;",
	"@", "@"+gap, "](", "]"+gap+"(", "]:", "]"+gap+":", "://", ":"+gap+"//", "```", "`"+gap+"`"+gap+"`"+gap)

// name makes a short outside text fit to stand among the daemon's words.
func name(s string) string { return inert.Replace(text.Line(s, 100)) }

// String marks every quoted line, so that none can pass for the daemon's.
func (m message) String() string {
	lines := []string{m.head}
	if quote := strings.TrimSpace(text.Clean(m.quote)); quote != "" {
		quote = "│ " + strings.NewReplacer("\n", "\n│ ", "\u2028", "\n│ ", "\u2029", "\n│ ").Replace(inert.Replace(text.Cut(quote, maxQuote)))
		if len(quote) > maxQuote {
			quote = text.Cut(quote, maxQuote)
			if i := strings.LastIndexAny(quote, "&;"); i >= 0 && quote[i] == '&' { // half an escape
				quote = quote[:i]
			}
			quote += "\n(Cut here. The session has all of it.)"
		}
		lines = append(lines, quote)
	}
	return strings.TrimSpace(strings.Join(append(lines, m.foot), "\n"))
}
