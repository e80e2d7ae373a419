// Package httpface serves the registry's operations and the sessions' events over HTTP.
package httpface

import (
	"context"
	"net/http"
	"strings"
	"time"

	"orchestrator/internal/access"
	"orchestrator/internal/fault"
	"orchestrator/internal/feed"
	"orchestrator/internal/gate"
	"orchestrator/internal/registry"
	"orchestrator/internal/tokens"
)

const callPrefix = "/v1/call/"

type limits struct {
	calls, bytes int
	// stall is how long a body or a reply may make no headway.
	stall     time.Duration
	keepAlive time.Duration
	// backlog is the bytes that a stream holds for a slow reader before it turns to the log.
	backlog int
}

var defaults = limits{calls: 16384, bytes: 128 << 20, stall: 20 * time.Second, keepAlive: 15 * time.Second, backlog: 256 << 10}

// Config is what a Face serves.
type Config struct {
	Registry *registry.Registry
	Tokens   *tokens.Service
	Feed     *feed.Hub
	// Ready answers /readyz. Nil means always.
	Ready func() bool
}

// Face is an http.Handler. Its server needs a ReadHeaderTimeout and an
// IdleTimeout, but no ReadTimeout or WriteTimeout, which would cut held waits.
type Face struct {
	cfg    Config
	limits limits
	mux    *http.ServeMux
	noPage http.Handler
	gate   *gate.Gate

	serving context.Context // ends at Drain
	drain   context.CancelFunc
}

// New returns a face that is serving.
func New(cfg Config) *Face { return newFace(cfg, defaults) }

func newFace(cfg Config, l limits) *Face {
	f := &Face{cfg: cfg, limits: l, mux: http.NewServeMux(), gate: gate.New(l.calls, l.bytes)}
	f.serving, f.drain = context.WithCancel(context.Background())
	f.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { f.reply(w, http.StatusOK, []byte(`{"status":"ok"}`)) })
	f.mux.HandleFunc("GET /readyz", f.readyz)
	f.Handle("GET /v1/sessions/{id}/events", f.events)
	return f
}

// Handler serves an authenticated request, at the level that Orch-Access leaves.
// It checks that level itself. The request's context ends with the token, and at
// Drain. An error, returned before anything is written, becomes the failure body.
type Handler func(w http.ResponseWriter, r *http.Request, caller access.Principal) error

// Handle mounts a handler, by a pattern of http.ServeMux, behind authentication and the limit on calls.
func (f *Face) Handle(pattern string, h Handler) {
	f.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := f.authenticated(w, r, h); err != nil {
			f.refuse(w, r, err)
		}
	})
}

// HandlePublic mounts a handler that needs no token, or checks its own.
// "GET /" gets only what browsers ask for and nothing else serves, so that programs keep their failure bodies.
func (f *Face) HandlePublic(pattern string, h http.Handler) {
	if pattern == "GET /" {
		f.noPage = h
	} else {
		f.mux.Handle(pattern, h)
	}
}

// Serve gives a public handler the bounds of the others: the limit on calls, a context that ends
// at Drain, and a writer that gives up on a client that stops reading. Its error goes to fail.
func (f *Face) Serve(w http.ResponseWriter, r *http.Request, h func(http.ResponseWriter, *http.Request) error, fail func(http.ResponseWriter, *http.Request, error)) {
	w = pacedWriter{w, f}
	if err := f.gate.Enter(0); err != nil {
		fail(w, r, err)
		return
	}
	defer f.gate.Leave(0)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(f.serving, cancel)()
	r = r.WithContext(ctx)
	if err := h(w, r); err != nil {
		if f.serving.Err() != nil && fault.From(err).Kind == fault.Internal {
			err = gate.Stopping()
		}
		fail(w, r, err)
	}
}

// Drain ends the streams and refuses new calls. Calls in progress go on; http.Server.Shutdown waits for them.
func (f *Face) Drain() {
	f.gate.Close()
	f.drain()
}

var noSniff, noStore = []string{"nosniff"}, []string{"no-store"}

func (f *Face) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h["X-Content-Type-Options"], h["Cache-Control"] = noSniff, noStore
	if r.ContentLength != 0 {
		// net/http lifts the deadline once the body has been read.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(f.limits.stall))
	}
	if op, ok := strings.CutPrefix(r.URL.Path, callPrefix); ok {
		f.call(w, r, op)
	} else if unrouted, pattern := f.mux.Handler(r); pattern != "" {
		f.mux.ServeHTTP(w, r)
	} else if f.noPage != nil && wantsPage(r) {
		f.noPage.ServeHTTP(w, r)
	} else {
		f.refuse(w, r, noRoute(w, r, unrouted))
	}
}

func wantsPage(r *http.Request) bool {
	return r.Method == http.MethodGet && !strings.HasPrefix(r.URL.Path, "/v1/") && strings.Contains(r.Header.Get("Accept"), "text/html")
}

func (f *Face) authenticated(w http.ResponseWriter, r *http.Request, h Handler) error {
	credential, err := f.verify(r)
	if err != nil {
		return err
	}
	req, err := registry.NewRequest("", nil, credential.Principal, r.Header.Get)
	if err != nil {
		return err
	}
	if err := f.gate.Enter(0); err != nil {
		return err
	}
	defer f.gate.Leave(0)
	ctx, cancel := credential.Bind(r.Context())
	defer cancel()
	defer context.AfterFunc(f.serving, cancel)()
	if err := h(w, r.WithContext(ctx), req.Caller); err != nil {
		failure := fault.From(err)
		if failure.Kind == fault.Internal && f.serving.Err() != nil {
			return gate.Stopping()
		}
		logHidden(ctx, r, err)
		return credential.Explain(failure)
	}
	return nil
}

func (f *Face) verify(r *http.Request) (*tokens.Credential, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, fault.Unauthenticated("send a token as `Authorization: Bearer TOKEN`; the admin's is in client.json in the daemon's data directory")
	}
	return f.cfg.Tokens.Verify(strings.TrimSpace(secret))
}

func (f *Face) readyz(w http.ResponseWriter, r *http.Request) {
	switch {
	case f.serving.Err() != nil:
		f.refuse(w, r, gate.Stopping())
	case f.cfg.Ready != nil && !f.cfg.Ready():
		f.refuse(w, r, fault.New(fault.Internal, "the daemon is starting, or cannot reach its store").WithCode(fault.CodeUnavailable))
	default:
		f.reply(w, http.StatusOK, []byte(`{"status":"ready"}`))
	}
}
