package natsface

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"orchestrator/internal/access"
	"orchestrator/internal/broker"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/facetest"
	"orchestrator/internal/logtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	*facetest.Rig
	t      testing.TB
	broker *broker.Broker
	face   *Face
}

// newRig keeps its log on the face's own server, as the daemon does.
func newRig(t testing.TB, adjust func(*limits)) *rig {
	b := embed(t)
	log, err := eventlog.Open(t.Context(), b.Conn(), eventlog.Options{})
	facetest.Must(t, err)
	return newRigOn(t, b, log, adjust)
}

func embed(t testing.TB) *broker.Broker {
	b, err := broker.Embed(t.Context(), broker.Options{Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	facetest.Must(t, err)
	t.Cleanup(b.Close)
	return b
}

func newRigOn(t testing.TB, b *broker.Broker, log *eventlog.Log, adjust func(*limits)) *rig {
	r, l := &rig{Rig: facetest.New(t, log), t: t, broker: b}, defaults
	if adjust != nil {
		adjust(&l)
	}
	var err error
	r.face, err = start(t.Context(), Config{Broker: b, Registry: r.Registry, Tokens: r.Tokens, Feed: r.Feed}, l)
	facetest.Must(t, err)
	t.Cleanup(func() { r.face.Drain(t.Context()) })
	return r
}

type client struct {
	*nats.Conn
	t      testing.TB
	closed chan struct{}
	errs   chan error
}

func (r *rig) connect(token string) *client {
	c := &client{t: r.t, closed: make(chan struct{}), errs: make(chan error, 64)}
	var err error
	c.Conn, err = nats.Connect(r.broker.URL(), nats.Token(token), nats.NoReconnect(), nats.Timeout(facetest.Patience),
		nats.ClosedHandler(func(*nats.Conn) { close(c.closed) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.errs <- err }))
	facetest.Must(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func (c *client) listen(subject string) chan *nats.Msg {
	msgs := make(chan *nats.Msg, 256)
	_, err := c.ChanSubscribe(subject, msgs)
	facetest.Must(c.t, errors.Join(err, c.Flush()))
	return msgs
}

func (c *client) publish(subject, body string) { facetest.Must(c.t, c.Publish(subject, []byte(body))) }

// pending is a request whose reply may not have come yet.
type pending struct {
	t     testing.TB
	reply chan *nats.Msg
}

func (c *client) ask(subject, body string, headers ...string) pending {
	m := &nats.Msg{Subject: subject, Reply: c.NewInbox(), Data: []byte(body), Header: nats.Header{}}
	for pair := range slices.Chunk(headers, 2) {
		m.Header[pair[0]] = pair[1:]
	}
	p := pending{c.t, c.listen(m.Reply)}
	facetest.Must(c.t, errors.Join(c.PublishMsg(m), c.Flush()))
	return p
}

func (p pending) want(status int, says string) gjson.Result {
	p.t.Helper()
	m := facetest.Receive(p.t, p.reply)
	body, code := gjson.ParseBytes(m.Data), m.Header.Get(micro.ErrorCodeHeader)
	failed := code == strconv.Itoa(status) && m.Header.Get(micro.ErrorHeader) != "" && body.Get("kind").Str != ""
	if ok := status == 200 && code == "" && body.IsObject(); !ok && !failed || !strings.Contains(body.Raw, says) {
		p.t.Fatalf("want %d with %q, got %v %.300s", status, says, m.Header, m.Data)
	}
	return body
}

func (r *rig) wantTexts(id string, want ...string) {
	r.t.Helper()
	if got := r.Texts(id); !slices.Equal(got, want) {
		r.t.Fatalf("%s has %d texts, %.200q", id, len(got), strings.Join(got, "|"))
	}
}

const inWidgets = `"repo":"` + facetest.Widgets + `"`

func TestPostForms(t *testing.T) {
	r := newRig(t, nil)
	c := r.connect(r.Admin)
	c.ask("orch.session.s.post", "hi").want(404, "no session")
	c.ask("orch.session.s.post", `{"text":"first",`+inWidgets+`}`).want(200, `"seq":1`)
	want := []string{"first"}
	for _, form := range [][2]string{
		{"plain \"words\"\nand more"}, {"[ci] hi"}, {"42"}, {`"quoted"`}, {"null"}, {"{build} failed"}, {"{{ template }}"},
		{"\ufeff\r\n { \"text\" : \"object\" }\r\n", "object"}, {`{"session":"s","text":"named"}`, "named"}, {"bad \xff byte", "bad \ufffd byte"},
	} {
		c.ask("orch.session.s.post", form[0]).want(200, "seq")
		if form[1] == "" {
			form[1] = form[0]
		}
		want = append(want, form[1])
	}
	for body, says := range map[string]string{
		`{"text":"cut`: "not valid JSON", `{`: "not valid JSON", `{text: hi}`: "not valid JSON", `{'text': 'hi'}`: "not valid JSON",
		`{"text":"a"} more`: "not valid JSON", `{"text":"a","text":"b"}`: "not valid JSON", `{"txet":"hi"}`: "unknown field",
		`{"text":1}`: "text", `{ }`: "required", ``: "required", `{"session":"other","text":"hi"}`: "another session",
	} {
		c.ask("orch.session.s.post", body).want(400, says)
	}
	r.wantTexts("s", want...)
}

func TestWrongSubjectsGetAnAnswer(t *testing.T) {
	r := newRig(t, nil)
	c := r.connect(r.Admin)
	for _, id := range []string{"a.b", "*", ">", "a*", "é"} {
		c.ask("orch.session."+id+".post", `{"text":"hi",`+inWidgets+`}`).want(400, "session")
	}
	for _, subject := range []string{"orch.nothing", "orch.call", "orch.session.s", "orch.session.post", "orch.session.s.get", "orch.feed.events.s", "orch.>"} {
		c.ask(subject, "hi").want(404, "orch.call.")
	}
	c.ask("orch.call.tool.list", "").want(404, "did you mean tools.list")
}

func TestHeadersAndAttribution(t *testing.T) {
	r := newRig(t, nil)
	r.Post(facetest.Widgets, "s", "first")
	c := r.connect(r.Token("ci", access.Operator))
	c.ask("orch.session.s.post", "dry", "orch-dry-run", "true").want(200, "dryRun")
	c.ask("orch.session.s.post", "low", "Orch-Access", "viewer").want(403, "needs operator")
	c.ask("orch.call.tokens.list", "", "Orch-Access", "admin").want(403, "needs admin")
	for range 2 {
		c.ask("orch.session.s.post", "once", "Idempotency-Key", "k", "Nats-Request-Info", `{"acc":"root:1"}`).want(200, `"seq":2`)
	}
	c.ask("orch.call.sessions.events", `{"session":"s","cursor":1,"limit":9}`).want(200, `"id":"ci"`)
	r.wantTexts("s", "first", "once")
}

func TestAFailureWithNoReplySubjectIsLogged(t *testing.T) {
	r, logs := newRig(t, nil), facetest.CaptureLogs(t)
	c := r.connect(r.Admin)
	c.publish("orch.session.absent.post", "hi")
	c.publish("orch.call."+r.Admin, "")
	c.ask("orch.call.test.read", "").want(200, "")
	if got := logs.String(); !strings.Contains(got, "no session absent") || !strings.Contains(got, "no operation") || strings.Contains(got, r.Admin) {
		t.Fatalf("logged %s", got)
	}
}

func TestSizeLimits(t *testing.T) {
	r := newRig(t, nil)
	c := r.connect(r.Admin)
	padded := func(size int) string { return "{}" + strings.Repeat(" ", size-2) }
	c.ask("orch.call.test.read", padded(8<<20), "Orch-Access", "viewer").want(200, "")
	c.ask("orch.call.test.write", padded(8<<20+1)).want(413, "8 MiB")
	c.ask("orch.session.s.post", strings.Repeat("x", 8<<20+1)).want(413, "8 MiB")
	c.ask("orch.call.test.read", `{"size":10000000}`).want(413, "use HTTP")
}

func TestClientsReachNeitherTheLogNorEachOther(t *testing.T) {
	r := newRig(t, nil)
	for _, token := range []string{"", "orch_wrong"} {
		if _, err := nats.Connect(r.broker.URL(), nats.Token(token)); !errors.Is(err, nats.ErrAuthorization) {
			t.Fatalf("token %q: %v", token, err)
		}
	}
	logSide := (&client{Conn: r.connectToLog(), t: t}).listen(">")
	reporter := r.connect(r.Token("ci", access.Reporter))
	overheard := reporter.listen(">")
	admin := r.connect(r.Admin)
	admin.ask("orch.session.s.post", `{"text":"private",`+inWidgets+`}`).want(200, "")

	for _, subject := range []string{"log.0.session.planted", "$JS.API.STREAM.PURGE.ORCH_LOG", "$SYS.REQ.SERVER.PING", "in.ci:1.call.tools.list", "out.ci:1.events.s"} {
		admin.publish(subject, "planted")
		if err := facetest.Receive(t, admin.errs); !errors.Is(err, nats.ErrPermissionViolation) {
			t.Fatalf("%s: %v", subject, err)
		}
	}
	// A reply goes to that subject in the client's own account.
	echo := admin.listen("log.0.session.planted")
	facetest.Must(t, admin.PublishRequest("orch.call.test.read", "log.0.session.planted", nil))
	facetest.Receive(t, echo)

	facetest.Must(t, r.broker.Conn().Publish("end", nil))
	for m := facetest.Receive(t, logSide); m.Subject != "end"; m = facetest.Receive(t, logSide) {
		if strings.Contains(m.Subject, "planted") || strings.Contains(m.Subject, "PURGE") {
			t.Fatalf("the log's account got %s", m.Subject)
		}
	}
	reporter.publish("orch.call.test.write", "")
	if m := facetest.Receive(t, overheard); m.Subject != "orch.call.test.write" {
		t.Fatalf("a reporter overheard %s: %s", m.Subject, m.Data)
	}
}

func (r *rig) connectToLog() *nats.Conn {
	nc, err := r.broker.Connect("test", r.broker.Server().GlobalAccount())
	facetest.Must(r.t, err)
	r.t.Cleanup(nc.Close)
	return nc
}

func TestFeeds(t *testing.T) {
	r := newRig(t, nil)
	admin, narrow := r.connect(r.Admin), r.connect(r.Token("narrow", access.Viewer, facetest.Gadgets))
	admin.ask("orch.call.test.read", "").want(200, "")
	r.connect(r.Token("ci", access.Reporter)).listen("orch.feed.>")
	if r.face.feeds.Wants(facetest.Widgets) {
		t.Fatal("items are wanted with no subscriber who may have them")
	}
	all, one, limited := admin.listen("orch.feed.>"), admin.listen("orch.feed.events.w"), narrow.listen("orch.feed.*.*")
	r.Say(facetest.Widgets, "w", "a")
	r.Post(facetest.Widgets, "w", "b")
	r.Say(facetest.Gadgets, "g", "c")
	r.Post(facetest.Gadgets, "g", "d")
	for msgs, want := range map[chan *nats.Msg][]string{
		all: {"live.w a", "events.w b", "live.g c", "events.g d"}, one: {"events.w b"}, limited: {"live.g c", "events.g d"},
	} {
		for _, want := range want {
			m := facetest.Receive(t, msgs)
			if got := m.Subject + " " + gjson.GetBytes(m.Data, "text").Str + gjson.GetBytes(m.Data, "payload.text").Str; got != "orch.feed."+want {
				t.Fatalf("want %s, got %s", want, got)
			}
		}
	}
}

func TestTheEndOfATokenEndsItsConnections(t *testing.T) {
	for _, op := range []string{"tokens.revoke", "tokens.rotate"} {
		r := newRig(t, nil)
		token := r.Token("ci", access.Admin)
		idle, busy, bystander := r.connect(token), r.connect(token), r.connect(r.Admin)
		held := busy.ask("orch.call.test.read", `{"waitSeconds":1}`)
		facetest.Receive(t, r.Holding)
		// The caller ends its own token, and must still get the reply.
		result := busy.ask("orch.call."+op, `{"name":"ci"}`).want(200, "ci")
		held.want(401, "revoked")
		facetest.Receive(t, idle.closed)
		facetest.Receive(t, busy.closed)
		if _, err := nats.Connect(r.broker.URL(), nats.Token(token)); !errors.Is(err, nats.ErrAuthorization) {
			t.Fatalf("the old secret: %v", err)
		}
		bystander.ask("orch.call.test.read", "").want(200, "")
		if op == "tokens.rotate" {
			r.connect(result.Get("token").Str).ask("orch.call.test.read", "").want(200, "")
		}
	}
}

func TestWaitsAndOtherTargetsHoldNothingUp(t *testing.T) {
	r := newRig(t, nil)
	c := r.connect(r.Admin)
	c.publish("orch.session.s.post", `{"text":"1","waitSeconds":1,`+inWidgets+`}`)
	c.publish("orch.call.sessions.get", `{"session":"s","waitSeconds":1}`)
	c.publish("orch.call.test.read", `{"waitSeconds":1}`)
	c.publish("orch.call.sessions.post", `{"session":"s","text":"2"}`)
	c.ask("orch.call.sessions.get", `{"session":"s"}`).want(200, `["1","2"]`)

	// A write that has not committed holds up its repository, however that is spelt, and all sessions.
	c.publish("orch.call.test.write", `{"waitSeconds":1,`+inWidgets+`}`)
	sameRepo := c.ask("orch.call.test.write", `{"repo":"git@github.com:Acme/Widgets.git"}`)
	c.ask("orch.call.test.write", `{"repo":"`+facetest.Gadgets+`"}`).want(200, "")
	later := c.ask("orch.session.s.post", "3")
	c.ask("orch.nothing", "").want(404, "")
	r.connect(r.Token("ci", access.Operator)).ask("orch.session.s.post", "another token").want(200, `"seq":3`)
	if len(sameRepo.reply) > 0 {
		t.Fatal("a write overtook another on its repository")
	}
	close(r.Release)
	sameRepo.want(200, "")
	later.want(200, `"seq":4`)
}

func TestABurstIsStoredInOrderEvenAcrossADrain(t *testing.T) {
	// This log does not sync, which keeps the test quick on a slow disk.
	r, logs := newRigOn(t, embed(t), logtest.Open(t), nil), facetest.CaptureLogs(t)
	c := r.connect(r.Admin)
	want := map[string][]string{}
	for i := range 10000 {
		id, text := "s"+strconv.Itoa(i%2*(i%400)), strconv.Itoa(i)
		if want[id] = append(want[id], text); len(want[id]) == 1 {
			text = `{"text":"` + text + `",` + inWidgets + `}`
		}
		c.publish("orch.session."+id+".post", text)
	}
	facetest.Must(t, c.Flush())
	r.face.Drain(context.Background())
	for id, texts := range want {
		r.wantTexts(id, texts...)
	}
	if logs.String() != "" {
		t.Fatalf("logged %s", logs)
	}
}

func TestOverloadIsRefusedByName(t *testing.T) {
	r, logs := newRig(t, func(l *limits) { l.accepted, l.bytes = 3, 64<<10 }), facetest.CaptureLogs(t)
	c := r.connect(r.Admin)
	c.ask("orch.call.test.write", `{"text":"`+strings.Repeat("x", 80<<10)+`"}`).want(429, "64 KiB")
	held := []pending{c.ask("orch.call.test.read", `{"waitSeconds":1}`), c.ask("orch.call.test.write", `{"waitSeconds":1,`+inWidgets+`}`)}
	facetest.Receive(t, r.Holding)
	facetest.Receive(t, r.Holding)
	c.publish("orch.call.test.write", "")
	c.publish("orch.call.test.write", "")
	c.ask("orch.call.test.write", "").want(429, "3 calls")
	if !strings.Contains(logs.String(), "overloaded") {
		t.Errorf("logged %s", logs)
	}
	close(r.Release)
	for _, h := range held {
		h.want(200, "")
	}
}

func TestHeldWaitsAreBounded(t *testing.T) {
	r := newRig(t, func(l *limits) { l.running = 1 })
	c := r.connect(r.Admin)
	held := c.ask("orch.call.test.read", `{"waitSeconds":1}`)
	facetest.Receive(t, r.Holding)
	c.ask("orch.call.test.read", "").want(429, "overloaded")
	close(r.Release)
	held.want(200, "")
}

func TestDrainAnswersWhatItCannotFinish(t *testing.T) {
	r := newRig(t, nil)
	c := r.connect(r.Admin)
	running, queued := c.ask("orch.call.test.write", `{"waitSeconds":1}`), c.ask("orch.call.test.write", "")
	c.ask("orch.nothing", "").want(404, "")
	over, cancel := context.WithCancel(t.Context())
	cancel()
	r.face.Drain(over)
	running.want(503, "stopping")
	queued.want(503, "stopping")
}

func TestRepliesOutlastTheLongestWait(t *testing.T) {
	if got, err := newRig(t, nil).face.venue.(*embedded).calls.ServiceExportResponseThreshold("in.>"); err != nil || got.Seconds() <= 300 {
		t.Fatalf("%v, %v", got, err)
	}
}

func TestTheFaceIsOffOnAnExistingServer(t *testing.T) {
	logs := facetest.CaptureLogs(t)
	b, err := broker.Dial(t.Context(), broker.Remote{URL: logtest.Server(t).ClientURL()})
	facetest.Must(t, err)
	defer b.Close()
	f, err := Start(t.Context(), Config{Broker: b})
	facetest.Must(t, err)
	if f.Drain(t.Context()); !strings.Contains(logs.String(), "face is off") {
		t.Fatalf("logged %s", logs)
	}
}

func BenchmarkWantsWithNoSubscriber(b *testing.B) {
	r := newRig(b, nil)
	r.connect(r.Admin).ask("orch.call.test.read", "").want(200, "")
	for b.Loop() {
		r.face.feeds.Wants(facetest.Widgets)
	}
}
