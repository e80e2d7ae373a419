package text

import (
	"flag"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var _ = flag.Set("rapid.seed", "1") // repeatable, unless the command line gives another seed

func TestClean(t *testing.T) {
	for in, want := range map[string]string{
		"plain\ttext ✓ 👩‍💻 שלום \ufffd\n":            "plain\ttext ✓ 👩‍💻 שלום \ufffd\n",
		"a\x00b\x07c\x08d\x7fe":                      "abcde",
		"a\r\nb\rc\r":                                "a\nb\nc\n",
		"\x1b[1;31mred\x1b[0m\x1b[?25l\x1b(B\x1b7!":  "red!",
		"\x1b]8;;https://x/\x1b\\link\x1b]8;;\x1b\\": "link",
		"\x1b]0;✓ title\atext":                       "text",
		"\x1bP1$r\x1b\\text":                         "text",
		"\x1b]0;no end\nFAIL\n\a":                    "0;no end\nFAIL\n",
		"\x1b_no end \x1b[0mFAIL":                    "no end FAIL",
		"\x1b ]\nFAIL":                               "\nFAIL",
		"\x1b[31\nFAIL":                              "\nFAIL",
		"\x1b\x1b[0mé\x1bé\x1b":                      "éé",
		"a\u009bb\u0085c\u202ed\u2066e":              "abcde",
		"a\xff\xfeb\xf0\x9f":                         "a\ufffdb\ufffd",
	} {
		if got := Clean(in); got != want {
			t.Errorf("Clean(%q) = %q, want %q", in, got, want)
		}
	}
}

var dirtyPieces = []string{
	"a", "m", "0", " ", "\n", "\r", "\x00", "\a", "\x1b", "[", "]", "\\", "\x1b[31m", "\x1b]0;", "é", "😀", "✓", "\u202e", "\u009b",
}

func joined(pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 24), func(p []string) string { return strings.Join(p, "") })
}

func TestCleanLeavesNothingToClean(t *testing.T) {
	texts := joined(append([]string{"\xff", "\xc2", "\x9b", "\xe2\x80", "\xae"}, dirtyPieces...)...)
	rapid.Check(t, func(t *rapid.T) {
		in := texts.Draw(t, "in")
		got := Clean(in)
		control := strings.ContainsFunc(got, func(r rune) bool {
			return unicode.IsControl(r) && r != '\n' && r != '\t' || r == 0x202e
		})
		if control || !utf8.ValidString(got) || Clean(got) != got || strings.Count(got, "\n") < strings.Count(in, "\n") {
			t.Fatalf("Clean(%q) = %q", in, got)
		}
	})
}

func TestCutAndTailKeepTheMostWholeCharacters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, n := joined("a", "é", "✓", "😀").Draw(t, "s"), rapid.IntRange(-1, 40).Draw(t, "n")
		var head, tail string
		for i := range s + "." {
			if i <= n {
				head = s[:i]
			}
			if len(s)-i <= n && tail == "" {
				tail = s[i:]
			}
		}
		if Cut(s, n) != head || Tail(s, n) != tail {
			t.Fatalf("got %q and %q, want %q and %q", Cut(s, n), Tail(s, n), head, tail)
		}
	})
	if binary := strings.Repeat("\x80", 10); len(Cut(binary, 6)) != 6 || len(Tail(binary, 6)) != 6 {
		t.Error("invalid bytes are not part of a character, and must not move the cut")
	}
}

func TestLine(t *testing.T) {
	for n, want := range map[int]string{0: "", 1: "…", 5: "héé…", 6: "héé w…", 9: "héé world", 80: "héé world"} {
		if got := Line(" \x1b[1mhéé\r\n\t\u2028world\n", n); got != want {
			t.Errorf("Line(%d) = %q, want %q", n, got, want)
		}
	}
}

func TestDecode(t *testing.T) {
	for _, in := range []string{"é", "\ufeffé", "\xff\xfe\xe9\x00", "\xfe\xff\x00\xe9"} {
		if got, err := Decode(strings.NewReader(in), 1); string(got) != "é" || err != nil {
			t.Errorf("Decode(%q) = %q, %v", in, got, err)
		}
	}
	for size, fits := range map[int]bool{1024: true, 1025: false} {
		if _, err := Decode(strings.NewReader(strings.Repeat("x", size)), 1); (err == nil) != fits {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}
