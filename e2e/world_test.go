// Package e2e drives the real binary, against a strict stand-in for the model.
package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"orchestrator/internal/harness"
	"orchestrator/internal/modeltest"
)

const (
	repo   = "https://github.com/acme/widgets"
	apiKey = "model-key-0123456789abcdef"
)

var (
	binary     string
	buildFlags []string
	// afterAll stops what the tests share.
	afterAll = func() {}
)

type (
	in     = harness.In
	script = func(context.Context, modeltest.Request) modeltest.Reply
)

var (
	say  = modeltest.Say
	call = modeltest.Call
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "orchestrator-e2e")
	if err == nil {
		binary, err = harness.Build(dir, buildFlags...)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	m.Run()
	afterAll()
}

// world is a daemon and its model.
type world struct {
	*harness.Daemon
	t        *testing.T
	model    *modeltest.Server
	modelURL string
}

// prepare returns a world whose daemon has not started. The config goes on from within [model].
func prepare(t *testing.T, model *modeltest.Server, config string) *world {
	t.Helper()
	server := httptest.NewServer(model)
	w := &world{t: t, model: model, modelURL: server.URL,
		Daemon: &harness.Daemon{Binary: binary, Dir: t.TempDir(), Env: []string{"OPENAI_API_KEY=" + apiKey}}}
	w.configure(config)
	t.Cleanup(func() {
		w.Kill()
		server.Close()
		if v := model.Violations(); len(v) > 0 {
			t.Errorf("the model refused requests: %q", v)
		}
		if log := w.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") || strings.Contains(log, apiKey) || t.Failed() {
			t.Errorf("the daemon's log:\n%.8000s", log)
		}
	})
	return w
}

func start(t *testing.T, s script, config string) *world {
	t.Helper()
	t.Parallel()
	w := prepare(t, modeltest.New(s), config)
	w.restart()
	return w
}

func (w *world) configure(config string) {
	w.Config = fmt.Sprintf("[model]\nname = \"stand-in\"\nbase_url = %q\n%s\n", w.modelURL+"/v1", config)
}

// restart kills the daemon, if it is running, and starts it again.
func (w *world) restart() {
	w.t.Helper()
	w.Kill()
	if err := w.Start(); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) ok(op string, input any, headers ...string) gjson.Result {
	w.t.Helper()
	result, err := w.Call(w.t.Context(), op, input, headers...)
	if err != nil {
		w.t.Fatal(err)
	}
	return result
}

func (w *world) fails(status int, words, op string, input any, headers ...string) gjson.Result {
	w.t.Helper()
	r, err := w.Do(w.t.Context(), op, input, headers...)
	if err != nil || r.Status != status || !strings.Contains(r.Raw, words) || !r.Get("kind").Exists() {
		w.t.Errorf("%s %.200v gave %d %.300s, %v; want %d with %q", op, input, r.Status, r.Raw, err, status, words)
	}
	return r.Result
}

// token returns the header of a new token.
func (w *world) token(name, level string, repos ...string) []string {
	w.t.Helper()
	return []string{"Authorization", "Bearer " + w.ok("tokens.create", in{"name": name, "level": level, "repos": repos}).Get("token").Str}
}

// post sends a message to session "s" and waits for it to stop running.
func (w *world) post(text string) gjson.Result {
	w.t.Helper()
	return w.ok("sessions.post", in{"session": "s", "repo": repo, "text": text, "waitSeconds": 60})
}

func (w *world) send(text string) gjson.Result {
	w.t.Helper()
	return w.ok("sessions.post", in{"session": "s", "repo": repo, "text": text})
}

func (w *world) settled(session string) gjson.Result {
	w.t.Helper()
	return w.ok("sessions.get", in{"session": session, "waitSeconds": 60})
}

func (w *world) answer(id, decision string) gjson.Result {
	w.t.Helper()
	return w.ok("approvals.answer", in{"id": id, "decision": decision, "waitSeconds": 60})
}

func (w *world) report(slug, kind string, payload in) {
	w.t.Helper()
	w.ok("builds.report", in{"repo": repo, "slug": slug, "type": kind, "payload": payload})
}

// events returns a session's events of one type, or all of them.
func (w *world) events(session, kind string) (found []gjson.Result) {
	w.t.Helper()
	for cursor := int64(0); ; {
		page := w.ok("sessions.events", in{"session": session, "cursor": cursor, "limit": 1000}).Get("events").Array()
		if len(page) == 0 {
			return found
		}
		for _, e := range page {
			if cursor++; e.Get("seq").Int() != cursor || e.Get("session").Str != session {
				w.t.Fatalf("event %d is %s", cursor, e.Raw)
			}
			if kind == "" || e.Get("type").Str == kind {
				found = append(found, e)
			}
		}
	}
}

// await returns the session's first event of a type, once there is one.
func (w *world) await(session, kind string) gjson.Result {
	w.t.Helper()
	for cursor := int64(0); ; {
		page := w.ok("sessions.events", in{"session": session, "cursor": cursor, "waitSeconds": 60})
		if found := page.Get(`events.#(type=="` + kind + `")`); found.Exists() {
			return found
		}
		if page.Get("cursor").Int() == cursor {
			w.t.Fatalf("no %s in session %s", kind, session)
		}
		cursor = page.Get("cursor").Int()
	}
}

// results lists how the calls of session "s" ended: "ok", or a failure's code or kind.
func (w *world) results() string {
	w.t.Helper()
	var ends []string
	for _, e := range w.events("s", "tool.completed") {
		end := cmp.Or(e.Get("payload.result.code").Str, e.Get("payload.result.kind").Str)
		if e.Get("payload.ok").Bool() {
			end = "ok"
		}
		ends = append(ends, end)
	}
	return strings.Join(ends, " ")
}

func (w *world) lastRequest() modeltest.Request {
	requests := w.model.Requests()
	return requests[len(requests)-1]
}

func (w *world) notes() gjson.Result { return w.ok("notes.read", in{"repo": repo}) }

// want compares by how the values print.
func want(t *testing.T, what string, got, wanted any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(wanted) {
		t.Errorf("%s: got %.600v, want %v", what, fmt.Sprint(got), wanted)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %.1000s", part, text)
		}
	}
}

// once answers each input with the reply, and its results with "Done.".
func once(reply modeltest.Reply) script {
	return func(_ context.Context, r modeltest.Request) modeltest.Reply {
		if len(r.Results()) == 0 && r.LastUser() != "just talk" {
			return reply
		}
		return say("Done.")
	}
}

// gate holds the model's replies until the test lets them go.
type gate struct {
	arrived chan modeltest.Request
	open    chan struct{}
}

func newGate() gate { return gate{make(chan modeltest.Request, 2000), make(chan struct{})} }

func (g gate) before(s script) script {
	return func(ctx context.Context, r modeltest.Request) modeltest.Reply {
		g.arrived <- r
		select {
		case <-g.open:
		case <-ctx.Done():
		}
		return s(ctx, r)
	}
}
