package e2e

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"orchestrator/internal/facetest"
	"orchestrator/internal/harness"
	"orchestrator/internal/logtest"
	"orchestrator/internal/modeltest"
)

const natsPassword = "0123456789abcdef-sesame"

// secured is daemons on servers that run what nats-config prints, with TLS and client certificates.
type secured struct {
	t         *testing.T
	daemons   []*world
	addresses []string
	cert, key string
}

func loopbackCertificate(t *testing.T) (cert, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	secret, err2 := x509.MarshalPKCS8PrivateKey(private)
	cert, key = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	facetest.Must(t, errors.Join(err, err2, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600),
		os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600)))
	return cert, key
}

// startSecured launches the daemons first, so that they wait for the servers and then create the streams at once.
func startSecured(t *testing.T, servers, daemons int) *secured {
	t.Parallel()
	s := &secured{t: t}
	s.cert, s.key = loopbackCertificate(t)
	var held []net.Listener
	var addresses []string
	for range 2 * servers {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		facetest.Must(t, err)
		held, addresses = append(held, l), append(addresses, l.Addr().String())
	}
	s.addresses = addresses[:servers]
	routes, env := addresses[servers:], "ORCHESTRATOR_NATS_PASSWORD="+natsPassword
	var configs []*server.Options
	for i, address := range s.addresses {
		cli := &harness.Daemon{Binary: binary, Dir: t.TempDir(), Env: []string{env}}
		args := []string{"nats-config", "--listen", address, "--store-dir", cli.Dir, "--seats", "6", "--tls-cert", s.cert, "--tls-key", s.key, "--tls-ca", s.cert, "--verify-clients"}
		if servers > 1 {
			args = append(args, "--name", fmt.Sprint("n", i), "--route-listen", routes[i], "--routes", strings.Join(routes, ","))
		}
		config, err := cli.Command(args...).Output()
		file := filepath.Join(cli.Dir, "nats.conf")
		facetest.Must(t, errors.Join(err, os.WriteFile(file, config, 0o600)))
		opts, err := server.ProcessConfigFile(file)
		facetest.Must(t, err)
		opts.NoSigs, opts.NoLog = true, true
		configs = append(configs, opts)
	}
	var running []*server.Server
	t.Cleanup(func() {
		for _, n := range running {
			n.Shutdown()
			n.WaitForShutdown()
		}
	})
	model := modeltest.New(func(context.Context, modeltest.Request) modeltest.Reply { return say("All is well.") })
	for i := range daemons {
		w := prepare(t, model, "")
		w.Env = append(w.Env, env, "ORCHESTRATOR_NATS_URL=tls://"+s.addresses[i%servers], "ORCHESTRATOR_NATS_CA="+s.cert)
		w.Args = []string{"--nats-cert", s.cert, "--nats-key", s.key, "--replicas", fmt.Sprint(servers)}
		facetest.Must(t, w.Launch())
		s.daemons = append(s.daemons, w)
	}
	for _, l := range held {
		facetest.Must(t, l.Close())
	}
	for _, opts := range configs {
		n, err := server.NewServer(opts)
		facetest.Must(t, err)
		n.Start()
		running = append(running, n)
	}
	for _, w := range s.daemons {
		facetest.Must(t, w.Ready())
	}
	return s
}

type seated struct {
	*nats.Conn
	t      *testing.T
	all    chan *nats.Msg
	errs   chan error
	closed chan struct{}
}

// connect reaches the nth server, and listens to all that the token can hear from others.
func (s *secured) connect(n int, token string) (_ *seated, err error) {
	c := &seated{t: s.t, all: make(chan *nats.Msg, 1024), errs: make(chan error, 16), closed: make(chan struct{})}
	c.Conn, err = nats.Connect(s.addresses[n%len(s.addresses)], nats.Token(token), nats.RootCAs(s.cert), nats.ClientCert(s.cert, s.key),
		nats.NoReconnect(), nats.NoEcho(), nats.Timeout(facetest.Patience), nats.ClosedHandler(func(*nats.Conn) { close(c.closed) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.errs <- err }))
	if err != nil {
		return nil, err
	}
	s.t.Cleanup(c.Close)
	_, err = c.ChanSubscribe(">", c.all)
	return c, errors.Join(err, c.Flush())
}

func (c *seated) ask(subject, body string) gjson.Result {
	c.t.Helper()
	m, err := c.Request(subject, []byte(body), facetest.Patience)
	facetest.Must(c.t, err)
	return gjson.ParseBytes(m.Data)
}

func TestTheNATSFaceOnOneServer(t *testing.T) { natsFaceHolds(t, startSecured(t, 1, 2)) }
func TestTheNATSFaceOnACluster(t *testing.T)  { natsFaceHolds(t, startSecured(t, 3, 3)) }

// feedsCrossDaemons posts to one session through each daemon, so most posts are stored by one and answered by another.
func feedsCrossDaemons(t *testing.T, s *secured, watcher *seated) {
	for _, w := range s.daemons {
		w.ok("sessions.post", in{"session": "across", "repo": repo, "text": "hello", "waitSeconds": 30})
	}
	stored := len(watcher.ask("orch.call.sessions.events", `{"session":"across","limit":1000}`).Get("events").Array())
	seen, live, said := map[int64]bool{}, "", strings.Repeat("All is well.", len(s.daemons))
	for len(seen) < stored || len(live) < len(said) {
		switch m := facetest.Receive(t, watcher.all); m.Subject {
		case "orch.feed.events.across":
			seq := gjson.GetBytes(m.Data, "seq").Int()
			if seen[seq] {
				t.Errorf("event %d came twice", seq)
			}
			seen[seq] = true
		case "orch.feed.live.across":
			live += gjson.GetBytes(m.Data, "text").Str
		}
	}
	if live != said {
		t.Errorf("the live text was %q", live)
	}
}

func postsKeepTheirOrder(t *testing.T, c *seated) {
	var sent []string
	for i := range 16 {
		sent = append(sent, fmt.Sprint("post ", i))
		facetest.Must(t, c.Publish("orch.session.ordered.post", fmt.Appendf(nil, `{"text":%q,"repo":%q}`, sent[i], repo)))
	}
	var stored []string
	for _, e := range c.ask("orch.call.sessions.events", `{"session":"ordered","limit":1000}`).Get(`events.#(type=="message.posted")#`).Array() {
		stored = append(stored, regexp.MustCompile(`post \d+`).FindString(e.Raw))
	}
	if !slices.Equal(stored, sent) {
		t.Errorf("stored %q", stored)
	}
}

func TestTooManyReplicasAreRefusedByTheServersCount(t *testing.T) {
	s := startSecured(t, 1, 1)
	w := s.daemons[0]
	out, err := w.Command("serve", "--data-dir", t.TempDir(), "--http", "127.0.0.1:0", "--nats-cert", s.cert, "--nats-key", s.key, "--replicas", "2").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "--replicas 2 needs a NATS cluster of that many servers, and this has 1") {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestAStartOutlastsLosingTheIndexPartway(t *testing.T) {
	t.Parallel()
	var armed atomic.Bool
	var pulls atomic.Int64
	url := logtest.Proxy(t, logtest.Server(t).Addr().String(), func(subject string) logtest.Fate {
		if armed.Load() && strings.Contains(subject, ".MSG.NEXT.") && pulls.Add(1) == 2 {
			return logtest.NoLeader
		}
		return logtest.Pass
	})
	start := func() *world {
		w := prepare(t, modeltest.New(func(context.Context, modeltest.Request) modeltest.Reply { return say("") }), "")
		w.Env = append(w.Env, "ORCHESTRATOR_NATS_URL="+url)
		facetest.Must(t, w.Launch())
		facetest.Must(t, w.Ready())
		return w
	}
	first := start()
	for i := range 70 { // more than one pull
		first.token(fmt.Sprint("t", i), "viewer")
	}
	armed.Store(true)
	second := start()
	second.ok("tokens.revoke", in{"name": "t69"})
	if !strings.Contains(second.Log(), "starting again") {
		t.Errorf("the index was not cut off: %s", second.Log())
	}
}

func natsFaceHolds(t *testing.T, s *secured) {
	first, last := s.daemons[0], s.daemons[len(s.daemons)-1]
	secret := func(name, level string, repos ...string) string {
		return strings.TrimPrefix(first.token(name, level, repos...)[1], "Bearer ")
	}
	if _, err := s.connect(0, "orch_wrong"); !errors.Is(err, nats.ErrAuthorization) {
		t.Fatalf("a wrong token: %v", err)
	}
	// They come at once, so the daemons compete for the seats.
	tokens := []string{secret("ana", "admin"), secret("watcher", "viewer"), secret("ci", "reporter"), secret("narrow", "viewer", repo+"2")}
	clients, errs := make([]*seated, len(tokens)), make([]error, len(tokens))
	var connecting sync.WaitGroup
	for i, token := range tokens {
		connecting.Go(func() { clients[i], errs[i] = s.connect(i, token) })
	}
	connecting.Wait()
	facetest.Must(t, errors.Join(errs...))
	ana, watcher, deaf := clients[0], clients[1], clients[2:]

	const posts = 8
	for i := range posts {
		ana.ask("orch.session.s.post", fmt.Sprintf(`{"text":"post %d","repo":%q,"waitSeconds":30}`, i, repo))
	}
	events := watcher.ask("orch.call.sessions.events", `{"session":"s","limit":1000}`).Get("events")
	if posted := events.Get(`#(type=="message.posted")#`).Array(); len(posted) != posts || !strings.Contains(posted[0].Raw, `"ana"`) {
		t.Fatalf("posted %v", posted)
	}
	var seqs []int64
	live := ""
	for len(seqs) < len(events.Array()) {
		switch m := facetest.Receive(t, watcher.all); {
		case m.Subject == "orch.feed.events.s":
			seqs = append(seqs, gjson.GetBytes(m.Data, "seq").Int())
		case m.Subject == "orch.feed.live.s":
			live += gjson.GetBytes(m.Data, "text").Str
		case strings.HasPrefix(m.Subject, "orch.") || gjson.GetBytes(m.Data, "answer").Exists():
			t.Errorf("the watcher overheard %s: %s", m.Subject, m.Data)
		}
	}
	if slices.Sort(seqs); len(slices.Compact(slices.Clone(seqs))) != len(seqs) || live != strings.Repeat("All is well.", posts) {
		t.Errorf("the feeds gave %v and %q", seqs, live)
	}
	feedsCrossDaemons(t, s, watcher)
	postsKeepTheirOrder(t, ana)
	want(t, "a viewer's post", watcher.ask("orch.session.s.post", "no").Get("kind"), "auth")

	for _, subject := range []string{"log.0.session.planted", "$JS.API.STREAM.PURGE.ORCH_LOG", "orchestrator.seats", "in.1.call.tools.list", "out.1.events.s", "servers.clients"} {
		facetest.Must(t, ana.Publish(subject, nil))
		if err := facetest.Receive(t, ana.errs); !errors.Is(err, nats.ErrPermissionViolation) {
			t.Fatalf("%s: %v", subject, err)
		}
	}
	// A reply goes to that subject in the client's own account.
	facetest.Must(t, ana.PublishRequest("orch.call.sessions.list", "log.0.session.planted", nil))
	for facetest.Receive(t, ana.all).Subject != "log.0.session.planted" {
	}
	for _, c := range deaf {
		if facetest.Must(t, c.Flush()); len(c.all) > 0 {
			t.Errorf("a reporter, or a viewer of another repository, heard %s", (<-c.all).Subject)
		}
	}

	last.ok("tokens.revoke", in{"name": "watcher"})
	rotated := ana.ask("orch.call.tokens.rotate", `{"name":"ana"}`).Get("token").Str
	facetest.Receive(t, watcher.closed)
	facetest.Receive(t, ana.closed)
	if _, err := s.connect(1, tokens[0]); !errors.Is(err, nats.ErrAuthorization) {
		t.Fatalf("the old secret: %v", err)
	}
	ana, err := s.connect(0, rotated)
	facetest.Must(t, err)
	// The oldest takes the calls, and hands them on as it stops.
	oldest := slices.MinFunc(last.ok("cluster.status", in{}).Get("daemons").Array(), func(a, b gjson.Result) int {
		return a.Get("started").Time().Compare(b.Get("started").Time())
	}).Get("url").Str
	leaving := s.daemons[slices.IndexFunc(s.daemons, func(w *world) bool { return w.URL == oldest })]
	leaving.Signal(syscall.SIGTERM)
	facetest.Must(t, leaving.Wait())
	want(t, "sessions", ana.ask("orch.call.sessions.list", "{}").Get("sessions.#"), "3")
	if !deaf[0].IsConnected() {
		t.Error("a bystander was disconnected")
	}
	for _, w := range s.daemons {
		if shown := w.Log() + w.NATSURL; strings.Contains(shown, natsPassword) || strings.Contains(shown, rotated) || strings.Contains(shown, "level=ERROR") {
			t.Errorf("a secret or an error in %s", shown)
		}
	}
}
