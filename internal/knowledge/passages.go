package knowledge

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	"orchestrator/internal/text"
)

// maxPassage is in bytes: twenty passages still make a small result.
const maxPassage = 1000

var heading = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^#{1,6}[ \t]+(\S.*?)[ \t#]*$`) })

// A piece is a part of a text, with the Markdown heading above it and the line on which it starts.
type piece struct {
	heading, text string
	line          int
}

// split cuts clean text at headings, and then as late as it can at a blank line, a line's end or a space.
func split(s string) (pieces []piece) {
	var title, fence string
	start, at, line := 0, 0, 1
	flush := func() {
		for rest := s[start:at]; rest != ""; {
			part := leading(rest)
			if body := strings.TrimSpace(part); body != "" {
				blank, _, _ := strings.Cut(part, body)
				pieces = append(pieces, piece{title, body, line + strings.Count(blank, "\n")})
			}
			rest, line = rest[len(part):], line+strings.Count(part, "\n")
		}
		start = at
	}
	prose := false // a heading with nothing under it stays with the next
	for l := range strings.Lines(s) {
		switch bare := strings.TrimSpace(l); {
		case fence != "":
			if strings.HasPrefix(bare, fence) {
				fence = ""
			}
		case strings.HasPrefix(bare, "```") && strings.Count(bare, "```") == 1, strings.HasPrefix(bare, "~~~"):
			fence, prose = bare[:3], true
		case l[0] == '#' && heading().MatchString(bare):
			if prose {
				flush()
			}
			title, prose = text.Line(heading().FindStringSubmatch(bare)[1], 200), false
		case bare != "":
			prose = true
		}
		at += len(l)
	}
	flush()
	return pieces
}

func leading(s string) string {
	if len(s) <= maxPassage {
		return s
	}
	most := cmp.Or(text.Cut(s, maxPassage), s[:maxPassage])
	for _, gap := range []string{"\n\n", "\n", " "} {
		if i := strings.LastIndex(most, gap); i > maxPassage/2 {
			return most[:i+len(gap)]
		}
	}
	return most
}
