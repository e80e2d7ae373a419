package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json"

	"orchestrator/internal/modelerr"
)

const (
	postTimeout   = 15 * time.Second
	longestWait   = 5 * time.Minute
	maxRetryAfter = time.Hour
)

// A redirect would send the message to a place that nobody configured.
var client = &http.Client{Timeout: postTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// webhook is a URL, which is a secret. Only its variable's name is ever shown.
type webhook struct {
	variable, url string
	fence         func(context.Context) error
}

func (w webhook) usable() bool {
	u, err := url.Parse(w.url)
	return err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http")
}

func patience(longest time.Duration) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(backoff.WithMaxElapsedTime(0), backoff.WithMaxInterval(longest))
}

// deliver returns once the message is accepted or ctx has ended.
func (w webhook) deliver(ctx context.Context, m message) error {
	for waits := patience(longestWait); ; {
		if err := w.fence(ctx); err != nil {
			return err
		}
		status, asked, err := w.post(ctx, m)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity {
			// One text that the service dislikes must not hold up all that follow.
			m.quote = "(The chat service refused this text. The session has it.)"
		}
		wait := max(waits.NextBackOff(), min(asked, maxRetryAfter))
		slog.Warn("a notification is delayed", "target", w.variable, "error", err, "wait", wait.Round(time.Millisecond))
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func (w webhook) post(ctx context.Context, m message) (status int, retryAfter time.Duration, _ error) {
	body, _ := json.Marshal(struct { // clean text cannot fail
		Text        string `json:"text"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{Text: m.String()})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return 0, 0, discreet(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return 0, 0, discreet(err)
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // to keep the connection; it is never shown, as it may repeat the URL
	if resp.StatusCode/100 == 2 {
		return resp.StatusCode, 0, nil
	}
	retryAfter, _ = modelerr.RetryAfter(resp.Header, time.Now())
	return resp.StatusCode, retryAfter, fmt.Errorf("the webhook answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
}

// discreet says what went wrong without the error's own words, which name the URL or its host.
func discreet(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the webhook's host was not found")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the webhook's certificate is not trusted")
	}
	return errors.New("the webhook gave no HTTP answer")
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
