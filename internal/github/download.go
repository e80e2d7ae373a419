package github

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"orchestrator/internal/fault"
)

const downloadTimeout = 2 * time.Minute

// Download fetches a signed link with no token. Of more than limit bytes it
// keeps the last. Its error is a fault, and never holds the link.
func (r *Repo) Download(ctx context.Context, link *url.URL, limit int64) ([]byte, error) {
	allowed := func(u *url.URL) bool { return u != nil && (u.Scheme == "https" || u.Scheme == r.account.origin.Scheme) }
	if !allowed(link) {
		return nil, fault.Refused("GitHub gave no secure link to download from")
	}
	failed := func(err error) ([]byte, error) {
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil, ctx.Err()
		}
		why := "the connection failed" // the cause can quote a link
		if e, ok := errors.AsType[*url.Error](err); ok && e.Timeout() || errors.Is(err, context.DeadlineExceeded) {
			why = "it took too long"
		}
		return nil, fault.Refused("the download from GitHub did not finish: %s", why).WithCode(CodeDown)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, link.String(), nil)
	if err != nil {
		return failed(err)
	}
	client := http.Client{Transport: network, Timeout: downloadTimeout, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.Header.Del("Referer"); len(via) > maxRedirects || !allowed(next.URL) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	resp, err := client.Do(req)
	if err != nil {
		return failed(err)
	}
	defer resp.Body.Close()
	switch code := resp.StatusCode; {
	case code >= http.StatusInternalServerError:
		return nil, fault.Refused("GitHub's storage is down (%d); try again later", code).WithCode(CodeDown)
	case code != http.StatusOK:
		return nil, fault.Refused("GitHub's storage refused the download (%d %s)", code, http.StatusText(code))
	}
	end := tail{limit: int(max(limit, 0))}
	if _, err := io.Copy(&end, resp.Body); err != nil {
		return failed(err)
	}
	return end.bytes(), nil
}

// tail keeps the end of what is written to it.
type tail struct {
	limit int
	data  []byte
}

func (t *tail) bytes() []byte { return t.data[max(0, len(t.data)-t.limit):] }

func (t *tail) Write(p []byte) (int, error) {
	if t.data = append(t.data, p...); len(t.data)/2 > t.limit {
		t.data = append(t.data[:0], t.bytes()...)
	}
	return len(p), nil
}
