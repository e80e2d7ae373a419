// Package githubtest is a strict stand-in for GitHub's REST API, checked against its
// OpenAPI description. What GitHub does not document is a violation, and fails the test.
//
//	hub := githubtest.Start(t) // the API is at hub.URL, and takes githubtest.Token
//	repo := hub.Repo("acme/widgets")
//	run := repo.AddRun(githubtest.Run{Jobs: []githubtest.Job{{Name: "test", Log: "FAIL"}}}) // red unless told
//	status, err := repo.RunEvent("completed", run.ID).Send(ctx, daemonURL+"/hooks/github")
//	hub.AfterWrite(func(r githubtest.Request) { /* applied, but not yet answered */ })
//	writes := hub.Count("POST", "/rerun-failed-jobs")
//
// A new endpoint is a call to handle in New.
package githubtest

import (
	"cmp"
	"crypto/rsa"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// What the stand-in accepts, and who that is.
const (
	Token          = "stand-in-token-0123456789abcdef"
	Secret         = "stand-in-hook-secret-0123456789"
	Login          = "operator"
	AppID          = 4242
	AppSlug        = "operator-app"
	AppLogin       = AppSlug + "[bot]"
	InstallationID = 77
	// Someone is the author of whatever a test adds without naming one.
	Someone = "developer"

	hourlyLimit = 5000
)

// Object is a JSON object.
type Object = map[string]any

// Request is one entry of the request log.
type Request struct {
	Method, Path string
	Query        url.Values
	Header       http.Header
	Body         string
	Status       int
}

// Failure is an answer given in place of the real one.
type Failure struct {
	// Method and Path, a suffix, choose the requests. Empty ones match all.
	Method, Path string
	// Times defaults to 1. A negative number lasts until Recover.
	Times   int
	Status  int
	Message string
	Header  map[string]string
	// Applied makes the request take effect all the same.
	Applied bool
}

// Server is the API, and a second host that serves logs.
type Server struct {
	URL string

	api, blobs *httptest.Server
	mux        *http.ServeMux

	mu         sync.Mutex
	repos      map[string]*Repo
	lastID     int64
	pageCap    int
	spent      int
	requests   []Request
	violations []string
	failures   []*Failure
	afterWrite func(Request)
	afterRead  func(Request)
	changed    chan struct{}
	appKey     *rsa.PrivateKey
	tokens     map[string]time.Time
	links      map[string]string
}

// New starts a server, which the caller must close.
func New() *Server {
	s := &Server{mux: http.NewServeMux(), repos: map[string]*Repo{}, lastID: 5_000_000_000, pageCap: 100,
		changed: make(chan struct{}), tokens: map[string]time.Time{}, links: map[string]string{}}
	s.accountRoutes()
	s.actionRoutes()
	s.issueRoutes()
	s.pullRoutes()
	s.handle("/", "*", func(c *call) reply { return c.violation(http.StatusNotFound, "no such route") })
	s.api, s.blobs = httptest.NewServer(s.mux), httptest.NewServer(http.HandlerFunc(s.serveLog))
	s.URL = s.api.URL
	return s
}

// T is the part of testing.TB that Start needs.
type T interface {
	Cleanup(func())
	Errorf(format string, args ...any)
}

// Start returns a server that closes with the test, and fails it on any violation.
func Start(t T) *Server {
	s := New()
	t.Cleanup(func() {
		s.Close()
		if v := s.Violations(); len(v) > 0 {
			t.Errorf("GitHub refused requests: %q", v)
		}
	})
	return s
}

// Close stops both hosts.
func (s *Server) Close() {
	s.api.Close()
	s.blobs.Close()
}

func (s *Server) lock() func() {
	s.mu.Lock()
	return s.mu.Unlock
}

// Violations lists the requests that no correct client would send.
func (s *Server) Violations() []string {
	defer s.lock()()
	return slices.Clone(s.violations)
}

// Requests returns the request log.
func (s *Server) Requests() []Request {
	defer s.lock()()
	return slices.Clone(s.requests)
}

// Count counts the requests of a method whose path ends so, however they were answered.
func (s *Server) Count(method, suffix string) (n int) {
	for _, r := range s.Requests() {
		if r.Method == method && strings.HasSuffix(r.Path, suffix) {
			n++
		}
	}
	return n
}

// Await reports whether done came true within half a minute. It asks after each request.
func (s *Server) Await(done func() bool) bool {
	for limit := time.After(30 * time.Second); ; {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		if done() {
			return true
		}
		select {
		case <-changed:
		case <-limit:
			return false
		}
	}
}

// Spent is how much of the rate limit has been used.
func (s *Server) Spent() int {
	defer s.lock()()
	return s.spent
}

// SetPageCap makes pages no longer than n.
func (s *Server) SetPageCap(n int) {
	defer s.lock()()
	s.pageCap = n
}

// AfterWrite has f run after each successful write to a repository, before it is answered. f may use the controls.
func (s *Server) AfterWrite(f func(Request)) {
	defer s.lock()()
	s.afterWrite = f
}

// AfterRead is AfterWrite for reads.
func (s *Server) AfterRead(f func(Request)) {
	defer s.lock()()
	s.afterRead = f
}

// Fail answers the next matching requests with f.
func (s *Server) Fail(f Failure) {
	defer s.lock()()
	f.Times = cmp.Or(f.Times, 1)
	s.failures = append(s.failures, &f)
}

// Recover drops the failures that are left.
func (s *Server) Recover() {
	defer s.lock()()
	s.failures = nil
}

// RateLimit answers the next n requests as if the primary limit were spent until reset.
func (s *Server) RateLimit(n int, reset time.Time) {
	s.Fail(Failure{Times: n, Status: http.StatusForbidden, Message: "API rate limit exceeded",
		Header: map[string]string{"X-Ratelimit-Remaining": "0", "X-Ratelimit-Reset": fmt.Sprint(reset.Unix())}})
}

// SecondaryLimit answers the next n requests with a status, 403 or 429, and Retry-After.
func (s *Server) SecondaryLimit(n, status, seconds int) {
	s.Fail(Failure{Times: n, Status: status, Message: "You have exceeded a secondary rate limit.",
		Header: map[string]string{"Retry-After": strconv.Itoa(seconds)}})
}

func (s *Server) newID() int64 {
	s.lastID++
	return s.lastID
}

// now is as coarse as GitHub's timestamps.
func now() time.Time { return time.Now().UTC().Truncate(time.Second) }
