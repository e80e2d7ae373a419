// Package client calls a daemon over HTTP, and follows its sessions.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/fault"
)

// CodeUnreachable marks a failure that came from no daemon. A write may have landed.
const CodeUnreachable = "unreachable"

const (
	// replyTimeout is how long a call may take beyond the wait that it asks for.
	replyTimeout = time.Minute
	// sandboxTimeout leaves room for a clone, its setup, and the commands queued ahead.
	sandboxTimeout = time.Hour
	maxReply       = 128 << 20
)

// Endpoint is a daemon and the token for it.
type Endpoint struct {
	URL, Token string
	// Pin, if set, is the only certificate to accept.
	Pin string
	// IfDown and IfRefused say what to do when nothing answers, or the token is not accepted.
	IfDown, IfRefused string
}

// Client is safe for concurrent use.
type Client struct {
	locate func() (Endpoint, error)
	http   *http.Client
	pinned sync.Map // pin -> *http.Client
}

// New returns a client that calls locate for each request, since a daemon may restart on another port.
func New(locate func() (Endpoint, error)) *Client {
	// The token goes to the endpoint and nowhere that it points.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{locate: locate, http: &http.Client{CheckRedirect: stay}}
}

// Input is the members of an operation's input.
type Input map[string]any

// With adds a member, unless its value is empty.
func (in Input) With(name, value string) Input {
	if value != "" {
		in[name] = value
	}
	return in
}

// Options are a call's headers.
type Options struct {
	IdempotencyKey, Access string
	DryRun                 bool
}

// Result is an operation's result, and the JSON that it came from.
type Result[T any] struct {
	Value T
	JSON  jsontext.Value
}

// Call calls an operation and decodes its result.
func Call[T any](ctx context.Context, c *Client, op string, input Input) (Result[T], error) {
	return CallWith[T](ctx, c, op, input, Options{})
}

// CallWith is Call with headers. The same input always makes the same bytes.
func CallWith[T any](ctx context.Context, c *Client, op string, input Input, o Options) (r Result[T], _ error) {
	body, err := json.Marshal(input, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return r, err
	}
	if r.JSON, err = c.Raw(ctx, op, body, o); err != nil {
		return r, err
	}
	if err := json.Unmarshal(r.JSON, &r.Value); err != nil {
		return r, fmt.Errorf("read the result of %s, perhaps from a daemon of another version: %w", op, err)
	}
	return r, nil
}

// Raw calls an operation with JSON. A failure of the daemon's is a *fault.Error.
func (c *Client) Raw(ctx context.Context, op string, input jsontext.Value, o Options) (jsontext.Value, error) {
	wait := time.Duration(min(max(gjson.GetBytes(input, "waitSeconds").Int(), 0), 3600)) * time.Second
	if strings.HasPrefix(op, "sandbox.") {
		wait += sandboxTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, replyTimeout+wait)
	defer cancel()
	return c.post(ctx, "/v1/call/"+url.PathEscape(op), input, o)
}

// MCP sends one JSON-RPC request to /mcp, and returns the response. It sets no
// deadline, since an MCP client has its own.
func (c *Client) MCP(ctx context.Context, query url.Values, request jsontext.Value, o Options) (jsontext.Value, error) {
	return c.post(ctx, "/mcp?"+query.Encode(), request, o)
}

func (c *Client) post(ctx context.Context, path string, input jsontext.Value, o Options) (jsontext.Value, error) {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	for name, value := range map[string]string{"Idempotency-Key": o.IdempotencyKey, "Orch-Access": o.Access} {
		if value != "" {
			header.Set(name, value)
		}
	}
	if o.DryRun {
		header.Set("Orch-Dry-Run", "true")
	}
	at, res, err := c.send(ctx, http.MethodPost, path, header, input)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, maxReply))
	if err != nil {
		return nil, at.unreachable(err)
	}
	if !jsontext.Value(body).IsValid() {
		return nil, at.stranger(res)
	}
	return body, nil
}

// send returns a response only if its status is 200.
func (c *Client) send(ctx context.Context, method, path string, header http.Header, body []byte) (Endpoint, *http.Response, error) {
	at, err := c.locate()
	if err != nil {
		return at, nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, at.URL+path, bytes.NewReader(body))
	if err != nil {
		return at, nil, err
	}
	req.Header = header
	req.Header.Set("Authorization", "Bearer "+at.Token)
	res, err := c.httpFor(at.Pin).Do(req)
	if err != nil {
		return at, nil, at.unreachable(err)
	}
	if res.StatusCode == http.StatusOK {
		return at, res, nil
	}
	defer res.Body.Close()
	failure := new(fault.Error)
	if json.UnmarshalRead(io.LimitReader(res.Body, maxReply), failure) != nil || failure.Kind == "" {
		return at, nil, at.stranger(res)
	}
	if failure.Code == fault.CodeUnauthenticated && at.IfRefused != "" {
		failure.Message += "; " + at.IfRefused
	}
	return at, nil, failure
}

// Unreachable returns a failure to find or reach a daemon.
func Unreachable(format string, args ...any) *fault.Error {
	return fault.New(fault.Internal, format, args...).WithCode(CodeUnreachable)
}

func (e Endpoint) unreachable(cause error) error {
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](cause); ok {
		return Unreachable("the certificate at %s is not trusted (%v); use a name that it has, and for a private authority set SSL_CERT_FILE", e.URL, bad.Err)
	}
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause) // the outer ones repeat the address
	}
	if errors.Is(cause, context.DeadlineExceeded) {
		return Unreachable("the daemon at %s did not answer in time; see its log", e.URL)
	}
	return Unreachable("no daemon answers at %s (%v); %s", e.URL, cause, e.IfDown)
}

// stranger is a reply from something else, such as a proxy whose daemon is down.
func (e Endpoint) stranger(res *http.Response) error {
	if res.StatusCode == http.StatusRequestEntityTooLarge {
		return fault.Invalid("the request is too large for a proxy at %s", e.URL).WithCode(fault.CodeTooLarge)
	}
	return Unreachable("what answers at %s is not the daemon (HTTP %d); %s", e.URL, res.StatusCode, e.IfDown)
}

// Transient reports whether the same request may succeed later.
func Transient(err error) bool {
	failure, ok := errors.AsType[*fault.Error](err)
	return ok && slices.Contains([]string{CodeUnreachable, fault.CodeUnavailable, fault.CodeOverloaded, fault.CodeSlowBody}, failure.Code)
}

// IsKind reports whether err is a failure of the kind.
func IsKind(err error, kind fault.Kind) bool {
	failure, ok := errors.AsType[*fault.Error](err)
	return ok && failure.Kind == kind
}
