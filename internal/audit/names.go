package audit

import (
	"slices"
	"strings"
	"unicode"
)

// secrecy is what a field's name says of its value.
type secrecy int

const (
	open secrecy = iota
	// secretTexts hides strings alone: "tokens" can as well be a count, or a list of records.
	secretTexts
	secret
)

var (
	secretParts   = []string{"password", "passwd", "passphrase", "secret", "cookie", "credential", "authorization"}
	secretEndings = []string{"token", "apikey", "privatekey", "accesskey", "jwt"}
	secretWords   = []string{"key", "auth", "pwd", "pass", "pin", "otp", "bearer", "signature", "dsn"}
	pluralWords   = []string{"tokens", "keys"}
	// These say only in what form the thing before them is, as in private_key_pem.
	formWords = []string{"value", "string", "pem", "hex", "data", "header"}
	// These make a key an ordinary name.
	plainKeys    = []string{"public", "cache", "idempotency", "issue", "project", "partition", "sort"}
	contactParts = []string{"email", "e-mail", "phone", "mobile", "msisdn"}
)

func hasAny(s string, list []string, test func(s, entry string) bool) bool {
	return slices.ContainsFunc(list, func(entry string) bool { return test(s, entry) })
}

// lastWord splits at punctuation and at camelCase.
func lastWord(name string) string {
	name = strings.TrimRightFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })
	for i := len(name) - 1; i > 0; i-- {
		before, at := rune(name[i-1]), rune(name[i])
		if !unicode.IsLetter(before) || unicode.IsLower(before) && unicode.IsUpper(at) {
			return strings.ToLower(name[i:])
		}
	}
	return strings.ToLower(name)
}

func secrecyOf(name string) secrecy {
	lower, last := strings.ToLower(name), lastWord(name)
	switch {
	case slices.Contains(formWords, last) && len(last) < len(name) && strings.HasSuffix(lower, last) && len(lower) == len(name) && len(name) <= 128:
		return secrecyOf(name[:len(name)-len(last)])
	case last == "key" && hasAny(lower, plainKeys, strings.Contains):
		return open
	case hasAny(lower, secretParts, strings.Contains), hasAny(last, secretEndings, strings.HasSuffix), slices.Contains(secretWords, last):
		return secret
	case slices.Contains(pluralWords, last):
		return secretTexts
	}
	return open
}

func isContact(name string) bool {
	last := lastWord(name)
	return hasAny(strings.TrimSuffix(last, "s"), contactParts, strings.HasSuffix) || last == "tel" ||
		hasAny(last, []string{"number", "address"}, strings.HasPrefix) && hasAny(strings.ToLower(name), contactParts, strings.Contains)
}

// labels are the fields whose strings say which thing is meant, and are none of a session's text.
var labels = []string{"session", "id", "repo", "status", "decision", "tool", "type", "kind", "operator", "access", "turn",
	"actor", "face", "cursor", "since", "ts", "createdAt", "updatedAt", "expiresAt"}
