package e2e

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/modeltest"
)

// liveStream opens a session's stream, with live text.
func (w *world) liveStream(session, authorization string) io.Reader {
	w.t.Helper()
	req, _ := http.NewRequestWithContext(w.t.Context(), http.MethodGet, w.URL+"/v1/sessions/"+session+"/events?live=true", nil)
	req.Header.Set("Authorization", authorization)
	resp, err := http.DefaultClient.Do(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		w.t.Fatal(resp, err)
	}
	w.t.Cleanup(func() { resp.Body.Close() })
	return resp.Body
}

// comesTrue is for changes to a daemon's files, of which there is no signal.
func comesTrue(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never: " + what)
		}
	}
}

// onEach runs f for every daemon together.
func (f *fleet) onEach(do func(i int, w *world)) {
	var all sync.WaitGroup
	for i, w := range f.daemons {
		all.Go(func() { do(i, w) })
	}
	all.Wait()
}

// summed adds up a series over the daemons.
func (f *fleet) summed(series string) (sum int) {
	for _, w := range f.daemons {
		if found := regexp.MustCompile(`\norchestrator_` + regexp.QuoteMeta(series) + ` (\d+)\n`).FindStringSubmatch(w.shows()); found != nil {
			n, _ := strconv.Atoi(found[1])
			sum += n
		}
	}
	return sum
}

func TestLiveTextReachesEveryDaemonAndTurnsCountOnce(t *testing.T) {
	answer := strings.Repeat("one two three ", 100) + "end."
	f := startFleet(t, 2, func(context.Context, modeltest.Request) modeltest.Reply { return say(answer) }, "")
	owner, others := f.owner("s")
	owner.ok("sessions.create", in{"repo": repo, "id": "s"})
	lines := bufio.NewScanner(others[0].liveStream("s", "Bearer "+owner.Token))
	for turn := range 4 {
		f.daemons[turn%2].post("speak")
		said := ""
		for lines.Scan() {
			item := gjson.Parse(strings.TrimPrefix(lines.Text(), "data: "))
			if kind := item.Get("type").Str; kind == "step.completed" {
				break
			} else if kind == "delta" || kind == "reset" {
				said += strings.TrimPrefix(kind, "delta") + item.Get("text").Str
			}
		}
		want(t, "the text before its step", said, answer)
	}
	f.onEach(func(_ int, w *world) { w.settled("s") })
	for series, sum := range map[string]int{`turns_total{outcome="completed"}`: 4, "turn_duration_seconds_count": 4,
		"cluster_partitions_held": 32, "cluster_lead": 1, "cluster_lease_valid": 2} {
		want(t, series, f.summed(series), sum)
	}
}

func TestAPurgeReachesEveryDaemon(t *testing.T) {
	f := startFleet(t, 3, metered, prices+"[orchestrator]\nmax_tokens_per_day = 4000")
	away, rest := f.owner("s")
	s, cache := in{"session": "s"}, filepath.Join(away.DataDir(), "cache.db")
	away.post("one")
	away.post("two")
	away.ok("sessions.archive", s)
	for i := range 512 { // enough commits for local copies
		away.ok("sessions.archive", s, "Idempotency-Key", strconv.Itoa(i))
	}
	copied := func(file string) bool {
		data, _ := os.ReadFile(file)
		return bytes.Contains(data, []byte("session.s"))
	}
	// A long history that outlasts the purge keeps the file from being taken for another log's.
	away.ok("sessions.create", in{"repo": repo, "id": "other"})
	for i := range 512 {
		away.ok("sessions.archive", in{"session": "other"}, "Idempotency-Key", "other"+strconv.Itoa(i))
	}
	rest[1].events("s", "")
	comesTrue(t, "copies", func() bool {
		data, _ := os.ReadFile(cache)
		return bytes.Contains(data, []byte("session.other")) && copied(cache) && copied(filepath.Join(rest[1].DataDir(), "cache.db"))
	})
	before := rest[1].ok("usage.report", in{}).Raw
	away.Signal(syscall.SIGTERM)
	want(t, "exit", away.Wait(), nil)

	rest[0].ok("sessions.purge", s)
	rest[1].fails(404, "no session", "sessions.get", s)
	want(t, "usage", rest[1].ok("usage.report", in{}).Raw, before)
	rest[1].post("three")
	away.restart()
	for _, w := range f.daemons {
		want(t, "a copy is left", copied(filepath.Join(w.DataDir(), "cache.db")), false)
		posted := w.events("s", "message.posted")
		want(t, "the new session", fmt.Sprint(len(posted), posted[0].Get("payload.text")), "1 three")
	}
	want(t, "within the budget", away.post("four").Get("suspension.limit"), "")
	f.onEach(func(i int, w *world) {
		over := w.ok("sessions.post", in{"session": fmt.Sprint("over", i), "repo": repo, "text": "five", "waitSeconds": 60})
		want(t, "over the budget", over.Get("suspension.limit"), "max_tokens_per_day")
	})

	rest[0].ok("sessions.archive", s)
	f.onEach(func(_ int, w *world) {
		if r, err := w.Do(t.Context(), "sessions.purge", s); err != nil || r.Status != 200 && r.Status != 404 {
			t.Errorf("purges at once: %v %v", r, err)
		}
	})
	away.ok("sessions.create", in{"repo": repo, "id": "s"})
	f.onEach(func(_ int, w *world) { want(t, "the third session", len(w.events("s", "")), 1) })
}

func TestTokensAndLinksHoldOnEveryDaemon(t *testing.T) {
	f := startFleet(t, 3, once(say("Hi.")), "")
	a, b := f.daemons[0], f.daemons[1]
	f.onEach(func(_ int, w *world) { a.ok("tokens.list", in{}, "Authorization", "Bearer "+w.Token) })

	a.ok("sessions.create", in{"repo": repo, "id": "s"})
	stream := b.liveStream("s", a.token("guest", "viewer")[1])
	a.ok("tokens.revoke", in{"name": "guest"})
	_, _ = io.Copy(io.Discard, stream) // it returns because the stream ends

	link, statuses := a.linkPath(), make([]int, 3)
	f.onEach(func(i int, w *world) { statuses[i] = w.fetchStatus(link, "") })
	want(t, "logins from one link", strings.Count(fmt.Sprint(statuses), "303"), 1)
	want(t, "a login elsewhere", a.fetchStatus("/", "", b.cookieFrom(a.linkPath())...), 200)

	old := b.Token
	fresh := a.ok("tokens.rotate", in{"name": a.ok("tokens.list", in{}).Get("tokens.#(daemon==true).name").Str}).Get("token").Str
	for _, w := range f.daemons {
		was := w.Token
		comesTrue(t, "a new client.json", func() bool {
			data, _ := os.ReadFile(filepath.Join(w.DataDir(), "client.json"))
			w.Token = gjson.GetBytes(data, "token").Str
			return w.Token != was
		})
		w.ok("tokens.list", in{})
		w.fails(401, "rotated", "tokens.list", in{}, "Authorization", "Bearer "+old)
	}
	want(t, "where it was rotated", a.Token, fresh)
}

func TestKeysAuditAndSearchSpanTheDaemons(t *testing.T) {
	f := startFleet(t, 3, once(say("Hi.")), "")
	const rounds = 20
	for round := range rounds {
		results := make([]string, 3)
		f.onEach(func(i int, w *world) {
			results[i] = w.ok("sessions.create", in{"repo": repo}, "Idempotency-Key", strconv.Itoa(round)).Get("id").Str
			w.notes()
		})
		want(t, "one result", results, []string{results[0], results[0], results[0]})
	}
	a, b := f.daemons[0], f.daemons[1]
	want(t, "sessions", a.ok("sessions.list", in{}).Get("sessions.#"), rounds)
	want(t, "audit rows", strings.Count(a.ok("audit.list", in{"tool": "notes.read"}).Raw, `"tool":"notes.read"`), 3*rounds)

	search := in{"repo": repo, "query": "zebra", "kind": "note"}
	want(t, "before", b.ok("knowledge.search", search).Get("results.#"), 0)
	a.ok("notes.write", in{"repo": repo, "document": "The zebra test is flaky."})
	want(t, "after", b.ok("knowledge.search", search).Get("results.#"), 1)
}
