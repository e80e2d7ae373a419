package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"orchestrator/internal/modeltest"
)

func (w *world) connect() *nats.Conn {
	w.t.Helper()
	nc, err := nats.Connect(w.NATSURL, nats.Token(w.Token))
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(nc.Close)
	return nc
}

func (w *world) request(nc *nats.Conn, subject, body string) gjson.Result {
	w.t.Helper()
	reply, err := nc.Request(subject, []byte(body), time.Minute)
	if err != nil {
		w.t.Fatal(err)
	}
	return gjson.ParseBytes(reply.Data)
}

func TestBadInputChangesNothing(t *testing.T) {
	w := start(t, once(say("Hello.")), "")
	w.post("hi")
	w.ok("sessions.archive", in{"session": "s"})
	before, nc := w.ok("sessions.list", in{}).Raw, w.connect()
	post := func(session, text string) string {
		return fmt.Sprintf(`{"session":%q,"repo":%q,"text":%q}`, session, repo, text)
	}
	for _, c := range []struct {
		status          int
		words, op, body string
	}{
		{400, "not valid JSON", "sessions.post", `{"session":`},
		{400, "txet: unknown field", "sessions.post", `{"session":"n","txet":"hi"}`},
		{400, "empty", "sessions.post", post("n", " \n")},
		{413, "256 KiB", "sessions.post", post("n", strings.Repeat("x", 256<<10+1))},
		{413, "8 MiB", "sessions.post", post("n", strings.Repeat("x", 8<<20))},
		{400, "session", "sessions.post", post("a.b", "hi")},
		{400, "session", "sessions.post", post("*", "hi")},
		{400, "session", "sessions.post", post(">", "hi")},
		{400, "session", "sessions.post", post("n\n", "hi")},
		{422, "archived", "sessions.post", post("s", "hi")},
		{404, "no session", "sessions.post", `{"session":"n","text":"hi"}`},
		{409, "already exists", "sessions.create", `{"id":"s","repo":"` + repo + `"}`},
		{400, "100", "sessions.create", `{"repo":"` + repo + `","wake":["a"` + strings.Repeat(`,"a"`, 100) + `]}`},
		{400, "repo", "sessions.create", `{"repo":"not a url"}`},
		{400, "cursor", "sessions.list", `{"cursor":"x"}`},
		{413, "16 KiB", "notes.write", `{"repo":"` + repo + `","document":"` + strings.Repeat("x", 16<<10+1) + `"}`},
		{404, "did you mean", "session.post", `{}`},
	} {
		overHTTP := w.fails(c.status, c.words, c.op, c.body)
		want(t, "the kind over NATS", w.request(nc, "orch.call."+c.op, c.body).Get("kind"), overHTTP.Get("kind"))
	}
	w.fails(401, "token", "sessions.list", in{}, "Authorization", "Bearer wrong")
	want(t, "sessions", w.ok("sessions.list", in{}).Raw, before)
}

func TestOnePublishersMessagesKeepTheirOrder(t *testing.T) {
	w := start(t, once(say("Hello.")), "")
	nc := w.connect()
	feed, err := nc.SubscribeSync("orch.feed.events.s")
	if err != nil {
		t.Fatal(err)
	}
	_ = nc.Publish("orch.call.sessions.create", []byte(`{"id":"s","repo":"`+repo+`"}`))
	for i := range 100 {
		_ = nc.Publish("orch.session.s.post", fmt.Append(nil, "message ", i))
	}
	for seq, posted := 1, 0; posted < 100; seq++ {
		m, err := feed.NextMsg(time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		e := gjson.ParseBytes(m.Data)
		if want(t, "seq", e.Get("seq"), seq); e.Get("type").Str == "message.posted" {
			want(t, "text", e.Get("payload.text"), fmt.Sprint("message ", posted))
			posted++
		}
	}
}

func TestWatchersDropTheTextOfAStreamThatWentSilent(t *testing.T) {
	w := start(t, modeltest.Sequence(say("one two three four five").SilentAfter(3), say("Whole answer.")), `idle_timeout = "1s"`)
	nc := w.connect()
	live, err := nc.SubscribeSync("orch.feed.live.s")
	if err != nil || nc.Flush() != nil {
		t.Fatal(err)
	}
	want(t, "answer", w.post("hi").Get("text"), "Whole answer.")
	for shown, resets := "", 0; shown != "Whole answer." || resets != 1; {
		m, err := live.NextMsg(time.Minute)
		if err != nil {
			t.Fatalf("%v, having shown %q", err, shown)
		}
		if shown += gjson.GetBytes(m.Data, "text").Str; gjson.GetBytes(m.Data, "type").Str == "reset" {
			shown, resets = "", resets+1
		}
	}
}

func TestARepeatedKeyReturnsTheFirstResult(t *testing.T) {
	w := start(t, once(say("Hello.")), "")
	key := []string{"Idempotency-Key", "k"}
	id := w.ok("sessions.create", in{"repo": repo}, key...).Get("id").Str
	message := in{"session": id, "text": "hi"}
	first := w.ok("sessions.post", message, key...)
	seq := w.settled(id).Get("seq")
	w.restart()
	want(t, "the same session", w.ok("sessions.create", in{"repo": repo}, key...).Get("id"), id)
	want(t, "the same receipt", w.ok("sessions.post", message, key...), first)
	w.fails(409, "other input", "sessions.post", in{"session": "other", "repo": repo, "text": "hi"}, key...)
	want(t, "seq", w.settled(id).Get("seq"), seq)
}

func TestARefusedCallLeavesItsKeyFreeAndARepeatGetsItsOwnTurnsEnd(t *testing.T) {
	w := start(t, modeltest.Sequence(say("First."), say("Second.")), "")
	key, message := []string{"Idempotency-Key", "k"}, in{"session": "s", "text": "hi", "waitSeconds": 60}
	w.fails(404, "give repo", "sessions.post", message, key...)
	message["repo"] = repo
	first := w.ok("sessions.post", message, key...)
	want(t, "the later turn", w.post("again").Get("text"), "Second.")
	want(t, "the repeat", w.ok("sessions.post", message, key...), first)
}

func TestStartUpRefusesWhatItCannotHonour(t *testing.T) {
	w := start(t, once(say("Hello.")), "[orchestrator]\napprovals = [\"note.write\"]")
	contains(t, w.Log(), "inert", "notes.write")
	if info, err := os.Stat(filepath.Join(w.DataDir(), "client.json")); err != nil || info.Mode().Perm() != 0o600 {
		t.Error(info, err)
	}
	out, _ := w.Command("serve", "--http", "127.0.0.1:0", "--nats", "127.0.0.1:0").CombinedOutput()
	contains(t, string(out), "another daemon")
	want(t, "the first daemon", w.post("hi").Get("text"), "Hello.")
	w.Kill()
	for config, words := range map[string]string{"[orchestrator]\nskill = \"gone.md\"": "gone.md", "naem = 1": "orchestrator.toml:4"} {
		w.configure(config)
		contains(t, fmt.Sprint(w.Start()), words)
	}
}
