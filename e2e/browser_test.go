//go:build browser

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	cdppage "github.com/chromedp/cdproto/page"
	cdpruntime "github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// patience bounds one action, so that a test that cannot go on says where it stood.
const patience = 45 * time.Second

// chromium is the one browser of all tests. It resolves only the daemons' own loopback names, so it reaches only the tests' own servers.
var chromium = sync.OnceValues(func() (context.Context, error) {
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.DisableGPU,
		chromedp.NoSandbox, // containers seldom allow it, and the pages are our own
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		// Each of these would start more processes for every window or page.
		chromedp.Flag("disable-features", "Translate,InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,"+
			"PreloadTopChromeWebUI,SpareRendererForSitePerProcess,BackForwardCache,RenderDocument"),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE orchestrator-*.localhost"))...)
	afterAll = stop
	ctx, _ := chromedp.NewContext(allocator)
	return ctx, chromedp.Do(ctx)
})

// tab is a window with cookies of its own. A console error, which a breach of the content security
// policy is too, or a request to anything but the daemon fails the test.
type tab struct {
	address string // the daemon's, where links lead; origin becomes the console's own name
	t       *testing.T
	ctx     context.Context
	origin  string

	mu        sync.Mutex
	problems  []string
	tolerated []string
	dialogs   []string
}

// newTab is not logged in.
func (w *world) newTab() *tab {
	w.t.Helper()
	browser, err := chromium()
	if err != nil {
		w.t.Fatalf("starting chromium: %v", err)
	}
	b := &tab{t: w.t, origin: w.URL, address: w.URL}
	var closeTab context.CancelFunc
	b.ctx, closeTab = chromedp.NewContext(browser, chromedp.WithNewBrowserContext(), chromedp.WithListener(b.observe))
	w.t.Cleanup(func() {
		closeTab()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, problem := range b.problems {
			if !slices.ContainsFunc(b.tolerated, func(words string) bool { return strings.Contains(problem, words) }) {
				b.t.Errorf("in the browser: %s", problem)
			}
		}
	})
	b.must(chromedp.Do(b.ctx))
	b.resize(1280)
	return b
}

// browse returns a tab at the inbox. It takes the same header as consoleLink.
func (w *world) browse(header ...string) *tab {
	w.t.Helper()
	b := w.newTab()
	want(w.t, "logging in", b.load(chromedp.Navigate(w.consoleLink(header...))), http.StatusOK)
	b.until(`location.pathname == "/"`)
	return b
}

// ownOrigin is where a login link takes a browser.
var ownOrigin = regexp.MustCompile(`^http://orchestrator-\w+\.localhost:\d+`)

func (b *tab) observe(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *cdplog.EventEntryAdded:
		if e.Entry.Level == cdplog.EntryLevelError || e.Entry.Source == cdplog.EntrySourceSecurity {
			b.problems = append(b.problems, e.Entry.Text+" at "+e.Entry.URL)
		}
	case *cdpruntime.EventExceptionThrown:
		b.problems = append(b.problems, (&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error())
	case *cdpruntime.EventConsoleAPICalled:
		if e.Type == "error" && len(e.Args) > 0 {
			b.problems = append(b.problems, fmt.Sprintf("console.error: %s%s", e.Args[0].Value, e.Args[0].Description))
		}
	case *network.EventRequestWillBeSent:
		// Chromium draws some of its own controls from data: addresses.
		if own := ownOrigin.FindString(e.Request.URL); own != "" && own != b.origin { // only while a login is awaited
			b.origin = own
		}
		if to := e.Request.URL; !strings.HasPrefix(to, b.origin+"/") && !strings.HasPrefix(to, b.address+"/") && !strings.HasPrefix(to, "data:") {
			b.problems = append(b.problems, "a request to "+to)
		}
	case *cdppage.EventJavascriptDialogOpening:
		if b.dialogs = append(b.dialogs, e.Message); e.Type != "confirm" {
			b.problems = append(b.problems, "a dialog: "+e.Message)
		}
		// If this fails, so does the action that the dialog holds up.
		go func() {
			_, _ = chromedp.Call(b.ctx, cdppage.HandleJavaScriptDialog, cdppage.HandleJavaScriptDialogParams{Accept: true})
		}()
	}
}

// tolerate lets console errors with these words pass, such as "status of 404" or, around a restart, "net::ERR_".
func (b *tab) tolerate(words ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tolerated = append(b.tolerated, words...)
}

// confirmed lists the questions that the pages have asked. Each was answered with yes.
func (b *tab) confirmed() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.dialogs)
}

func (b *tab) must(err error) {
	b.t.Helper()
	if err != nil {
		ctx, cancel := context.WithTimeout(b.ctx, patience/10)
		defer cancel()
		shown, _ := chromedp.Run(ctx, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
		b.t.Fatalf("%v, at %.3000s", err, shown)
	}
}

func inTab[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	b.must(err)
	return result
}

// evaluate returns the value of a JavaScript expression.
func evaluate[T any](b *tab, expression string) T {
	b.t.Helper()
	return inTab(b, chromedp.Evaluate[T](expression))
}

// load does something that leads to another page, and returns that page's status.
func (b *tab) load(action chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	response, err := chromedp.RunResponse(ctx, action)
	b.must(err)
	return int(response.Status)
}

// open goes to a page that must be there.
func (b *tab) open(path string) {
	b.t.Helper()
	want(b.t, path, b.load(chromedp.Navigate(b.origin+path)), http.StatusOK)
}

// until waits, within one page, for a JavaScript expression to be true.
func (b *tab) until(expression string) {
	b.t.Helper()
	_, err := chromedp.Run(b.ctx, chromedp.Poll[chromedp.Void](expression, chromedp.WithPollingTimeout(patience)))
	if err != nil {
		b.must(fmt.Errorf("waiting for %s: %w", expression, err))
	}
}

// shows waits for the page to show some words.
func (b *tab) shows(words string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.body.innerText.includes(%q)", words))
}

func (b *tab) text() string { return evaluate[string](b, "document.body.innerText") }

// click stays on the page. For a link or a form, use follow.
func (b *tab) click(selector string) {
	b.t.Helper()
	inTab(b, chromedp.Click(chromedp.CSS(selector)))
}

func (b *tab) follow(selector string) (status int) {
	b.t.Helper()
	return b.load(chromedp.Click(chromedp.CSS(selector)))
}

// fill types over what a field holds.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	inTab(b, chromedp.Focus(chromedp.CSS(selector)))
	evaluate[chromedp.Void](b, "document.activeElement.select()")
	b.press(text)
}

// press types text, or keys from package kb.
func (b *tab) press(keys string) {
	b.t.Helper()
	inTab(b, chromedp.KeyEvent(keys))
}

// tabTo presses Tab until an element that matches has the focus, which must show.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	for range 100 {
		b.press(kb.Tab)
		if evaluate[bool](b, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			b.until(`(s => s.outlineStyle != "none" || s.boxShadow != "none")(getComputedStyle(document.activeElement))`)
			return
		}
	}
	b.must(fmt.Errorf("the Tab key does not reach %s", selector))
}

func (b *tab) resize(width int64) {
	b.t.Helper()
	inTab(b, chromedp.EmulateViewport(width, 844))
}

// prefer sets the colour scheme: light or dark.
func (b *tab) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	b.must(err)
}
