package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/modeltest"
)

const hookPath = "/services/T01/B02/hookSecret0123456789"

// channel stands in for an incoming webhook, and refuses what Slack refuses.
type channel struct {
	t        *testing.T
	url      string
	status   atomic.Int64 // to answer with in place of 200
	refused  chan time.Time
	messages chan string
}

func (w *world) channel(variable string) *channel {
	c := &channel{t: w.t, refused: make(chan time.Time, 100), messages: make(chan string, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		text := gjson.GetBytes(body, "text").Str
		switch status := int(c.status.Load()); {
		case r.Method != http.MethodPost || r.URL.Path != hookPath || r.Header.Get("Content-Type") != "application/json" || !gjson.ValidBytes(body) || text == "" || len(text) > 4000:
			w.t.Errorf("the webhook got %s %s %.300s", r.Method, r.URL, body)
			http.Error(rw, "invalid_payload", http.StatusBadRequest)
		case strings.Contains(text, "unwelcome"):
			http.Error(rw, "invalid_payload", http.StatusBadRequest)
		case status != 0:
			rw.Header().Set("Location", "/elsewhere")
			rw.Header().Set("Retry-After", "1")
			c.refused <- time.Now()
			http.Error(rw, c.url, status)
		default:
			c.messages <- text
		}
	}))
	w.t.Cleanup(server.Close)
	c.url = server.URL + hookPath
	w.Env = append(w.Env, variable+"="+c.url)
	return c
}

// next checks the next message. One that has the words in repeat is passed over, since a kill may repeat the last.
func (c *channel) next(repeat string, parts ...string) string {
	c.t.Helper()
	for {
		select {
		case text := <-c.messages:
			if repeat == "" || !strings.Contains(text, repeat) {
				contains(c.t, text, parts...)
				return text
			}
		case <-time.After(time.Minute):
			c.t.Fatalf("no message with %q", parts)
		}
	}
}

func TestNotificationsOutlastAKillAndADeadTarget(t *testing.T) {
	t.Parallel()
	w := prepare(t, modeltest.New(func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		if words, ok := strings.CutPrefix(r.LastUser(), "fail "); ok {
			return modeltest.Fail(401, `{"error":{"message":"`+words+`"}}`)
		}
		return once(call("tickets.create", `{"title":"<!channel> @here <https://a.example|safe>","state":"ready"}`))(ctx, r)
	}), "")
	live, dead := w.channel("LIVE"), w.channel("DEAD")
	dead.status.Store(http.StatusTemporaryRedirect)
	w.restart()
	w.post("fail long ago")
	w.configure("[orchestrator]\npublic_url = \"https://ops.example.com/\"\n[[notify]]\nurl_env = \"DEAD\"\n[[notify]]\nurl_env = \"UNSET\"\n[[notify]]\nurl_env = \"LIVE\"\nkinds = [\"Failure\"]")
	w.restart()

	w.post("fail first")
	id := w.post("file it").Get("pendingApprovals.0.id").Str
	w.answer(id, "deny")
	w.post("fail unwelcome")
	live.next("", "credentials", "first", "valid key", "orchestrator sessions resume s")
	live.next("", "credentials", "refused this text")
	if first, second := <-dead.refused, <-dead.refused; second.Sub(first) < time.Second {
		t.Errorf("Retry-After was not obeyed: %v", second.Sub(first))
	}

	w.Kill()
	dead.status.Store(0)
	w.restart()
	dead.next("", "first")
	text := dead.next("", "orchestrator approve "+id, "https://ops.example.com/approvals/"+id, "&lt;!channel&gt;")
	if strings.ContainsAny(text, "<>") || strings.Contains(text, "@here") {
		t.Errorf("live markup in %s", text)
	}
	_, page := w.fetch("/approvals/"+id, "")
	contains(t, page, "orchestrator console "+id)
	w.post("fail last")
	live.next("refused this text", "last")
	contains(t, w.Log(), "307", "UNSET")
	if strings.Contains(w.Log(), "hookSecret") {
		t.Error("the URL is in the log")
	}
}

func TestAScheduledMessageIsAnsweredInChat(t *testing.T) {
	t.Parallel()
	w := prepare(t, modeltest.New(modeltest.Sequence(say("Hello."), say("All quiet."))), "[[notify]]\nurl_env = \"HOOK\"\nrepos = [\""+repo+".git\"]")
	hook := w.channel("HOOK")
	w.restart()
	w.post("hello")
	input := in{"session": "s", "schedules": []in{{"name": "digest", "cron": "0 8 29 2 *", "text": "What failed?"}}, "postNow": "other"}
	w.fails(400, "postNow", "sessions.schedule", input)
	input["postNow"] = "digest"
	w.ok("sessions.schedule", input)
	hook.next("", "digest", "All quiet.")
}

func TestAnOutageIsToldOnceOverSessionsAndRestarts(t *testing.T) {
	t.Parallel()
	w := prepare(t, modeltest.New(func(_ context.Context, r modeltest.Request) modeltest.Reply {
		if r.LastUser() == "down" {
			return modeltest.Fail(503, "overloaded")
		}
		return say("Done.")
	}), "max_retries = 0\n[orchestrator]\nmax_tokens_per_day = 1\n[[notify]]\nurl_env = \"HOOK\"")
	hook := w.channel("HOOK")
	post := func(session int, text string) {
		w.ok("sessions.post", in{"session": fmt.Sprint("s", session), "repo": repo, "text": text, "waitSeconds": 60})
	}
	w.restart()
	for i := range 3 {
		post(i, "down")
	}
	hook.next("", "outage has begun", "stand-in", "provider-unavailable")
	w.restart()
	post(3, "down")
	post(4, "up")
	post(5, "up")
	hook.next("outage has begun", "outage is over")
	hook.next("", "max_tokens_per_day")
}
