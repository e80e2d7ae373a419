package text

import "strings"

// A class is a set of kinds of byte.
type class uint16

const (
	lower class = 1 << iota
	upper
	digit
	dash
	underscore
	slash
	padding // '+' and '='
	dot     // '.' and '~'
	space
	urlEnd // ends the host part of a URL in running text

	alnum  = lower | upper | digit
	base64 = alnum | slash | padding
)

var classes = func() (table [256]class) {
	for kind, members := range map[class]string{
		lower:      "abcdefghijklmnopqrstuvwxyz",
		upper:      "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
		digit:      "0123456789",
		dash:       "-",
		underscore: "_",
		slash:      "/",
		padding:    "+=",
		dot:        ".~",
		space:      " \t",
		urlEnd:     "/ \t\r\n\"`<>\\",
	} {
		for _, c := range []byte(members) {
			table[c] |= kind
		}
	}
	return table
}()

func (c class) has(b byte) bool { return classes[b]&c != 0 }

// run returns how many leading bytes of s are in c.
func (c class) run(s string) int {
	for i := range len(s) {
		if !c.has(s[i]) {
			return i
		}
	}
	return len(s)
}

// shapes lists the secrets that can be told by their look.
func shapes() []rule {
	rules := []rule{
		{prefix: pemBegin, match: privateKey},
		{prefix: "://", match: urlPassword},
	}
	for _, scheme := range []string{"Bearer", "bearer", "BEARER"} {
		rules = append(rules, rule{scheme, true, bearerToken})
	}
	for _, t := range []token{
		{prefixes: "orch_", word: true, body: alnum, valid: atLeast(40)},
		{prefixes: "ghp_ gho_ ghu_ ghs_ ghr_", body: alnum, valid: atLeast(30)},
		{prefixes: "github_pat_", body: alnum | underscore, valid: looksRandom},
		{prefixes: "sk-", word: true, body: alnum | dash | underscore, valid: looksRandom},
		{prefixes: "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-", body: alnum | dash, valid: func(body string) bool {
			return len(body) >= 10 && digit.has(body[0])
		}},
		{prefixes: "AKIA ASIA", word: true, body: upper | digit, valid: func(body string) bool { return len(body) == 16 }},
		{
			prefixes:   "hooks.slack.com/services/ hooks.slack.com/workflows/ hooks.slack.com/triggers/",
			keepPrefix: true, body: alnum | slash, valid: atLeast(12),
		},
	} {
		for prefix := range strings.FieldsSeq(t.prefixes) {
			rules = append(rules, rule{prefix, t.word, func(s string) match { return t.match(s, len(prefix)) }})
		}
	}
	return rules
}

// A token is a prefix and then a run of bytes of one class.
type token struct {
	prefixes         string
	word, keepPrefix bool
	body             class
	valid            func(body string) bool
}

// judgedBytes bounds the work spent on a run that turns out not to be a token.
const judgedBytes = 128

func (t *token) match(s string, prefixLen int) match {
	body := s[prefixLen:]
	n := t.body.run(body[:min(len(body), judgedBytes)])
	if !t.valid(body[:n]) {
		return match{open: n == len(body)}
	}
	n += t.body.run(body[n:])
	found := match{end: prefixLen + n, open: n == len(body)}
	if t.keepPrefix {
		found.start = prefixLen
	}
	return found
}

// bearerToken finds a credential of any shape after its scheme, with or without the header's name.
func bearerToken(s string) match {
	const scheme = len("Bearer")
	gap := space.run(s[scheme:min(len(s), scheme+8)])
	if gap == 0 {
		return match{open: len(s) == scheme}
	}
	t := token{keepPrefix: true, body: base64 | dash | underscore | dot, valid: noProse}
	return t.match(s, scheme+gap)
}

// noProse tells a credential from the "authentication" or "YOUR_API_TOKEN" that may stand in its place.
func noProse(s string) bool {
	var seen class
	for i := 1; i < len(s); i++ { // a word may start with a capital
		seen |= classes[s[i]]
	}
	return len(s) >= 8 && seen&digit != 0 || len(s) >= 16 && (seen&lower != 0 || alnum.run(s) >= 16)
}

func atLeast(n int) func(string) bool {
	return func(body string) bool { return len(body) >= n }
}

// looksRandom tells a generated key from words joined by dashes or underscores.
func looksRandom(s string) bool {
	var seen class
	longest, unbroken := 0, 0
	for i := range len(s) {
		seen |= classes[s[i]]
		if unbroken++; !alnum.has(s[i]) {
			unbroken = 0
		}
		longest = max(longest, unbroken)
	}
	return longest >= 24 || longest >= 16 && seen&digit != 0 || len(s) >= 64 && seen&alnum == alnum
}

// lookBehind is the most text before a position that startsWord reads.
const lookBehind = 16

// startsWord reports whether s[i] begins a word. Quoted text puts letters
// where the original had a separator: `\n`, `%3D`, or a colour's `[1;31m`.
func startsWord(s string, i int) bool {
	before := s[max(0, i-lookBehind):i]
	n := len(before)
	switch {
	case n == 0 || !alnum.has(before[n-1]):
		return true
	case n >= 2 && before[n-2] == '\\', n >= 3 && before[n-3] == '%':
		return true
	}
	return before[n-1] == 'm' && strings.HasSuffix(strings.TrimRight(before[:n-1], "0123456789;"), "[")
}

// maxAuthority allows for a signed token as a URL's password.
const maxAuthority = 4096

// urlPassword finds the password in "://user:password@host".
func urlPassword(s string) match {
	const start = len("://")
	end := start
	for end < min(len(s), maxAuthority) && !urlEnd.has(s[end]) {
		end++
	}
	found := match{open: end == len(s)}
	at := strings.LastIndexByte(s[:end], '@')
	if at < 0 {
		return found
	}
	user, password, _ := strings.Cut(s[start:at], ":")
	port := digit.run(password)
	switch {
	case strings.ContainsAny(user, "?#"), port > 0 && port < len(password) && strings.IndexByte("?,'", password[port]) >= 0:
		// This is "host:port", and the '@' belongs to a query or to what follows the URL.
	case strings.Trim(password, "*") == "", password == Marker:
	case strings.HasPrefix(password, "${") && strings.HasSuffix(password, "}"):
		// A script that names a variable gives nothing away.
	default:
		found.start, found.end = at-len(password), at
	}
	return found
}

const (
	pemBegin  = "-----BEGIN "
	pemEnd    = "-----END "
	pemDashes = "-----"
	// pemGap is the most text between two lines of a key: a CI's timestamps, or
	// the headers of an encrypted key.
	pemGap      = 256
	pemMaxLabel = 48
)

// privateKey finds a PEM private key. A key that was cut short ends with its
// last line of base64, so a message that only quotes the header hides nothing.
func privateKey(s string) match {
	header, open := privateKeyLine(s, pemBegin)
	if header == 0 {
		return match{open: open}
	}
	var found match
	last := header // the end of what is known to belong to the key
	i := header
	for i < len(s) && i-last <= pemGap {
		n := base64.run(s[i:])
		if n >= 48 || n >= 16 && i-last <= len("\r\n") {
			last, found.end = i+n, i+n
		} else if n == 0 && s[i] == '-' {
			footer, open := privateKeyLine(s[i:], pemEnd)
			if footer > 0 {
				return match{end: i + footer}
			}
			found.open = found.open || open
			if strings.HasPrefix(s[i:], pemBegin) {
				break
			}
		}
		i += max(n, 1)
	}
	found.open = found.open || i == len(s)
	return found
}

// privateKeyLine measures a private key's header or footer at the start of s.
func privateKeyLine(s, opening string) (size int, open bool) {
	rest, ok := strings.CutPrefix(s, opening)
	if !ok {
		return 0, strings.HasPrefix(opening, s)
	}
	label, _, closed := strings.Cut(rest[:min(len(rest), pemMaxLabel)], pemDashes)
	if !closed || !strings.Contains(label, "PRIVATE KEY") {
		return 0, !closed && len(rest) < pemMaxLabel
	}
	return len(opening) + len(label) + len(pemDashes), false
}
