package model

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"orchestrator/internal/modelerr"
)

// maxIdleConns lets every concurrent call keep its connection between steps.
const maxIdleConns = 4096

func newHTTPClient() *http.Client {
	dialer := net.Dialer{Timeout: 30 * time.Second}
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment,
			DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := dialer.DialContext(ctx, network, addr)
				if err != nil {
					return nil, err
				}
				return gatherConn{conn}, nil
			},
			ForceAttemptHTTP2: true,
			// Without pings, every retry would reuse a dead HTTP/2 connection.
			HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
			TLSHandshakeTimeout:    30 * time.Second,
			MaxIdleConns:           maxIdleConns,
			MaxIdleConnsPerHost:    maxIdleConns,
			IdleConnTimeout:        90 * time.Second,
			MaxResponseHeaderBytes: 1 << 20,
		},
		// The key and the conversation go to the configured origin and no other.
		CheckRedirect: func(req *http.Request, via []*http.Request) error {
			from := via[0].URL
			if len(via) > 3 || req.Method != http.MethodPost || req.URL.Scheme != from.Scheme || req.URL.Host != from.Host {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
}

// post returns a response that is a success. A refusal is read within a bound, and classified.
func (c *Client) post(ctx context.Context, path string, body net.Buffers, dog *watchdog) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base.JoinPath(path).String(), &payload{slices.Clone(body)})
	if err != nil {
		return nil, err
	}
	req.GetBody = func() (io.ReadCloser, error) { return &payload{slices.Clone(body)}, nil }
	req.ContentLength = size(body)
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {"orchestrator"}}
	if c.cfg.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+c.cfg.APIKey)
	}
	res, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	dog.watch(res.Body)
	if res.StatusCode < http.StatusMultipleChoices {
		return res, nil
	}
	defer res.Body.Close()
	if to, err := res.Location(); err == nil && res.StatusCode < http.StatusBadRequest {
		return nil, c.provider.Redirect(res.StatusCode, to.Scheme+"://"+to.Host+to.Path)
	}
	dog.allow(trailerWait)
	text, _ := io.ReadAll(io.LimitReader(dog, modelerr.MaxBody)) // the status stands even if the body is cut
	return nil, c.provider.Response(res.StatusCode, res.Header, text, time.Now())
}

func size(body net.Buffers) (n int64) {
	for _, piece := range body {
		n += int64(len(piece))
	}
	return n
}

// A payload is a request body that is read from its pieces.
type payload struct{ pieces net.Buffers }

func (p *payload) Read(b []byte) (int, error) { return p.pieces.Read(b) }
func (p *payload) Close() error               { return nil }

// A gatherConn sends a payload with one writev. Otherwise net/http allocates a
// buffer for each plain HTTP request, and copies through it 32 KiB at a time.
type gatherConn struct{ net.Conn }

func (c gatherConn) ReadFrom(r io.Reader) (int64, error) {
	if limited, ok := r.(*io.LimitedReader); ok {
		if p, ok := limited.R.(*payload); ok && size(p.pieces) == limited.N {
			n, err := p.pieces.WriteTo(c.Conn)
			limited.N -= n
			return n, err
		}
	}
	return io.Copy(c.Conn, r)
}

// A watchdog cancels an attempt that goes silent or outlasts its deadline. The
// response is read through it.
type watchdog struct {
	body     io.Reader
	timer    *time.Timer
	idle     time.Duration
	deadline time.Time
	// closing is set once bytes alone no longer keep the attempt alive.
	closing bool
	read    int64
}

func newWatchdog(idle, deadline time.Duration, cancel func()) *watchdog {
	return &watchdog{timer: time.AfterFunc(idle, cancel), idle: idle, deadline: time.Now().Add(deadline)}
}

func (w *watchdog) stop()         { w.timer.Stop() }
func (w *watchdog) overdue() bool { return time.Until(w.deadline) <= 0 }

func (w *watchdog) extend(d time.Duration) { w.timer.Reset(min(d, w.idle, time.Until(w.deadline))) }

func (w *watchdog) watch(body io.Reader) {
	w.body = body
	w.extend(w.idle)
}

// allow gives the rest of the response d to arrive.
func (w *watchdog) allow(d time.Duration) {
	w.closing = true
	w.extend(d)
}

func (w *watchdog) Read(p []byte) (int, error) {
	if w.read > maxStreamBytes {
		return 0, errTooLarge()
	}
	n, err := w.body.Read(p)
	w.read += int64(n)
	if n > 0 && !w.closing {
		w.extend(w.idle)
	}
	return n, err
}
