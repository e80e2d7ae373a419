package telemetry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/cenkalti/backoff/v4"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// collector is an OTLP/HTTP exporter. OpenTelemetry's own links gRPC and the
// protobuf runtime, which every daemon would pay for with tracing off.
type collector struct {
	url    string
	header http.Header
	client http.Client
	// wanted ends when the daemon can wait no longer.
	wanted context.Context
	// failing keeps an outage to one line of the log. The SDK exports one batch at a time.
	failing bool
}

// collectorOf returns nil if no endpoint is set. Its errors quote no value, since those can hold keys.
func collectorOf(getenv func(string) string) (*collector, error) {
	own := func(name string) string { return strings.TrimSpace(getenv("OTEL_EXPORTER_OTLP_TRACES_" + name)) }
	setting := func(name string) string {
		return cmp.Or(own(name), strings.TrimSpace(getenv("OTEL_EXPORTER_OTLP_"+name)))
	}
	if setting("ENDPOINT") == "" {
		return nil, nil
	}
	u, err := url.Parse(setting("ENDPOINT"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the OTLP endpoint must be an http or https URL, such as http://localhost:4318")
	}
	if own("ENDPOINT") == "" {
		u = u.JoinPath("v1/traces")
	}
	if strings.EqualFold(setting("PROTOCOL"), "grpc") {
		return nil, errors.New("the OTLP protocol is set to grpc; set it to http/protobuf, and the endpoint to the collector's HTTP port")
	}
	c := &collector{url: u.String(), header: http.Header{}}
	// A redirect would take the headers to another host.
	c.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for pair := range strings.FieldsFuncSeq(setting("HEADERS"), func(r rune) bool { return r == ',' }) {
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if !found || err != nil {
			return nil, errors.New("the OTLP headers must be name=value pairs, percent-encoded and joined by commas")
		}
		c.header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	c.header.Set("Content-Type", "application/x-protobuf")
	return c, nil
}

// ExportSpans tries until the SDK's time for a batch is up. It logs its own failures.
func (c *collector) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.wanted, cancel)()
	body := encode(spans)
	_ = backoff.Retry(func() error {
		err := c.post(ctx, body)
		if err != nil && !c.failing {
			slog.Warn("the trace collector is not taking spans, so some may be lost", "error", err)
		} else if err == nil && c.failing {
			slog.Info("the trace collector is taking spans again")
		}
		c.failing = err != nil
		return err
	}, backoff.WithContext(backoff.NewExponentialBackOff(), ctx))
	return nil
}

func (c *collector) post(ctx context.Context, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return backoff.Permanent(err)
	}
	req.Header = c.header.Clone()
	res, err := c.client.Do(req)
	if err != nil {
		return errors.Unwrap(err) // without the URL
	}
	defer res.Body.Close()
	_, _ = io.CopyN(io.Discard, res.Body, 64<<10) // so that the connection is kept
	if res.StatusCode/100 == 2 {
		return nil
	}
	err = fmt.Errorf("status %d", res.StatusCode)
	switch res.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return err
	}
	return backoff.Permanent(err)
}

// Shutdown has nothing to do, since nothing is buffered here.
func (*collector) Shutdown(context.Context) error { return nil }
