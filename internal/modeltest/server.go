// Package modeltest is a stand-in model provider for tests, the demo and the
// benchmark. It refuses what real providers refuse, and answers by a script.
package modeltest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	maxBodyBytes = 64 << 20
	// keptBytes bounds the requests that a Server remembers.
	keptBytes     = 64 << 20
	maxViolations = 100
)

// Server is an http.Handler for /v1/chat/completions and /v1/responses.
type Server struct {
	script func(context.Context, Request) Reply
	ids    atomic.Int64

	mu         sync.Mutex
	requests   []Request
	bytes      int
	count      int
	violations []string
}

// New returns a server that answers each valid request with what script
// returns. Scripts run concurrently and may block; ctx ends when the client leaves.
func New(script func(ctx context.Context, r Request) Reply) *Server {
	return &Server{script: script}
}

// Sequence returns a script that gives replies in order and repeats the last.
func Sequence(replies ...Reply) func(context.Context, Request) Reply {
	var served atomic.Int64
	return func(context.Context, Request) Reply {
		return replies[min(int(served.Add(1)), len(replies))-1]
	}
}

// Requests returns the valid requests in order of arrival. Past 64 MiB of
// bodies, the oldest are forgotten.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Count returns the number of valid requests, including forgotten ones.
func (s *Server) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count
}

// Violations returns why requests were refused, for the first 100.
func (s *Server) Violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.violations)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, hr *http.Request) {
	var api string
	switch path := hr.URL.Path; {
	case hr.Method == http.MethodPost && strings.HasSuffix(path, "/v1/chat/completions"):
		api = apiChat
	case hr.Method == http.MethodPost && strings.HasSuffix(path, "/v1/responses"):
		api = apiResponses
	default:
		Fail(http.StatusNotFound, errorBody("no such path: "+path)).writeRaw(w)
		return
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(hr.ContentLength, 0), maxBodyBytes)+bytes.MinRead))
	if _, err := io.Copy(body, http.MaxBytesReader(w, hr.Body, maxBodyBytes)); err != nil {
		// No violation: a client that is killed leaves half a request.
		Fail(http.StatusRequestEntityTooLarge, errorBody(err.Error())).writeRaw(w)
		return
	}
	r, err := Parse(body.Bytes())
	if err == nil && r.API != api {
		err = fmt.Errorf("a %s body was sent to %s", r.API, hr.URL.Path)
	}
	r.Header = hr.Header
	s.record(r, err)
	if err != nil {
		Fail(http.StatusBadRequest, errorBody(err.Error())).writeRaw(w)
		return
	}
	s.answer(hr.Context(), w, r, s.script(hr.Context(), r))
}

func (s *Server) record(r Request, violation error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if violation != nil {
		if len(s.violations) < maxViolations {
			s.violations = append(s.violations, violation.Error())
		}
		return
	}
	s.count++
	s.requests = append(s.requests, r)
	for s.bytes += len(r.Body); s.bytes > keptBytes; s.requests = s.requests[1:] {
		s.bytes -= len(s.requests[0].Body)
		s.requests[0] = Request{}
	}
}

func errorBody(message string) string {
	return `{"error":{"type":"invalid_request_error","message":` + quote(message) + `}}`
}
