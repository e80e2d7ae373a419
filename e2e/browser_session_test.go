//go:build browser

package e2e

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"orchestrator/internal/modeltest"
)

// dripWriter lets the model's chunks out one for each receive from next.
type dripWriter struct {
	http.ResponseWriter
	next <-chan struct{}
	gone <-chan struct{}
}

func (d dripWriter) Write(chunk []byte) (int, error) {
	if bytes.Contains(chunk, []byte("drip")) {
		select {
		case <-d.next:
		case <-d.gone:
		}
	}
	return d.ResponseWriter.Write(chunk)
}

func (d dripWriter) Unwrap() http.ResponseWriter { return d.ResponseWriter }

func (b *tab) connection(state string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.getElementById("transcript").dataset.connection == %q`, state))
}

func (b *tab) liveText(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.getElementById("live-text").textContent.trim() == %q`, text))
}

// wantTranscript checks that the page has each event that shows, once and in order.
func (b *tab) wantTranscript(w *world) {
	b.t.Helper()
	var ids []string
	for _, e := range w.events("s", "") {
		if kind := e.Get("type").Str; kind != "turn.started" && !strings.HasPrefix(kind, "tool.") {
			ids = append(ids, "e"+e.Get("seq").Raw)
		}
	}
	b.until(fmt.Sprintf(`!!document.getElementById(%q)`, ids[len(ids)-1]))
	want(b.t, "the transcript", evaluate[[]string](b, `[...document.getElementById("transcript").children].map(e => e.id)`), ids)
}

func TestASessionStreamsAndOutlivesACrash(t *testing.T) {
	t.Parallel()
	next := make(chan struct{}, 10)
	w := prepare(t, modeltest.New(modeltest.Sequence(call("notes.read", "{}"), say("drip1, **drip2**, drip3."))), "")
	dripping := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.model.ServeHTTP(dripWriter{rw, next, r.Context().Done()}, r)
	}))
	t.Cleanup(func() { w.Kill(); dripping.Close() })
	w.modelURL = dripping.URL
	w.configure("")
	w.restart()
	address := strings.TrimPrefix(w.URL, "http://")
	w.Args = []string{"--http", address}
	w.ok("sessions.create", in{"repo": repo, "id": "s"})

	b := w.browse()
	b.tolerate("net::ERR_", "status of 502")
	b.open("/sessions/s")
	b.connection("live")
	evaluate[bool](b, "window.neverReloaded = true")
	b.fill("#composer textarea", "How are the notes?")
	inTab(b, chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(kb.ModifierCtrl)))
	b.until(`document.querySelector(".call .badge.ok") && document.querySelector("#composer textarea").value == ""`)
	b.click(".call summary")
	b.shows(`"revision"`)
	next <- struct{}{}
	b.liveText("drip1,")
	next <- struct{}{}
	b.liveText("drip1, **drip2**,")

	w.Kill()
	b.shows("Offline")
	b.liveText("")
	b.fill("#composer textarea", "Still there?")
	b.click("#composer button")
	b.shows("The daemon did not answer")

	// A proxy answers for the daemon while it is down, which makes EventSource give up.
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	asked := make(chan struct{}, 100)
	proxy := &httptest.Server{Listener: listener, Config: &http.Server{ReadHeaderTimeout: patience,
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			rw.WriteHeader(http.StatusBadGateway)
			if r.Method == http.MethodHead {
				asked <- struct{}{}
			}
		})}}
	proxy.Start()
	<-asked
	proxy.Close()

	close(next)
	w.restart()
	w.settled("s")
	b.connection("live")
	b.wantTranscript(w)
	want(t, "the reply", strings.Count(b.text(), "drip1, drip2, drip3."), 1)
	b.liveText("")

	b.click("#composer button")
	b.until(`document.querySelectorAll(".step strong").length == 2 && document.getElementById("session-status").innerText == "idle"`)
	b.wantTranscript(w)
	want(t, "messages", len(w.events("s", "message.posted")), 2)
	want(t, "the same page, with its fold open", evaluate[bool](b, `window.neverReloaded && document.querySelector(".call").open`), true)
}

func TestALongSessionOpensAtItsEnd(t *testing.T) {
	w := start(t, once(call("notes.read", "{}")), "")
	for i := range 20 {
		w.post(fmt.Sprint("Message ", i))
	}
	// The last 120 events then start with a result whose call is on the page before.
	for len(w.events("s", "")) < 124 {
		w.ok("sessions.wake", in{"session": "s", "globs": []string{fmt.Sprint("kind", len(w.events("s", "")))}})
	}
	b := w.browse()
	b.open("/sessions/s")
	b.until(`scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 1`)
	want(t, "results without a call", evaluate[int](b, `document.querySelectorAll("[data-completes]").length`), 1)
	b.click("#earlier a")
	b.shows("Message 0")
	b.wantTranscript(w)
	want(t, "calls with a result", evaluate[int](b, `document.querySelectorAll(".step .call .badge.ok").length`), 20)
}

func TestASessionIsSteeredFromItsPage(t *testing.T) {
	w := start(t, modeltest.Sequence(modeltest.Fail(http.StatusUnauthorized, `{"error":{"message":"Bad key."}}`),
		call("notes.write", `{"document":"Be brief."}`)), "[orchestrator]\napprovals = [\"notes.write\"]")
	b := w.browse()
	b.open("/sessions")
	b.click("#new-session summary")
	b.fill("#new-session [name=repo]", repo)
	want(t, "starting", b.follow("#new-session button"), http.StatusOK)
	id := w.ok("sessions.list", in{}).Get("sessions.0.id").Str
	b.fill("#composer textarea", "Write the notes.")
	b.click("#composer button")
	b.shows("Restart the daemon with a valid key")
	want(t, "resuming", b.follow("#resume"), http.StatusOK)
	b.until(`document.querySelector("#held .approval")`)

	viewer := w.logIn(w.token("reader", "viewer")...)
	if page := viewer.page("/sessions/" + id); strings.Contains(page, `action="/sessions`) {
		t.Error("a viewer is offered a session's controls")
	}
	want(t, "a viewer's post", viewer.submit("/sessions/"+id+"/post", "text", "Hello").Status, http.StatusForbidden)
	for path, status := range map[string]int{"?through=x": 400, "/stream?cursor=-1": 400, "/events/999": 404, "/events/1": 200} {
		want(t, path, viewer.get("/sessions/"+id+path).Status, status)
	}

	want(t, "cancelling", b.follow("#cancel"), http.StatusOK)
	b.shows("Turn cancelled by")
	want(t, "confirmations", len(b.confirmed()), 1)
	want(t, "the request", b.follow(".step .request"), http.StatusOK)
	b.shows("Write the notes.")
	b.inspect("session-request-full")
	want(t, "its bytes", viewer.page(evaluate[string](b, `document.getElementById("exact").getAttribute("href")`)), string(w.lastRequest().Body))
	b.open("/sessions/" + id)
	want(t, "forking", b.follow(".step form button"), http.StatusOK)
	b.shows("Forked from session " + id)
}
