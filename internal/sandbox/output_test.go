package sandbox

import (
	"flag"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"orchestrator/internal/text"
)

var _ = flag.Set("rapid.seed", "1")

func TestOutputKeepsItsStartAndEndMasked(t *testing.T) {
	const secret, limit = "correct-horse-battery-staple", 256
	masker := text.NewMasker(secret)
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.SampledFrom([]string{"a ", "é€ ", "\n", secret + " ", strings.Repeat("long ", 30)}), 0, 60).Draw(t, "words")
		whole := "start " + strings.Join(words, "") + "end"
		out := newOutput(masker, limit)
		for rest := []byte(whole); len(rest) > 0; {
			n, _ := out.Write(rest[:rapid.IntRange(1, len(rest)).Draw(t, "piece")])
			rest = rest[n:]
		}
		got, want := out.end(), masker.Scrub(whole)
		head, rest, cut := strings.Cut(got, "\n[truncated: ")
		_, tail, _ := strings.Cut(rest, "]\n")
		if len(got) > limit || !utf8.ValidString(got) || cut != (len(want) > limit) || !cut && got != want ||
			!strings.HasPrefix(want, head) || !strings.HasSuffix(want, tail) || !strings.HasPrefix(got, "start") || !strings.HasSuffix(got, "end") {
			t.Fatalf("got %q of %q", got, want)
		}
	})
}
