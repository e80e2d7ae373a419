//go:build browser

package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestALinkLogsOneBrowserIn(t *testing.T) {
	w := start(t, once(say("Hello.")), "")
	link, first, second := w.consoleLink(), w.newTab(), w.newTab()
	first.tolerate("status of 401")
	second.tolerate("status of 401")

	want(t, "the first use", first.load(chromedp.Navigate(link)), http.StatusOK)
	want(t, "the address, which must not keep the code", evaluate[string](first, "location.href"), first.origin+"/")
	want(t, "the cookies that script can read", evaluate[string](first, "document.cookie"), "")

	sent := make(chan string, 8)
	neighbour := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent <- r.Header.Get("Cookie")
		_, _ = w.Write([]byte("another server"))
	}))
	defer neighbour.Close()
	first.tolerate("a request to " + neighbour.URL)
	first.load(chromedp.Navigate(neighbour.URL))
	want(t, "the cookies that another port gets", <-sent, "")
	first.open("/")

	want(t, "the second use", second.load(chromedp.Navigate(link)), http.StatusUnauthorized)
	contains(t, second.text(), "has been used", "orchestrator console")
	want(t, "a page after it", second.load(chromedp.Navigate(w.URL+"/")), http.StatusUnauthorized)

	first.open("/")
	want(t, "logging out", first.follow(`form[action="/logout"] button`), http.StatusUnauthorized)
	want(t, "the link after that", first.load(chromedp.Navigate(link)), http.StatusUnauthorized)
}
