package console

import (
	"cmp"
	"strconv"
	"strings"

	"orchestrator/internal/builds"
	"orchestrator/internal/fault"
)

// The bytes of a log that a build's page shows, and that a page of the log does.
const logPreview, logWindow = 8 << 10, 64 << 10

// logView is a part of an artifact, or the lines of it that match a pattern.
type logView struct {
	Repo             place
	Slug, Kind, Grep string
	Meta             builds.ArtifactMeta
	Text             string
	// Start and End are the bytes that Text is, or that were searched.
	Start, End int64
	Matches    []logMatch
	// Problem is why there is nothing to show.
	Problem *fault.Error
}

type logMatch struct{ Line, Offset, Text string }

// buildLogPage shows the end of an artifact, what comes `before` a byte, or what starts at an `offset`.
func buildLogPage(v *visit, repo place) (err error) {
	l := &logView{Repo: repo, Slug: v.r.PathValue("slug"), Kind: cmp.Or(v.Query("kind"), "log"), Grep: v.Query("grep")}
	in := args{"limit": logWindow}
	for _, name := range []string{"rev", "offset", "before"} {
		if s := v.Query(name); s != "" {
			if in[name], err = wholeNumber(name, s); err != nil {
				return err
			}
		}
	}
	before, backwards := in["before"].(int64)
	if backwards {
		delete(in, "before")
		in["offset"], in["limit"] = max(0, before-logWindow), min(max(1, before), logWindow)
	}
	if l.Grep != "" {
		in["grep"] = "(?i)" + l.Grep
	}
	if failure := l.read(v, in); failure != nil {
		if l.Grep == "" || failure.Kind != fault.Validation {
			return failure
		}
		v.Failure = failure // the pattern stays in its field, to be mended
	}
	if backwards {
		l.endAt(before)
		l.dropFirstPiece()
	} else if l.More() {
		l.dropLastPiece()
	}
	return v.page("build-log", l.Kind+" of "+l.Slug, l)
}

func (l *logView) read(v *visit, in args) *fault.Error {
	in["repo"], in["slug"], in["kind"] = l.Repo, l.Slug, l.Kind
	got, err := call[builds.ArtifactResult](v, "builds.artifact", in)
	if err != nil {
		return fault.From(err)
	}
	l.Meta, l.Start, l.End = got.Meta, got.Meta.Offset, got.Meta.Offset+got.Meta.Length
	switch {
	case got.Content == nil:
	case l.Grep == "":
		l.Text = *got.Content
	default:
		for line := range strings.Lines(*got.Content) {
			if parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(parts) == 3 {
				l.Matches = append(l.Matches, logMatch{parts[0], parts[1], parts[2]})
			}
		}
	}
	return nil
}

// endAt gives back the bytes that a window gains at its end when it starts inside a character.
func (l *logView) endAt(end int64) {
	if over := l.End - end; over > 0 && over <= int64(len(l.Text)) {
		l.Text, l.End = l.Text[:int64(len(l.Text))-over], end
	}
}

// dropFirstPiece and dropLastPiece leave a line that the window cuts to the next page, unless it is most of this one.
func (l *logView) dropFirstPiece() {
	if n := strings.IndexByte(l.Text[:len(l.Text)/2], '\n') + 1; l.Start > 0 {
		l.Text, l.Start = l.Text[n:], l.Start+int64(n)
	}
}

func (l *logView) dropLastPiece() {
	if n := strings.LastIndexByte(l.Text, '\n') + 1; n > len(l.Text)/2 {
		l.Text, l.End = l.Text[:n], l.End-int64(len(l.Text)-n)
	}
}

// More reports whether the artifact goes on after this part.
func (l *logView) More() bool { return l.End < l.Meta.Size }

// To is the page for the same revision, with a position or a pattern.
func (l *logView) To(pairs ...string) string {
	return l.Repo.To("/builds/"+l.Slug+"/log", append(pairs, "kind", l.Kind, "rev", strconv.Itoa(l.Meta.Rev))...)
}

// Revisions are links to the revisions around this one, if there are several.
func (l *logView) Revisions() (links []navLink) {
	for rev := max(1, l.Meta.Rev-3); l.Meta.LatestRev > 1 && rev <= min(l.Meta.LatestRev, l.Meta.Rev+3); rev++ {
		other := logView{Repo: l.Repo, Slug: l.Slug, Kind: l.Kind}
		other.Meta.Rev = rev
		links = append(links, navLink{"Revision " + strconv.Itoa(rev), other.To(), rev == l.Meta.Rev})
	}
	return links
}
