package github

import (
	"bytes"
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	gh "github.com/google/go-github/v93/github"
	"golang.org/x/time/rate"
)

const (
	// maxWait is the longest that a request waits for a rate limit to pass.
	maxWait = 10 * time.Second
	// maxQueue is the longest that a write waits for those before it.
	maxQueue = time.Minute
	// A write a second after such a burst stays within GitHub's 80 a minute.
	writeBurst = 20
	// maxBlock keeps one wrong header from stopping the work for good.
	maxBlock = time.Hour + time.Minute
)

// limitError is a rate limit that lasts longer than a caller should wait.
type limitError struct{ until time.Time }

func (e limitError) Error() string {
	return "GitHub's rate limit is used up; try again after " + e.until.Add(time.Second-1).UTC().Format(time.RFC3339)
}

// limits keeps one credential within GitHub's rate limits.
type limits struct {
	writing chan struct{}
	pace    *rate.Limiter

	mu        sync.Mutex
	primary   map[gh.RateLimitCategory]time.Time
	secondary time.Time
	// strikes counts secondary limits in a row that named no time.
	strikes int
}

func newLimits() *limits {
	return &limits{writing: make(chan struct{}, 1), pace: rate.NewLimiter(1, writeBurst), primary: map[gh.RateLimitCategory]time.Time{}}
}

// resourceOf says which primary limit a request counts against.
func resourceOf(req *http.Request) gh.RateLimitCategory {
	path := strings.TrimPrefix(strings.TrimPrefix(req.URL.Path, "/api"), "/v3") // Enterprise Server's root
	return gh.GetRateLimitCategory(req.Method, path)
}

// write waits for a write's turn.
func (l *limits) write(ctx context.Context) (done func(), _ error) {
	select {
	case l.writing <- struct{}{}:
	case <-time.After(maxQueue):
		return nil, limitError{time.Now().Add(maxQueue)}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	done = func() { <-l.writing }
	if err := l.pace.Wait(ctx); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

func (l *limits) until(resource gh.RateLimitCategory) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.secondary.After(l.primary[resource]) {
		return l.secondary
	}
	return l.primary[resource]
}

// await returns when no limit holds, or at once if one will outlast the caller's patience.
func (l *limits) await(ctx context.Context, resource gh.RateLimitCategory, patience time.Time) error {
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(patience) {
		patience = deadline
	}
	for until := l.until(resource); time.Now().Before(until); until = l.until(resource) {
		if until.After(patience) {
			return limitError{until}
		}
		select {
		case <-time.After(time.Until(until)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// note learns from a response, and reports whether a limit turned the request away.
func (l *limits) note(resource gh.RateLimitCategory, resp *http.Response) (limited bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	after := func(d time.Duration) time.Time { return now.Add(min(max(d, time.Second), maxBlock)) }
	reset, err := strconv.ParseInt(resp.Header.Get("X-RateLimit-Reset"), 10, 64)
	spent := err == nil && resp.Header.Get("X-RateLimit-Remaining") == "0"
	if spent {
		l.primary[resource] = after(time.Unix(reset, 0).Sub(now))
	}
	if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		l.strikes = 0
		return false
	}
	var until time.Time
	switch seconds, err := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32); {
	case err == nil:
		until = after(time.Duration(seconds) * time.Second)
	case spent:
	case resp.StatusCode == http.StatusTooManyRequests || bytes.Contains(bytes.ToLower(content(resp)), []byte("rate limit")):
		if now.After(l.secondary) { // requests that were in flight together are one strike
			until = after(time.Minute << min(l.strikes, 6))
			l.strikes++
		}
	default:
		return false
	}
	if until.After(l.secondary) {
		l.secondary = until
	}
	return true
}
