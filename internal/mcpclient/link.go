package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"orchestrator/internal/proc"
)

// maxMessage leaves room for the largest result, sent both as text and as structure.
const maxMessage = 32 << 20

// link is one connection to a server.
type link struct {
	session *mcp.ClientSession
	// exited, kill and stderr are those of the server's process, if it has one.
	exited <-chan struct{}
	kill   func()
	stderr func() string
	// calls counts those in flight, under Server.mu.
	calls int
}

func (l *link) dead() bool {
	select {
	case <-l.exited:
		return true
	default:
		return false
	}
}

func (l *link) close() {
	l.kill()
	_ = l.session.Close() // nothing more is wanted of it
}

func (s *Server) dial(ctx context.Context) (_ *link, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.ConnectTimeout.Duration)
	defer cancel()
	l := &link{kill: func() {}, stderr: func() string { return "" }}
	var transport mcp.Transport
	if s.cfg.URL != "" {
		transport, err = s.overHTTP()
	} else {
		transport, err = s.overStdio(l)
	}
	if err != nil {
		return nil, err
	}
	// No capabilities: a server gets no roots, no sampling and no questions to a person.
	client := mcp.NewClient(&mcp.Implementation{Name: "orchestrator", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	if l.session, err = client.Connect(ctx, transport, nil); err != nil {
		l.kill()
		if ctx.Err() != nil {
			err = fmt.Errorf("no answer within %s (connect_timeout)", s.cfg.ConnectTimeout)
		}
		return nil, fmt.Errorf("%w%s", err, l.stderr())
	}
	return l, nil
}

func (s *Server) overStdio(l *link) (mcp.Transport, error) {
	cmd, stderr := s.host.Command(s.cfg.Command, slices.Concat([]string{"HOME"}, s.cfg.Env))
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// Not StdoutPipe, which would drop the last answer of a server that then exits.
	stdout, serverEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer serverEnd.Close()
	cmd.Stdout = serverEnd
	group, kill, err := proc.StartTethered(cmd)
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	// At once, so that the group's id is not kept after it could become another's.
	s.closing.Go(func() { <-group.Exited; kill() })
	l.exited, l.kill, l.stderr = group.Exited, kill, stderr.Suffix
	return &mcp.IOTransport{Reader: stdout, Writer: stdin, MaxLineLength: maxMessage}, nil
}

func (s *Server) overHTTP() (mcp.Transport, error) {
	token := s.host.Getenv(s.cfg.TokenEnv)
	if s.cfg.TokenEnv != "" && token == "" {
		return nil, fmt.Errorf("the variable %s (token_env) is not set", s.cfg.TokenEnv)
	}
	client := &http.Client{Transport: bearer(token), CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host || len(via) > 3 {
			return errors.New("the server redirects elsewhere; set url to its final address")
		}
		return nil
	}}
	return &mcp.StreamableClientTransport{Endpoint: s.cfg.URL, HTTPClient: client, DisableStandaloneSSE: true, MaxRetries: 1, MaxEventSize: maxMessage}, nil
}

// deliveries is the context key of a count of the requests that a server may have acted on.
type deliveries struct{}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if token != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+string(token))
	}
	count, ok := r.Context().Value(deliveries{}).(*atomic.Int32)
	if !ok {
		count = new(atomic.Int32)
	}
	count.Add(1)
	resp, err := http.DefaultTransport.RoundTrip(r)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" || err == nil && resp.StatusCode/100 == 4 {
		count.Add(-1)
	}
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxMessage)
	}
	return resp, err
}
