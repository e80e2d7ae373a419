//go:build browser

package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"
)

var (
	shotsDir  = flag.String("shots", "", "have TestEveryPage write screenshots to this `directory`")
	onlyPages = flag.String("pages", "", "have TestEveryPage visit only the pages whose names match this `regexp`")
)

// layoutFaults lists what would trouble someone on a phone or with a screen reader. It opens whatever folds.
const layoutFaults = `(() => {
	const faults = [], root = document.documentElement, all = s => [...document.querySelectorAll(s)]
	const tag = e => e.cloneNode().outerHTML.slice(0, 150)
	all("details").forEach(d => d.open = true)
	if (root.scrollWidth > root.clientWidth) {
		const wide = all("body *").filter(e => e.scrollWidth > e.clientWidth && getComputedStyle(e).overflowX == "visible")
		faults.push("it is " + root.scrollWidth + " px wide; see " + wide.slice(-3).map(tag).join(" "))
	}
	faults.push(...all(".top nav a").filter(a => a.getBoundingClientRect().right > root.clientWidth + 1).map(a => "the section " + a.text + " is out of sight"))
	if (all("h1").length != 1) faults.push("it has " + all("h1").length + " h1 elements")
	if (!document.title || !root.lang || all("main").length != 1) faults.push("it lacks a title, a language or one main element")
	const ids = all("[id]").map(e => e.id)
	faults.push(...ids.filter((id, i) => ids.indexOf(id) != i).map(id => "the id " + id + " is used twice"))
	for (const e of all("input:not([type=hidden]), select, textarea, button, a[href], summary")) {
		const names = [e.ariaLabel, ...[...e.labels ?? [], ...e.ariaLabelledByElements ?? []].map(l => l.textContent),
			e.matches("button, a, summary") ? e.textContent : e.matches("[type=submit]") ? e.value : ""]
		if (!names.some(n => n?.trim())) faults.push("no label on " + tag(e))
	}
	return faults
})()`

func TestEveryPage(t *testing.T) {
	t.Parallel()
	t.Run("full", func(t *testing.T) {
		s := startFull(t, "")
		s.browse().inspectAll("full", append(s.pages(), consolePage{"approval-edit", "/approvals/" + s.notesApproval + "?edit=1"},
			consolePage{"approval-edit-build", "/approvals/" + s.abortApproval + "?edit=1"}))
	})
	t.Run("empty", func(t *testing.T) {
		w := start(t, once(say("Hello.")), "")
		b := w.browse()
		b.inspectAll("empty", []consolePage{{"no-repository", "/builds"}})
		for _, p := range listPages {
			b.inspectAll("empty", []consolePage{{p.name, p.path + inRepo}})
		}
		b.inspectError(consolePage{"missing", "/sessions/none"}, http.StatusNotFound)
		w.newTab().inspectError(consolePage{"login", "/"}, http.StatusUnauthorized)
	})
}

func (b *tab) chosen(p consolePage) bool {
	match, err := regexp.MatchString(*onlyPages, p.name)
	b.must(err)
	return match
}

func (b *tab) inspectAll(store string, pages []consolePage) {
	for _, p := range pages {
		if b.chosen(p) {
			b.open(p.path)
			b.inspect(p.name + "-" + store)
		}
	}
}

func (b *tab) inspectError(p consolePage, status int) {
	if b.chosen(p) {
		b.tolerate(fmt.Sprint("status of ", status))
		want(b.t, p.path, b.load(chromedp.Navigate(b.origin+p.path)), status)
		b.inspect(p.name + "-empty")
	}
}

func (b *tab) inspect(name string) {
	if *shotsDir != "" {
		b.must(os.MkdirAll(*shotsDir, 0o755))
		for _, width := range []int64{1280, 390} {
			b.resize(width)
			for _, scheme := range []string{"light", "dark"} {
				b.prefer(scheme)
				file := filepath.Join(*shotsDir, fmt.Sprintf("%s-%d-%s.png", name, width, scheme))
				b.must(os.WriteFile(file, inTab(b, chromedp.FullScreenshot(100)), 0o644))
			}
		}
	}
	b.resize(390)
	for _, fault := range evaluate[[]string](b, layoutFaults) {
		b.t.Errorf("%s: %s", name, fault)
	}
}
