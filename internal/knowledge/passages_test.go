package knowledge

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var _ = flag.Set("rapid.seed", "1")

func TestPassagesAreShortAndLoseNothing(t *testing.T) {
	parts := rapid.SampledFrom([]string{"\n", "\n\n", "# Title\n", "```\n", "word ", strings.Repeat("é", 700), strings.Repeat("a b ", 100)})
	rapid.Check(t, func(t *rapid.T) {
		s := strings.Join(rapid.SliceOf(parts).Draw(t, "parts"), "")
		lines, all := strings.Split(s, "\n"), ""
		for _, p := range split(s) {
			first, _, _ := strings.Cut(p.text, "\n")
			if len(p.text) > maxPassage || !utf8.ValidString(p.text) || !strings.Contains(lines[p.line-1], first) {
				t.Fatalf("bad passage %+v", p)
			}
			all += p.text
		}
		if strings.Join(strings.Fields(all), "") != strings.Join(strings.Fields(s), "") {
			t.Fatalf("the passages are %q", all)
		}
	})
}

func TestACommentInCodeIsNoHeading(t *testing.T) {
	got := split("# A\n## B\n```sh\n# comment\n```\n## C\nend\n")
	if want := []piece{{"B", "# A\n## B\n```sh\n# comment\n```", 1}, {"C", "## C\nend", 6}}; !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}
