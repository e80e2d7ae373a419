package modelerr

import (
	"regexp"
	"strings"
	"unicode"
)

const (
	maxQuote = 400
	mask     = "[redacted]"
)

// A gateway may quote the page that its own upstream gave it.
var embeddedPage = regexp.MustCompile(`(?is)<(!doctype|html|head|body)\b.*`)

// quotable makes a provider's words one short line with no secret in it.
// Masking comes before the cut, which could otherwise leave half a key.
func (p Provider) quotable(s string) string {
	for _, secret := range p.Secrets {
		s = redact(s, secret)
	}
	s = embeddedPage.ReplaceAllString(strings.ToValidUTF8(s, "\uFFFD"), "[a web page]")
	s = strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if len(s) > maxQuote {
		s = strings.ToValidUTF8(s[:maxQuote], "") + "…"
	}
	return s
}

// redact masks a short secret only as a whole word: a placeholder key such as
// "x" would otherwise shred the message.
func redact(s, secret string) string {
	switch {
	case secret == "":
		return s
	case len(secret) >= 6:
		return strings.ReplaceAll(s, secret, mask)
	}
	word := regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(strings.ToValidUTF8(secret, "")) + `(\b|\W|$)`)
	return word.ReplaceAllString(s, "${1}"+mask+"${2}")
}
