package github

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	requestTimeout = 30 * time.Second
	maxResponse    = 32 << 20
	maxRedirects   = 5
	// maxAttempts bounds the repeats of a request that a rate limit turned away.
	maxAttempts = 3
)

// transport is all that stands between go-github and the network.
type transport struct {
	*account
	repo *Repo
	// saw hears how each request ended.
	saw func(req *http.Request, resp *http.Response, err error)
}

// unsent marks an error after which GitHub is known to have done nothing.
type unsent struct{ error }

func (e unsent) Unwrap() error { return e.error }

func isRead(req *http.Request) bool {
	return req.Method == http.MethodGet || req.Method == http.MethodHead
}

func (t *transport) isAPI(u *url.URL) bool {
	return u.Scheme == t.origin.Scheme && strings.EqualFold(u.Host, t.origin.Host)
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		var err error
		body, err = io.ReadAll(req.Body)
		if err = errors.Join(err, req.Body.Close()); err != nil {
			return nil, unsent{err}
		}
	}
	if !t.isAPI(req.URL) {
		if !isRead(req) {
			return nil, unsent{errors.New("a write was addressed to another host")}
		}
		req = req.Clone(req.Context())
		req.Header.Del("Authorization")
		return exchange(req, nil)
	}
	resp, err := t.follow(req, body)
	if t.saw != nil {
		t.saw(req, resp, err)
	}
	return resp, err
}

// follow repeats a redirected request as it was, where net/http would turn a write into a read.
// A read's 302 is left to the caller, since that is how GitHub hands out a log.
func (t *transport) follow(req *http.Request, body []byte) (*http.Response, error) {
	if !isRead(req) {
		done, err := t.limits.write(req.Context())
		if err != nil {
			return nil, unsent{err}
		}
		defer done()
	}
	for range maxRedirects {
		resp, err := t.limited(req, body)
		if err != nil {
			return nil, err
		}
		switch code := resp.StatusCode; {
		case code == http.StatusFound && !isRead(req):
		case code == http.StatusMovedPermanently, code == http.StatusTemporaryRedirect, code == http.StatusPermanentRedirect:
		default:
			return resp, nil
		}
		to, err := resp.Location()
		if err != nil || !t.isAPI(to) {
			if isRead(req) {
				return resp, nil
			}
			return nil, unsent{errors.New("it redirected a write away from the API's host")}
		}
		req = req.Clone(req.Context())
		req.URL = to
	}
	return nil, unsent{errors.New("it redirected too often")}
}

// limited repeats only what a rate limit turned away, which GitHub has not carried out.
func (t *transport) limited(req *http.Request, body []byte) (*http.Response, error) {
	resource, patience := resourceOf(req), time.Now().Add(maxWait)
	for attempt := 1; ; attempt++ {
		if err := t.limits.await(req.Context(), resource, patience); err != nil {
			return nil, unsent{err}
		}
		resp, err := t.conditional(req, body)
		if err != nil {
			return nil, err
		}
		if !t.limits.note(resource, resp) {
			return resp, nil
		}
		if attempt == maxAttempts {
			return nil, unsent{limitError{t.limits.until(resource)}}
		}
	}
}

func (t *transport) conditional(req *http.Request, body []byte) (*http.Response, error) {
	token, err := t.token(req.Context(), t.repo)
	if err == nil && !isRead(req) && t.repo != nil && t.repo.Fence != nil {
		err = t.repo.Fence(req.Context())
	}
	if err != nil {
		return nil, unsent{err}
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+token)
	key := cacheKey{t.account, req.URL.String(), req.Header.Get("Accept")}
	cacheable := req.Method == http.MethodGet && req.Header.Get("If-None-Match") == ""
	var known *entry
	if cacheable {
		if known = t.cache.get(key); known != nil {
			req.Header.Set("If-None-Match", known.header.Get("ETag"))
		}
	}
	resp, err := exchange(req, body)
	req.Header = req.Header.Clone() // responses and errors keep their request
	req.Header.Del("Authorization")
	if err != nil {
		return nil, err
	}
	switch resp.Request = req; {
	case resp.StatusCode == http.StatusUnauthorized:
		t.refused(token)
	case resp.StatusCode == http.StatusNotModified && known != nil:
		known.revive(resp)
	case resp.StatusCode == http.StatusOK && cacheable && resp.Header.Get("ETag") != "":
		t.cache.put(&entry{key, resp.Header.Clone(), content(resp)})
	}
	return resp, nil
}

// exchange sends a request once and reads the whole answer, within the timeout.
func exchange(req *http.Request, body []byte) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(req.Context(), requestTimeout)
	defer cancel()
	var connected atomic.Bool
	req = req.Clone(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}))
	req.Body, req.GetBody, req.ContentLength = nil, nil, int64(len(body))
	if len(body) > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return buffer(body), nil }
		req.Body = buffer(body)
	}
	resp, err := network.RoundTrip(req)
	if err != nil && !connected.Load() {
		return nil, unsent{err}
	} else if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxResponse {
		return nil, fmt.Errorf("its answer is over %d MiB", maxResponse>>20)
	}
	resp.Body = buffer(data)
	return resp, nil
}

// buffered is a body that has been read whole.
type buffered struct {
	*bytes.Reader
	data []byte
}

func buffer(data []byte) io.ReadCloser { return buffered{bytes.NewReader(data), data} }
func (buffered) Close() error          { return nil }

// content returns the body of a response from exchange, and leaves it to be read.
func content(resp *http.Response) []byte {
	b, _ := resp.Body.(buffered)
	return b.data
}
