//go:build browser

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
)

// hostileText would load from BAIT, run script or leave an element marked pwn, if it were taken for markup.
// Its first line goes into the short fields too.
const hostileText = `'" pwn="></title></textarea><img pwn src=BAIT>

<script pwn>alert(1)</script><script pwn src="BAIT/script"></script>

</pre></code></details></svg></option></select>--><svg pwn onload="alert(2)"><image href="BAIT/svg"/></svg>

<iframe pwn src="BAIT/frame"></iframe><link pwn rel="stylesheet" href="BAIT/style"><meta pwn http-equiv="refresh" content="0;url=BAIT/away">

Inline <b pwn onmouseover="alert(3)" style="background:url(BAIT/css)">markup</b>, &lt;i pwn&gt;entities&lt;/i&gt; and {{.CSRF}}.

![inline](BAIT/image) ![by reference][ref] [![linked](BAIT/inner)](BAIT/outer) ![our own](/pwn) ![data](data:image/png;base64,AAAA)

[a](javascript:alert(4)) [b](JaVaScRiPt:alert(5)) [c](java&#115;cript:alert(6)) [d](<java	script:alert(7)>) <javascript:alert(8)> [e](data:text/html,x) [f](vbscript:x)

[g](BAIT/"pwn="x 'a" pwn="x') BAIT/bare"pwn="x

# A heading {pwn=x}

| <img pwn src=BAIT/cell> |
|---|
| ![cell](BAIT/cell) |

` + "```\"><img pwn src=BAIT/language>\n</code></pre><img pwn src=BAIT/code>\n```" + `

[ref]: BAIT/reference

event: pwn
data: <img pwn src=BAIT/stream>
`

// injected lists the elements that no template would have made. It opens whatever folds, so that it would load.
const injected = `(() => {
	document.querySelectorAll("details").forEach(d => d.open = true)
	const ours = u => u.startsWith(location.origin + "/static/")
	return [...document.querySelectorAll("*")].filter(e =>
		e.getAttributeNames().some(name => /^(on|style$)|pwn/.test(name)) ||
		e.matches("iframe, object, embed, base, image, audio, video, style, meta[http-equiv]") ||
		e.matches("script, img, link") && !ours(e.src ?? e.href) ||
		e.matches("a[href]") && !/^(https?|mailto):$/.test(new URL(e.getAttribute("href"), location).protocol)
	).map(e => e.outerHTML.slice(0, 200))
})()`

const ownLinks = `[...document.querySelectorAll("main a[href]")].map(a => new URL(a.getAttribute("href"), location))
	.filter(u => u.origin == location.origin && u.pathname != "/pwn").map(u => u.pathname + u.search)`

// route is what the pages of one kind share: the path without its ids, and the names in the query.
func route(path string) string {
	u, _ := url.Parse(path) // the browser made it
	parts, query := strings.Split(u.EscapedPath(), "/"), u.Query()
	for i := 2; i < len(parts); i += 2 {
		parts[i] = "*"
	}
	query.Del("repo")
	for name := range query {
		query.Set(name, "")
	}
	return strings.Join(parts, "/") + "?" + query.Encode()
}

func TestHostileTextStaysText(t *testing.T) {
	var taken atomic.Int64
	bait := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { taken.Add(1) }))
	t.Cleanup(bait.Close)
	hostile := strings.ReplaceAll(hostileText, "BAIT", bait.URL)
	line, literal := oneLine(hostile), "<img pwn src="+bait.URL+">"

	s := startFull(t, hostile)
	s.ok("builds.report", in{"repo": repo, "slug": "odd", "type": "custom.event", "commit": line, "url": "javascript:alert(9)",
		"payload": in{line: hostile}, "artifacts": in{"log": hostile, "report.html": hostile}})
	s.report("odd", "pr.opened", in{"number": 1, "url": "javascript:alert(10)"})
	s.report("odd", "build.completed", in{"outcome": line})

	b := s.browse()
	check := func(name string) {
		for _, element := range evaluate[[]string](b, injected) {
			t.Errorf("%s has %s", name, element)
		}
	}
	seen, linked := map[string]bool{}, []string{}
	for _, p := range append(s.pages(), consolePage{"build-odd", "/builds/odd" + inRepo}) {
		b.open(p.path)
		check(p.name)
		// Usage has no free text, and the list of builds shortens what it has.
		if p.name != "usage" && p.name != "builds" && !strings.Contains(evaluate[string](b, "document.body.textContent"), literal) {
			t.Errorf("%s does not show the text as it was written", p.name)
		}
		seen[route(p.path)], linked = true, append(linked, evaluate[[]string](b, ownLinks)...)
	}
	// One page of each other kind that those lead to. A download is no page, but must not be able to become one.
	v := s.logIn()
	for _, path := range linked {
		if seen[route(path)] {
			continue
		}
		seen[route(path)] = true
		if page := v.get(path); strings.HasPrefix(page.Header.Get("Content-Type"), "text/html") {
			b.open(path)
			check(path)
		} else {
			want(t, path, fmt.Sprint(page.Status, " ", page.Header.Get("X-Content-Type-Options")), "200 nosniff")
		}
	}

	// What arrives while a page is open takes another way in.
	b.open("/sessions/release")
	s.ok("sessions.post", in{"session": "release", "text": "Thanks." + hostile, "waitSeconds": 60})
	b.shows("Nothing more is needed")
	check("a live session")

	// So does what the address holds.
	b.tolerate("status of 400", "status of 404")
	for _, path := range []string{"/sessions/", "/approvals/", "/builds?repo=", "/tickets?state=", "/audit?tool="} {
		b.load(chromedp.Navigate(b.origin + path + url.QueryEscape(line)))
		check(path)
	}

	want(t, "requests that the text caused", taken.Load(), 0)
	b.tolerate("a request to " + bait.URL + "/control")
	b.tolerate("a request to " + bait.URL + "/favicon.ico")
	b.load(chromedp.Navigate(bait.URL + "/control"))
	want(t, "the browser could have reached the bait", taken.Load() > 0, true)
}
