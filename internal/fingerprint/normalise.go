package fingerprint

import (
	"path"
	"regexp"
	"strings"
	"sync"
)

// A rule replaces one kind of detail that changes from run to run. Rules see
// only the lines that were chosen, and are compiled on first use.
type rule struct {
	pattern *regexp.Regexp
	with    func(match []string) string
}

func replace(pattern, with string) rule {
	return rule{regexp.MustCompile(pattern), func([]string) string { return with }}
}

func apply(rules []rule, s string) string {
	for _, r := range rules {
		s = r.pattern.ReplaceAllStringFunc(s, func(match string) string {
			return r.with(r.pattern.FindStringSubmatch(match))
		})
	}
	return s
}

var nameRules = sync.OnceValue(func() []rule {
	return []rule{
		replace(`(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`, "<id>"),
		replace(`\b0x[0-9a-fA-F]{6,}`, "<addr>"),
		replace(`(?:127\.0\.0\.1|localhost|\[::1?\]):\d{4,5}`, "<addr>"),
	}
})

var lineRules = sync.OnceValue(func() []rule {
	const month = `(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)`
	return []rule{
		replace(`(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?:\d\d? `+month+` \d{4}|`+month+` \d\d?\b)`, "<time>"),
		replace(`\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d:\d\d(?::\d\d)?(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d)?)?`, "<time>"),
		replace(`(?:\b\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*\]|\b[0-9a-f]{1,4}(?::[0-9a-f]{1,4})*::[0-9a-f:]*\d[0-9a-f:]*)(?::\d+)?`, "<addr>"),
		{regexp.MustCompile(`(\.[A-Za-z]+)(?:(?::\d+)+|:\[\d+,\d+\]|\(\d+,\d+\))`), func(m []string) string { return m[1] }},
		replace(`\b\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: ?[AP]M)?`, "<time>"),
		{regexp.MustCompile("(^|[ '\"`(=\\[]|file://)((?:[A-Za-z]:\\\\|~?/|\\.\\.?[/\\\\])[^ '\"`():,\\]]+)"), func(m []string) string { return m[1] + shortPath(m[2]) }},
		replace(`\b0x[0-9a-fA-F]+`, "<addr>"),
		replace(`\b(?:\d+(?:\.\d+)? ?(?:ns|[uµm]s|milliseconds?|seconds?|secs?|minutes?|mins?|hours?|[smh]) ?)*\d+(?:\.\d+)? ?(?:ns|[uµm]s|milliseconds?|seconds?|secs?|minutes?|mins?|hours?|[smh])\b`, "<duration>"),
		{regexp.MustCompile(`(?i)((?:status|code|http|http/[\d.]+|errno|error|signal|exit|returned|got)[ :=]+\d{1,3}\b)|\d+(?:\.\d+)+|[a-z0-9]+`), func(m []string) string {
			if m[1] != "" {
				return m[1]
			}
			return word(m[0])
		}},
	}
})

// steady removes from a test's name only what no author would have written.
func steady(name string) string {
	if !strings.ContainsAny(name, "0123456789") {
		return name
	}
	return apply(nameRules(), name)
}

// normalise removes from an error line what changes from run to run.
func normalise(line string) string { return apply(lineRules(), steady(line)) }

// shortPath keeps the file's name, unless that is likely to be made up.
func shortPath(p string) string {
	dir, base := path.Split(strings.TrimRight(strings.ReplaceAll(p, `\`, "/"), "/."))
	dir = strings.ToLower(dir)
	temporary := strings.Contains(dir, "/tmp/") || strings.Contains(dir, "/temp/") || strings.Contains(dir, "/var/folders/")
	if base == "" || strings.HasPrefix(base, "tmp") || temporary && path.Ext(base) == "" {
		return "<path>"
	}
	return base
}

// word replaces a number or an id, and keeps names such as int64 and E0425.
func word(w string) string {
	var digits, switches int
	for i := range len(w) {
		if isDigit(w[i]) {
			digits++
		}
		if i > 0 && isDigit(w[i]) != isDigit(w[i-1]) {
			switches++
		}
	}
	switch hex := strings.Trim(w, "0123456789abcdef") == ""; {
	case hex && len(w) >= 7, hex && switches > 0 && len(w) >= 4,
		switches >= 3, switches == 2 && len(w) >= 8 && digits > 2, digits > 4, isDigit(w[0]):
		return "<n>" // one mark for both, since a hash can be all digits
	}
	return w
}
