package httpface

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"orchestrator/internal/access"
	"orchestrator/internal/facetest"
)

type watcher struct {
	t     testing.TB
	lines *bufio.Reader
}

func (r *rig) watch(token, query string, headers ...string) *watcher {
	resp, err := r.server.Client().Do(r.request(token, "GET /v1/sessions/s/events"+query, nil, headers...)) //nolint:bodyclose // closed by the cleanup
	facetest.Must(r.t, err)
	r.t.Cleanup(func() { resp.Body.Close() })
	if resp.StatusCode != http.StatusOK || resp.Header.Get("Content-Type") != "text/event-stream" {
		r.t.Fatalf("%s, %v", resp.Status, resp.Header)
	}
	return &watcher{r.t, bufio.NewReader(resp.Body)}
}

// next returns the next frame in short: "3:text" for an event, "delta:text" for a live note.
func (w *watcher) next() string {
	fields := map[string]string{}
	for {
		line, err := w.lines.ReadString('\n')
		facetest.Must(w.t, err)
		if line == "\n" {
			break
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields[name] = value
	}
	switch data := gjson.Parse(fields["data"]); {
	case len(fields) == 2 && fields["event"] == "live":
		return data.Get("type").Str + ":" + data.Get("text").Str
	case len(fields) == 2 && fields["id"] == data.Get("seq").Raw:
		return fields["id"] + ":" + data.Get("payload.text").Str
	}
	return fmt.Sprint(fields)
}

func (w *watcher) want(frames ...string) {
	w.t.Helper()
	for _, want := range frames {
		if got := w.next(); got != want {
			w.t.Fatalf("want %.50q, got %.50q", want, got)
		}
	}
}

func (w *watcher) wantEnd() {
	_, err := io.ReadAll(w.lines)
	facetest.Must(w.t, err)
}

func TestAStreamResumesAndFollows(t *testing.T) {
	r := newRig(t, nil)
	for _, text := range []string{"a", "b", "c\n\nid: 9"} {
		r.Post(facetest.Widgets, "s", text)
	}
	all, fromCursor := r.watch(r.Admin, ""), r.watch(r.Admin, "?cursor=2")
	live := r.watch(r.Admin, "?cursor=1&live=true", "Last-Event-ID", "3")
	r.Say(facetest.Widgets, "s", "he")
	r.Post(facetest.Widgets, "other", "x")
	r.Post(facetest.Widgets, "s", "d")
	r.Say(facetest.Widgets, "s", "llo")
	r.Post(facetest.Widgets, "s", "e")
	all.want("1:a", "2:b", "3:c\n\nid: 9", "4:d", "5:e")
	fromCursor.want("3:c\n\nid: 9", "4:d", "5:e")
	live.want("delta:he", "4:d", "delta:llo", "5:e")

	// An event too large for the backlog comes from the log, and the text shown so far is taken back.
	large := strings.Repeat("x", defaults.backlog)
	r.Post(facetest.Widgets, "s", large)
	live.want("reset:", "6:"+large)
	r.Say(facetest.Widgets, "s", "again")
	live.want("delta:again")
}

func TestKeepAlive(t *testing.T) {
	r := newRig(t, func(l *limits) { l.keepAlive = time.Millisecond })
	r.Post(facetest.Widgets, "s", "a")
	r.watch(r.Admin, "").want("1:a", "map[:keep-alive]")
}

func TestAReaderThatStopsIsDropped(t *testing.T) {
	r := newRig(t, func(l *limits) { l.stall = 100 * time.Millisecond })
	for range 40 {
		r.Post(facetest.Widgets, "s", strings.Repeat("x ", 200<<10))
	}
	returned := make(chan error, 1)
	r.face.Handle("GET /v1/sessions/s/events", func(w http.ResponseWriter, req *http.Request, caller access.Principal) error {
		req.SetPathValue("id", "s")
		returned <- r.face.events(w, req, caller)
		return nil
	})
	resp, err := r.server.Client().Do(r.request(r.Admin, "GET /v1/sessions/s/events", nil))
	facetest.Must(t, err)
	defer resp.Body.Close()
	facetest.Must(t, facetest.Receive(t, returned))
}

// Each delta names the event that it follows, so its place in the stream can be checked.
func TestNoGapsOrRepeatsHoweverAReaderJoinsAndLags(t *testing.T) {
	r := newRig(t, func(l *limits) { l.backlog = 600 })
	seq := 1
	r.Post(facetest.Widgets, "s", "1")
	rapid.Check(t, func(rt *rapid.T) {
		seen := rapid.IntRange(max(0, seq-20), seq).Draw(rt, "cursor")
		deltas := rapid.SliceOfN(rapid.IntRange(0, 8), 1, 6).Draw(rt, "deltas before each event")
		last, written := seq+len(deltas), make(chan struct{})
		go func() {
			defer close(written)
			for _, n := range deltas {
				for range n {
					r.Say(facetest.Widgets, "s", strconv.Itoa(seq))
				}
				seq++
				r.Post(facetest.Widgets, "s", strconv.Itoa(seq))
			}
		}()
		defer func() { <-written; r.server.CloseClientConnections() }()
		for w := r.watch(r.Admin, "?live=true&cursor="+strconv.Itoa(seen)); seen < last; {
			switch frame := w.next(); frame {
			case fmt.Sprintf("%d:%[1]d", seen+1):
				seen++
			case fmt.Sprint("delta:", seen), "reset:":
			default:
				rt.Fatalf("%q came after event %d", frame, seen)
			}
		}
	})
}
