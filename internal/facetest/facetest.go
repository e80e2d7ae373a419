// Package facetest gives the tests of a face a registry to serve: real tokens and
// a real log, with sessions that only store messages.
package facetest

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/feed"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
	"orchestrator/internal/tokens"
)

// Two repositories, normalised.
const (
	Widgets = "https://github.com/acme/widgets"
	Gadgets = "https://github.com/acme/gadgets"
)

// Rig is a daemon without faces or turns.
type Rig struct {
	Registry *registry.Registry
	Tokens   *tokens.Service
	Feed     *feed.Hub
	// Admin is the secret of the admin "root".
	Admin string
	// Holding gets the session of each call that has begun to hold its reply.
	Holding chan string
	// Release ends every hold when it is closed.
	Release chan struct{}

	t        testing.TB
	sessions *aggregate.Store[*session, string]
}

type posted struct {
	Repo string `json:"repo"`
	Text string `json:"text"`
}

func (*posted) EventType() string { return "message.posted" }

type session struct {
	repo  string
	texts []string
}

func (s *session) Apply(e event.Event) {
	p := e.Payload.(*posted)
	s.repo, s.texts = p.Repo, append(s.texts, p.Text)
}
func (s *session) Summary() string { return s.repo }
func (s *session) Size() int       { return 64 * len(s.texts) }

// New starts a rig on the log. Besides the sessions.* and tokens.* operations it
// has test.write, which holds without committing, and test.read, whose result has a given size.
func New(t testing.TB, log *eventlog.Log) *Rig {
	t.Helper()
	set := aggregate.NewSet(log)
	r := &Rig{t: t, Registry: registry.New(set, text.NewMasker()), Tokens: tokens.New(set), Feed: new(feed.Hub),
		Holding: make(chan string, 1024), Release: make(chan struct{})}
	r.sessions = aggregate.New[*session, string](set, aggregate.Kind[*session]{Name: "session", Indexed: true,
		Catalog: event.Closed(event.Define[posted]("", event.Human)), New: func(string) *session { return new(session) }})
	r.sessions.Observe(func(c aggregate.Commit[string]) {
		for i, e := range c.Events {
			r.Feed.Publish(c.Summary, c.ID, e.Seq, func() jsontext.Value { return aggregate.Label(c.Lines[i], "session", c.ID) })
		}
	})
	r.Registry.Add(r.Tokens.Ops()...)
	r.Registry.Add(
		registry.Define(registry.Spec{Name: "sessions.post", Level: access.Operator}, r.post),
		registry.Define(registry.Spec{Name: "sessions.get", Level: access.Viewer, Hints: registry.Read}, r.get),
		registry.Define(registry.Spec{Name: "sessions.events", Level: access.Viewer, Hints: registry.Read}, r.events),
		registry.Define(registry.Spec{Name: "test.write", Level: access.Operator, Reporters: true, MaxInput: 32 << 20}, r.write),
		registry.Define(registry.Spec{Name: "test.read", Level: access.Viewer, Hints: registry.Read}, r.read),
	)
	Must(t, set.Load(t.Context()))
	Must(t, r.Tokens.Load(t.Context()))
	var err error
	r.Admin, err = r.Tokens.EnsureAdmin(t.Context(), "root", "")
	Must(t, err)
	return r
}

// Input is the input of the rig's own operations.
type Input struct {
	registry.OptionalRepo
	Session string `json:"session,omitzero" jsonschema:"pattern=^[A-Za-z0-9_-]+$"`
	Text    string `json:"text,omitzero"`
	// WaitSeconds, if not zero, holds the reply until Release.
	WaitSeconds int   `json:"waitSeconds,omitzero"`
	Cursor      int64 `json:"cursor,omitzero"`
	Limit       int   `json:"limit,omitzero" jsonschema:"maximum=1000"`
	Size        int   `json:"size,omitzero"`
}

type result struct {
	Seq    int64            `json:"seq,omitzero"`
	Texts  []string         `json:"texts,omitzero"`
	Events []jsontext.Value `json:"events,omitzero"`
}

func (r *Rig) hold(ctx context.Context, in *Input) error {
	if in.WaitSeconds == 0 {
		return nil
	}
	r.Holding <- in.Session
	select {
	case <-r.Release:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Rig) post(ctx context.Context, c *registry.Call, in *Input) (result, error) {
	if in.Text == "" {
		return result{}, fault.Invalid("text: is required")
	}
	out, err := aggregate.Write(ctx, r.sessions, in.Session, c.Intent, func(tx *aggregate.Tx[*session]) (result, error) {
		repo := tx.State.repo
		if repo == "" {
			if repo = in.Repo; repo == "" {
				return result{}, fault.Missing("there is no session %s", in.Session)
			}
		}
		err := tx.Do(event.Plan{Events: []event.Payload{&posted{repo, in.Text}}})
		return result{Seq: tx.Seq()}, err
	})
	if err != nil {
		return out, err
	}
	c.Committed()
	return out, r.hold(ctx, in)
}

func (r *Rig) reach(c *registry.Call, id string) error {
	head, ok := r.sessions.Head(id)
	if !ok {
		return fault.Missing("there is no session %s", id)
	}
	return c.Caller.Reach(head.Summary)
}

func (r *Rig) get(ctx context.Context, c *registry.Call, in *Input) (result, error) {
	if err := r.reach(c, in.Session); err != nil {
		return result{}, err
	}
	return result{Texts: r.Texts(in.Session)}, r.hold(ctx, in)
}

func (r *Rig) events(ctx context.Context, c *registry.Call, in *Input) (result, error) {
	if err := r.reach(c, in.Session); err != nil {
		return result{}, err
	}
	events, err := r.sessions.Events(ctx, in.Session, in.Cursor, in.Limit, 0)
	return result{Events: events}, err
}

func (r *Rig) write(ctx context.Context, _ *registry.Call, in *Input) (result, error) {
	return result{Seq: int64(len(in.Text))}, r.hold(ctx, in)
}

func (r *Rig) read(ctx context.Context, _ *registry.Call, in *Input) (result, error) {
	return result{Texts: []string{strings.Repeat("x", in.Size)}}, r.hold(ctx, in)
}

// Texts returns what has been posted to a session.
func (r *Rig) Texts(id string) []string {
	texts, _ := aggregate.View(context.Background(), r.sessions, id, func(s *session) ([]string, error) { return s.texts, nil })
	return texts
}

// Call calls an operation as the admin, and fails the test unless it succeeds.
func (r *Rig) Call(op, input string) gjson.Result {
	r.t.Helper()
	out, failure := r.Registry.Call(r.t.Context(), registry.Request{Op: op, Input: []byte(input), Caller: r.Tokens.Principal("root")})
	if failure != nil {
		r.t.Fatalf("%s: %v", op, failure)
	}
	return gjson.ParseBytes(out)
}

// Token makes a token and returns its secret.
func (r *Rig) Token(name string, level access.Level, repos ...string) string {
	r.t.Helper()
	return r.Call("tokens.create", JSON(map[string]any{"name": name, "level": level, "repos": repos})).Get("token").Str
}

// Post stores a message, in a new session if need be.
func (r *Rig) Post(repo, id, text string) {
	r.t.Helper()
	r.Call("sessions.post", JSON(map[string]string{"repo": repo, "session": id, "text": text}))
}

// Say publishes a live delta.
func (r *Rig) Say(repo, id, text string) {
	r.Feed.Publish(repo, id, 0, func() jsontext.Value {
		return jsontext.Value(JSON(feed.Live{Session: id, Turn: "t1", Type: feed.Delta, Text: text}))
	})
}

// JSON encodes a value that is known to encode.
func JSON(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Patience is how long a test waits for what should come at once.
const Patience = time.Minute

// Receive returns the channel's next value.
func Receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(Patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// Logs is what slog has been given.
type Logs struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

// CaptureLogs collects slog's output until the test ends. The test cannot be parallel.
func CaptureLogs(t testing.TB) *Logs {
	l, before := new(Logs), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(l, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return l
}

func (l *Logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *Logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}
