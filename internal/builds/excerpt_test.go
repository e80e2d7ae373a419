package builds

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func sourceOf(s string, bytesRead *int) source {
	return source{int64(len(s)), func(offset, limit int64) ([]byte, error) {
		part := s[offset:min(offset+limit, int64(len(s)))]
		*bytesRead += len(part)
		return []byte(part), nil
	}}
}

// The Kelvin sign and the long s equal k and s in any case.
var texts = rapid.StringOfN(rapid.SampledFrom([]rune("aAbkKs \u212aſéÉ😀\n\n")), 0, 60, -1)

func TestTheEndIsReadWithoutTheRest(t *testing.T) {
	bytesRead := 0
	got, err := sourceOf(strings.Repeat("a line\n", 1<<20), &bytesRead).text(nil, defaultWindow)
	if err != nil || bytesRead > defaultWindow+1 || got.start%7 != 0 || got.end != 7<<20 {
		t.Errorf("read %d bytes for %d to %d: %v", bytesRead, got.start, got.end, err)
	}
}

func TestExcerptsAreWholeCharactersAndGetOn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, limit := texts.Draw(t, "text"), rapid.Int64Range(1, 20).Draw(t, "limit")
		src := sourceOf(s, new(int))
		read := func(offset *int64) excerpt {
			got, err := src.text(offset, limit)
			if err != nil || !utf8.Valid(got.data) || string(got.data) != s[got.start:got.end] || got.end-got.start > max(limit, utf8.UTFMax) {
				t.Fatalf("%+v: %v", got, err)
			}
			return got
		}
		if end := read(nil); end.end != src.size {
			t.Fatalf("the end stops at %d", end.end)
		}
		read(new(rapid.Int64Range(0, src.size).Draw(t, "offset")))
		for at := int64(0); at < src.size; {
			got := read(&at)
			if got.start != at || got.end == at {
				t.Fatalf("from %d: %+v", at, got)
			}
			at = got.end
		}
	})
}

func TestGrepFindsWhatRegexpFinds(t *testing.T) {
	atoms := rapid.SampledFrom([]string{"a", "ab", "k", "s", "É", "😀", ".", "|", "|", "(?i)", "(?i:k)", "(a|k)", "(ab|)", "(sa)+", "(ka)*", "b{0,2}", "a{2}", "b?", "[aA]", "^", "$", `\b`})
	rapid.Check(t, func(t *rapid.T) {
		s, pattern := texts.Draw(t, "text"), strings.Join(rapid.SliceOfN(atoms, 1, 4).Draw(t, "pattern"), "")
		var want, got strings.Builder
		re, number, offset := regexp.MustCompile(pattern), 0, 0
		for line := range strings.Lines(s) {
			if number++; re.MatchString(strings.TrimSuffix(line, "\n")) {
				fmt.Fprintf(&want, "%d:%d:%s\n", number, offset, strings.TrimSuffix(line, "\n"))
			}
			offset += len(line)
		}
		limit := rapid.Int64Range(1, 100).Draw(t, "limit")
		for at := int64(0); at < int64(len(s)); {
			page, err := sourceOf(s, new(int)).grep(t.Context(), pattern, at, limit)
			if err != nil || page.end <= at {
				t.Fatalf("from %d: %+v, %v", at, page, err)
			}
			got.Write(page.data)
			at = page.end
		}
		if got.String() != want.String() {
			t.Fatalf("got %q, want %q", &got, &want)
		}
	})
}
