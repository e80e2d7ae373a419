package httpface

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/access"
	"orchestrator/internal/facetest"
	"orchestrator/internal/logtest"
)

type rig struct {
	*facetest.Rig
	t      testing.TB
	face   *Face
	server *httptest.Server
	ready  atomic.Bool
}

func newRig(t testing.TB, adjust func(*limits)) *rig {
	r, l := &rig{Rig: facetest.New(t, logtest.Open(t)), t: t}, defaults
	if adjust != nil {
		adjust(&l)
	}
	r.face = newFace(Config{Registry: r.Registry, Tokens: r.Tokens, Feed: r.Feed, Ready: r.ready.Load}, l)
	r.server = httptest.NewServer(r.face)
	t.Cleanup(r.server.Close)
	return r
}

type answer struct {
	status int
	header http.Header
	body   gjson.Result
}

func (r *rig) request(token, route string, body io.Reader, headers ...string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	req, _ := http.NewRequestWithContext(r.t.Context(), method, r.server.URL+path, body)
	if token != "" {
		req.Header.Set("Authorization", "bearer "+token)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	return req
}

func (r *rig) send(req *http.Request) answer {
	resp, err := r.server.Client().Do(req)
	if err != nil {
		return answer{body: gjson.Result{Raw: err.Error()}}
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, gjson.ParseBytes(data)}
}

func (r *rig) do(token, route, body string, headers ...string) answer {
	return r.send(r.request(token, route, strings.NewReader(body), headers...))
}

// hold starts a call that holds its reply, and returns once it does.
func (r *rig) hold(token, text string) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- r.do(token, "POST /v1/call/test.write", `{"waitSeconds":1,"text":"`+text+`"}`) }()
	facetest.Receive(r.t, r.Holding)
	return done
}

// raw writes all of a request that declares the length before it reads, as simple clients do.
func (r *rig) raw(token string, length int, body string) answer {
	conn, err := net.Dial("tcp", r.server.Listener.Addr().String())
	facetest.Must(r.t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST /v1/call/sessions.post HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", token, length, body)
	facetest.Must(r.t, errors.Join(err, conn.SetReadDeadline(time.Now().Add(facetest.Patience))))
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	facetest.Must(r.t, err)
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, gjson.ParseBytes(data)}
}

func (a answer) want(t testing.TB, status int, says string) {
	t.Helper()
	if a.status != status || !strings.Contains(a.body.Raw, says) {
		t.Fatalf("want %d with %q, got %d %.300s", status, says, a.status, a.body.Raw)
	}
	if a.header.Get("Content-Type") != "application/json" || a.header.Get("X-Content-Type-Options") != "nosniff" || a.header.Get("Cache-Control") != "no-store" {
		t.Fatalf("headers %v", a.header)
	}
	if status != http.StatusOK && (a.body.Get("kind").Str == "" || a.body.Get("error").Str == "") {
		t.Fatalf("not a failure body: %s", a.body.Raw)
	}
}

const post = `{"session":"s","repo":"` + facetest.Widgets + `","text":"hi"}`

func TestCallsAndHeaders(t *testing.T) {
	r := newRig(t, nil)
	const route = "POST /v1/call/sessions.post"
	r.do(r.Admin, route, post, "Orch-Dry-Run", "true").want(t, 200, `"dryRun":true`)
	r.do(r.Admin, route, post, "Orch-Dry-Run", "yes").want(t, 400, "Orch-Dry-Run")
	r.do(r.Admin, route, post, "Orch-Access", "viewer").want(t, 403, "needs operator")
	r.do(r.Token("v", access.Viewer), route, post, "Orch-Access", "admin").want(t, 403, "needs operator")
	for range 2 {
		r.do(r.Admin, route, post, "Idempotency-Key", "k").want(t, 200, `{"seq":1}`)
	}
	r.do(r.Admin, route, strings.Replace(post, "hi", "ho", 1), "Idempotency-Key", "k").want(t, 409, "other input")
	if got := r.Texts("s"); !slices.Equal(got, []string{"hi"}) {
		t.Fatalf("stored %q", got)
	}
	r.do(r.Admin, "POST /v1/call/tools.list", "").want(t, 200, "tokens.create")
}

func TestEveryFailureHasTheSharedBody(t *testing.T) {
	r := newRig(t, nil)
	r.Post(facetest.Widgets, "s", "hi")
	for _, c := range []struct {
		token, route, body string
		status             int
		says               string
	}{
		{"", "POST /v1/call/tools.list", "{}", 401, "Bearer"},
		{"orch_wrong", "POST /v1/call/nothing", "{}", 401, "not known"},
		{r.Admin, "POST /v1/call/tool.list", "{}", 404, "did you mean tools.list"},
		{r.Admin, "POST /v1/call/%ff", "", 404, "no operation"},
		{r.Admin, "GET /v1/call/tools.list", "", 405, "takes POST"},
		{r.Admin, "POST /v1/call/sessions.post", "{", 400, "not valid JSON"},
		{"", "GET /nothing", "", 404, "nothing is served"},
		{"", "POST /healthz", "", 405, "takes GET"},
		{"", "GET /v1/sessions/s/events", "", 401, "Bearer"},
		{r.Admin, "DELETE /v1/sessions/s/events", "", 405, "takes GET"},
		{r.Admin, "GET /v1/sessions/none/events", "", 404, "no session"},
		{r.Admin, "GET /v1/sessions/a.*/events", "", 400, "must match"},
		{r.Admin, "GET /v1/sessions/s/events?cursor=-1", "", 400, "cursor"},
		{r.Admin, "GET /v1/sessions/s/events?live=maybe", "", 400, "live"},
		{r.Token("ci", access.Reporter), "GET /v1/sessions/s/events", "", 403, "needs viewer"},
		{r.Token("other", access.Viewer, facetest.Gadgets), "GET /v1/sessions/s/events", "", 403, "no access"},
	} {
		r.do(c.token, c.route, c.body).want(t, c.status, c.says)
	}
}

func TestRefusalsDoNotWaitForTheBody(t *testing.T) {
	r := newRig(t, func(l *limits) { l.stall = time.Hour })
	r.raw("orch_wrong", 100, "").want(t, 401, "token")
	r.raw(r.Token("v", access.Viewer), 100, "").want(t, 403, "needs operator")
	r.raw(r.Admin, 1<<40, "").want(t, 413, "8 MiB")
	r.raw(r.Admin, 9<<20, strings.Repeat(" ", 9<<20)).want(t, 413, "8 MiB")
}

func TestSizeLimits(t *testing.T) {
	r := newRig(t, nil)
	padded := func(size int) string { return "{}" + strings.Repeat(" ", size-2) }
	chunked := func(op string, size int) answer {
		return r.send(r.request(r.Admin, "POST /v1/call/"+op, io.MultiReader(strings.NewReader(padded(size)))))
	}
	r.do(r.Admin, "POST /v1/call/test.read", padded(8<<20)).want(t, 200, "")
	r.do(r.Admin, "POST /v1/call/test.read", padded(8<<20+1)).want(t, 413, "8 MiB")
	r.do(r.Admin, "POST /v1/call/test.write", padded(8<<20+1)).want(t, 200, "")
	r.raw(r.Admin, 8<<20+1, "").want(t, 413, "too-large")
	chunked("test.read", 8<<20).want(t, 200, "")
	chunked("test.read", 8<<20+1).want(t, 413, "8 MiB")
}

func TestAStalledBodyTimesOutButAHeldWaitDoesNot(t *testing.T) {
	r := newRig(t, func(l *limits) { l.stall = 500 * time.Millisecond })
	held := r.hold(r.Admin, "")
	r.raw(r.Admin, 100, "{").want(t, 408, "stalled")
	close(r.Release)
	facetest.Receive(t, held).want(t, 200, "")
}

func TestOverload(t *testing.T) {
	r := newRig(t, func(l *limits) { l.calls, l.bytes = 3, 64<<10 })
	large := strings.Repeat("x", 60<<10)
	held := []<-chan answer{r.hold(r.Admin, large)}
	input := `{"text":"` + large + `"}`
	r.do(r.Admin, "POST /v1/call/test.write", input).want(t, 429, "64 KiB")
	r.send(r.request(r.Admin, "POST /v1/call/test.write", io.MultiReader(strings.NewReader(input)))).want(t, 429, "64 KiB")
	held = append(held, r.hold(r.Admin, ""), r.hold(r.Admin, ""))
	refused := r.do(r.Admin, "POST /v1/call/test.read", "{}")
	if refused.want(t, 429, "3 calls"); refused.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	r.do("", "GET /healthz", "").want(t, 200, "ok")
	close(r.Release)
	for _, h := range held {
		facetest.Receive(t, h).want(t, 200, "")
	}
	r.do(r.Admin, "POST /v1/call/test.write", input).want(t, 200, "")
}

func TestTheEndOfATokenEndsItsWaitsAndStreams(t *testing.T) {
	for _, op := range []string{"tokens.revoke", "tokens.rotate"} {
		r := newRig(t, nil)
		r.Post(facetest.Widgets, "s", "hi")
		token := r.Token("ci", access.Operator)
		held, events := r.hold(token, ""), r.watch(token, "")
		r.do(r.Admin, "POST /v1/call/"+op, `{"name":"ci"}`).want(t, 200, "ci")
		facetest.Receive(t, held).want(t, 401, "revoked")
		events.wantEnd()
		r.do(r.Admin, "POST /v1/call/tokens.rotate", `{"name":"root"}`).want(t, 200, "orch_")
	}
}

func TestReadinessAndDrain(t *testing.T) {
	r := newRig(t, nil)
	r.Post(facetest.Widgets, "s", "hi")
	r.do("", "GET /readyz", "").want(t, 503, "starting")
	r.ready.Store(true)
	r.do("", "GET /readyz", "").want(t, 200, "ready")
	held, events := r.hold(r.Admin, ""), r.watch(r.Admin, "")
	r.face.Drain()
	events.wantEnd()
	for _, route := range []string{"GET /readyz", "POST /v1/call/test.read", "GET /v1/sessions/s/events"} {
		r.do(r.Admin, route, "").want(t, 503, "stopping")
	}
	close(r.Release)
	facetest.Receive(t, held).want(t, 200, "")
}

func TestAMountedHandler(t *testing.T) {
	r, logs := newRig(t, nil), facetest.CaptureLogs(t)
	r.face.Handle("GET /mounted", func(_ http.ResponseWriter, _ *http.Request, caller access.Principal) error {
		return errors.Join(caller.Require(access.Operator, "it"), errors.New("a private path"))
	})
	r.do("", "GET /mounted", "").want(t, 401, "token")
	r.do(r.Admin, "GET /mounted", "", "Orch-Access", "viewer").want(t, 403, "acting as viewer")
	hidden := r.do(r.Admin, "GET /mounted", "")
	if hidden.want(t, 500, "internal"); strings.Contains(hidden.body.Raw, "private") || !strings.Contains(logs.String(), "private") {
		t.Fatalf("showed %s and logged %s", hidden.body.Raw, logs)
	}
}

func BenchmarkCall(b *testing.B) {
	r := newRig(b, nil)
	b.ReportAllocs()
	for b.Loop() {
		r.do(r.Admin, "POST /v1/call/test.read", "{}").want(b, 200, "")
	}
}
