package glob

import (
	"flag"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var _ = flag.Set("rapid.seed", "1") // repeatable, unless the command line gives another seed

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, s string
		want       bool
	}{
		{"", "", true},
		{"*", "", true},
		{"?", "", false},
		{"phase.*", "phase.failed", true},
		{"*failed", "runner.setup-failed", true},
		{"*.failed", "runner.setup-failed", false},
		{"phase", "phase.failed", false},
		{"Phase.*", "phase.failed", false},
		{"a?c", "a😀c", true},
		{"*??", "😀", false},
		{`a\*`, `a\b`, true},
		{`a\*`, `a*`, false},
		{"[ab]", "a", false},
		// A matcher that retries every star would never finish this.
		{strings.Repeat("*a", 100) + "*b*", strings.Repeat("a", 5000), false},
	} {
		if got := Match(c.pattern, c.s); got != c.want {
			t.Errorf("Match(%.40q, %.40q) = %v", c.pattern, c.s, got)
		}
	}
}

func TestMatchAny(t *testing.T) {
	patterns := []string{"pr.*", "*.failed"}
	if !MatchAny(patterns, "phase.failed") || MatchAny(patterns, "phase.started") || MatchAny(nil, "") {
		t.Error("MatchAny must be true exactly when some pattern matches")
	}
}

func TestMatchAgreesWithRegexp(t *testing.T) {
	words := rapid.StringOfN(rapid.SampledFrom([]rune("aab**?.\\[é😀\n")), 0, 8, -1)
	rapid.Check(t, func(t *rapid.T) {
		pattern := words.Draw(t, "pattern")
		expr := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
		re := regexp.MustCompile("(?s)^" + expr + "$")
		for _, s := range rapid.SliceOfN(words, 20, 20).Draw(t, "texts") {
			if got := Match(pattern, s); got != re.MatchString(s) {
				t.Fatalf("Match(%q, %q) = %v", pattern, s, got)
			}
		}
	})
}
