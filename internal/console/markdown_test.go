package console

import (
	"encoding/xml"
	"errors"
	"flag"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var _ = flag.Set("rapid.seed", "1")

var allowedMarkup = map[string][]string{
	"p": nil, "br": nil, "hr": nil, "em": nil, "strong": nil, "del": nil, "blockquote": nil, "ul": nil, "li": nil, "ol": {"start"},
	"h3": nil, "h4": nil, "h5": nil, "h6": nil, "pre": {"class"}, "code": {"class"}, "span": {"class"},
	"table": nil, "thead": nil, "tbody": nil, "tr": nil, "th": {"align"}, "td": {"align"},
	"a": {"href", "rel"}, "input": {"type", "checked", "disabled"},
}

func TestMarkdownYieldsOnlyAllowedMarkup(t *testing.T) {
	pieces := []string{"<script>", "</script>", "<img src=x onerror=y>", "<!--", "<div>", "<", ">", "[", "]", "![", "](", ")", "[a](", "![a](", "[a]: ", "[a]",
		"javascript:x", "JaVa&#115;cript:x", "data:text/html,x", "//example.com", "/logout", "https://example.com/", "www.example.com", "a@example.com", "ftp://example.com",
		`"`, "'", " onclick=x", "\\", "&", "&lt;", "`", "```", "\n", "\n\n", " ", "    ", "*", "**", "~~", "# ", "{#id}", "- ", "- [x] ", "7. ", "|a|b|\n|:-|-:|\n", "|", "x"}
	web := regexp.MustCompile(`^(?i)(https?://|mailto:)`)
	rapid.Check(t, func(t *rapid.T) {
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 24), 30, 30).Draw(t, "texts") {
			html := string(markdown(strings.Join(parts, "")))
			d := xml.NewDecoder(strings.NewReader(html))
			d.Strict, d.AutoClose = false, xml.HTMLAutoClose
			for {
				token, err := d.Token()
				if errors.Is(err, io.EOF) {
					break
				}
				switch token := token.(type) {
				case xml.StartElement:
					attrs, ok := allowedMarkup[token.Name.Local]
					for _, a := range token.Attr {
						ok = ok && slices.Contains(attrs, a.Name.Local) && (a.Name.Local != "href" || web.MatchString(a.Value))
					}
					if !ok || token.Name.Local == "a" && token.Attr[1].Value != "noreferrer" {
						t.Fatalf("%v is in %s", token, html)
					}
				case xml.EndElement, xml.CharData:
				default:
					t.Fatalf("%v, %v in %s", token, err, html)
				}
			}
		}
	})
}

func TestMarkdownKeepsWhatItDoesNotRender(t *testing.T) {
	for text, want := range map[string]string{
		"<b>x</b> **y**":                    "<p>&lt;b&gt;x&lt;/b&gt; <strong>y</strong></p>\n",
		"<div>\nx":                          "<p>&lt;div&gt;<br>\nx</p>\n",
		"![cat](https://example.com/c.png)": `<p><a href="https://example.com/c.png" rel="noreferrer">[image] cat</a></p>` + "\n",
		"# a\n> ## b\n##### c":              "<h3>a</h3>\n<blockquote>\n<h4>b</h4>\n</blockquote>\n<h6>c</h6>\n",
		"[out](/logout)":                    "<p>out</p>\n",
	} {
		if got := string(markdown(text)); got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestCostlyMarkdownIsShownAsTyped(t *testing.T) {
	for _, unit := range []string{"[a](", "> ", "- ", "*a_ ", "[", "|a"} {
		if text := strings.Repeat(unit, 25_000); markdown(text) != `<pre class="plain">`+visible(text)+`</pre>` {
			t.Errorf("a run of %q was parsed", unit)
		}
	}
	if !affordable(strings.Repeat("A **long** answer, with `code` and [a link](https://example.com).\n\n", 1000)) {
		t.Error("a long, ordinary text is not rendered")
	}
}

func TestInvisibleCharactersAreNamed(t *testing.T) {
	if got := visible("<a\u202eb\n"); got != `&lt;a<span class="unseen">U+202E</span>b`+"\n" {
		t.Error(got)
	}
}
