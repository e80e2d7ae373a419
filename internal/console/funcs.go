package console

import (
	"fmt"
	"html/template"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"orchestrator/internal/render"
	"orchestrator/internal/text"
)

func funcs() template.FuncMap {
	return template.FuncMap{
		"asset":    asset,          // asset "pages.css"
		"link":     link,           // link "/builds" "repo" .Repo
		"segment":  url.PathEscape, // a slug as one part of a path
		"repoName": repoName,       // acme/app
		"when":     when,           // a <time>: "5m ago", kept current by the script
		"stamp":    stamp,          // 2027-01-04 13:33:48 UTC
		"duration": duration,       // of a time.Duration
		"millis":   func(ms int64) string { return duration(time.Duration(ms) * time.Millisecond) },
		"number":   number,                                                      // 12,345
		"count":    render.Count,                                                // count 3 "step"
		"line":     text.Line,                                                   // line .Title 80
		"sentence": sentence,                                                    // a failure's message, with a capital and a full stop
		"markdown": markdown,                                                    // put it in class="prose"
		"revealed": func(s string) template.HTML { return markdown(reveal(s)) }, // markdown, with invisible characters named
		"json":     prettyJSON,                                                  // put it in <pre>
		"diff":     diff,                                                        // template "diff" (diff .Before .After)
		"visible":  visible,                                                     // text with its invisible characters named
		"outward":  outward,                                                     // whether an address from outside may become a link
	}
}

func repoName(repo string) string {
	if u, err := url.Parse(repo); err == nil && u.Host != "" && len(u.Path) > 1 {
		return u.Path[1:]
	}
	return repo
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func when(t time.Time) template.HTML {
	if t.IsZero() {
		return ""
	}
	return template.HTML(fmt.Sprintf(`<time datetime="%s" title="%s" data-relative>%s</time>`, //nolint:gosec // made of a time alone
		t.UTC().Format(time.RFC3339), stamp(t), render.Relative(t, time.Now())))
}

func duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%dm %ds", d/time.Minute, d%time.Minute/time.Second)
	}
	return fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute)
}

// number takes an integer of any type.
func number(n any) string { return message.NewPrinter(language.English).Sprintf("%d", n) }

func sentence(s string) string {
	// A message may start with the name of a field or an operation, whose case matters.
	if word, _, _ := strings.Cut(s, " "); s != "" && !strings.ContainsAny(word, ".:_/") {
		first, size := utf8.DecodeRuneInString(s)
		s = string(unicode.ToUpper(first)) + s[size:]
	}
	return strings.TrimSuffix(s, ".") + "."
}

// prettyJSON takes any value, or JSON as a jsontext.Value.
func prettyJSON(v any) (string, error) {
	data, err := json.Marshal(v, jsontext.WithIndent("  "), json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return string(data), err
}

// unseen reports whether a character shows as nothing, or changes how its neighbours show.
func unseen(r rune) bool {
	if r < unicode.MaxASCII {
		return r < ' ' && r != '\n' && r != '\t'
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// visible escapes s, and names each character that a reader would not see.
func visible(s string) template.HTML {
	var b strings.Builder
	for {
		at := strings.IndexFunc(s, unseen)
		if at < 0 {
			return template.HTML(b.String() + template.HTMLEscapeString(s)) //nolint:gosec // escaped here
		}
		r, size := utf8.DecodeRuneInString(s[at:])
		fmt.Fprintf(&b, `%s<span class="unseen">%U</span>`, template.HTMLEscapeString(s[:at]), r)
		s = s[at+size:]
	}
}

// reveal is visible for text that is yet to be rendered.
func reveal(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unseen(r) {
			fmt.Fprintf(&b, "‹%U›", r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

type diffLine struct{ Class, Mark, Text string }

var diffClasses = map[byte]string{'+': "add", '-': "del", '@': "hunk", '\\': "hunk"}

func diff(before, after string) (lines []diffLine) {
	for _, line := range render.Diff(before, after) {
		l := diffLine{diffClasses[line[0]], line[:1], line[1:]}
		if l.Class == "hunk" {
			l.Mark, l.Text = "", line
		}
		lines = append(lines, l)
	}
	return lines
}
