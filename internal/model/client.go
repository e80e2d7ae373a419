// Package model speaks to a model provider over Chat Completions or Responses.
// Requests are assembled from bytes that are encoded once, and replies are
// decoded here, because providers differ in ways that the SDK does not survive.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/cenkalti/backoff/v4"

	"orchestrator/internal/chat"
	"orchestrator/internal/modelerr"
)

const (
	defaultBaseURL = "https://api.openai.com/v1"
	maxBackoff     = 8 * time.Second
	// maxRetryAfter is the longest wait that a provider may ask of a turn.
	maxRetryAfter = time.Minute
)

// Config says where the model is and how patient to be with it.
type Config struct {
	Model chat.Model
	// BaseURL may carry credentials and a query. It defaults to Model.Endpoint.
	BaseURL string
	APIKey  string
	// APIKeyEnv names the variable that APIKey came from, for messages.
	APIKeyEnv  string
	MaxRetries int
	// IdleTimeout is the longest silence within an attempt; 0 is two minutes.
	IdleTimeout time.Duration
	// RetryBase is the first backoff; 0 is 500 ms.
	RetryBase     time.Duration
	ContextTokens int
	// Price is nil if it is unknown.
	Price *Price
}

// Watcher follows a reply's text. It is called on the goroutine that called Complete.
type Watcher interface {
	Text(delta string)
	// Reset withdraws the text so far, because its attempt failed.
	Reset()
}

// Client calls one provider. It is safe for concurrent use.
type Client struct {
	cfg      Config
	http     *http.Client
	provider modelerr.Provider
	base     *url.URL
	// deadline bounds an attempt that keeps sending bytes.
	deadline time.Duration
	// drain is how long a complete reply waits for its connection to become reusable.
	drain time.Duration
	// unusable is why no request can succeed, if that is known beforehand.
	unusable *modelerr.Error
	monitor  Monitor
}

// New returns a client. A faulty Config shows as the failure of each call, so
// that the daemon runs without a model.
func New(cfg Config) *Client {
	cfg.BaseURL = cmp.Or(strings.TrimSpace(cfg.BaseURL), cfg.Model.Endpoint, defaultBaseURL)
	cfg.APIKey = strings.TrimSpace(cfg.APIKey)
	cfg.IdleTimeout = cmp.Or(max(cfg.IdleTimeout, 0), 2*time.Minute)
	cfg.RetryBase = cmp.Or(max(cfg.RetryBase, 0), 500*time.Millisecond)
	c := &Client{
		cfg:      cfg,
		http:     newHTTPClient(),
		provider: modelerr.Provider{KeyEnv: cfg.APIKeyEnv, Secrets: []string{cfg.APIKey}},
		deadline: max(30*time.Minute, 2*cfg.IdleTimeout),
		drain:    50 * time.Millisecond,
	}
	base, err := url.Parse(cfg.BaseURL)
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" {
		c.unusable = misconfigured("[model] base_url is not an http or https URL; set it to one such as " + defaultBaseURL)
		return c
	}
	if cfg.APIKey == "" && strings.EqualFold(base.Hostname(), "api.openai.com") {
		c.unusable = c.provider.BadKey("none is set")
	} else if strings.ContainsFunc(cfg.APIKey, unicode.IsControl) {
		c.unusable = c.provider.BadKey("it holds a line break or control character")
	}
	c.provider.Secrets = append(c.provider.Secrets, secretsIn(base)...)
	c.base = base
	return c
}

func secretsIn(base *url.URL) []string {
	password, _ := base.User.Password()
	secrets := []string{password}
	for name, values := range base.Query() {
		if name != "api-version" {
			secrets = append(secrets, values...)
		}
	}
	return secrets
}

func misconfigured(message string) *modelerr.Error {
	return &modelerr.Error{Kind: modelerr.Configuration, Message: message}
}

// Close releases idle connections. Calls in flight end with their contexts.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Complete sends r, retrying what is worth it, and returns the whole reply. The
// error is ctx's if it ended, and otherwise a *modelerr.Error. w may be nil.
//
// If r pins no model, or one at an endpoint that is no longer configured, the
// configured model takes its place: there is no key for the other endpoint.
func (c *Client) Complete(ctx context.Context, r Request, w Watcher) (chat.Reply, error) {
	var substitute *chat.Model
	if r.Model.Name == "" || c.cfg.Model.Name != "" && r.Model.Endpoint != c.cfg.Model.Endpoint {
		r.Model, substitute = c.cfg.Model, &c.cfg.Model
	}
	if r.Model.Name == "" {
		return chat.Reply{}, misconfigured("no model is configured; set [model] name or ORCHESTRATOR_MODEL and restart the daemon")
	}
	if c.unusable != nil {
		failure := *c.unusable
		return chat.Reply{}, &failure
	}
	d := dialectOf(r.Model)
	body := r.pieces(d)
	policy := retryPolicy{cfg: &c.cfg}
	reply, err := backoff.RetryWithData(func() (chat.Reply, error) {
		out := draft{provider: &c.provider, watcher: w}
		reply, failure := c.attempt(ctx, d, body, &out)
		if failure == nil {
			if reply.Substitute = substitute; r.Model.Name == c.cfg.Model.Name {
				reply.Usage.Cost = c.cfg.Price.of(reply.Usage)
			}
			return reply, nil
		}
		if w != nil && len(out.text) > 0 {
			w.Reset()
		}
		policy.last = failure
		return chat.Reply{}, failure
	}, backoff.WithContext(&policy, ctx))
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return reply, err
}

// attempt makes one request and reads its reply into out.
func (c *Client) attempt(ctx context.Context, d dialect, body net.Buffers, out *draft) (chat.Reply, *modelerr.Error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	dog := newWatchdog(c.cfg.IdleTimeout, c.deadline, cancel)
	defer dog.stop()

	path, dec := d.route(out)
	res, err := c.post(ctx, path, body, dog)
	if err == nil {
		defer res.Body.Close()
		err = readReply(dog, dec, out, c.drain)
	}
	if failure, ok := errors.AsType[*modelerr.Error](err); ok {
		return chat.Reply{}, failure
	}
	if err != nil {
		return chat.Reply{}, c.networkFailure(err, ctx.Err() != nil, dog)
	}
	return out.reply(d.origin, dec.echo(), size(body)), nil
}

func (c *Client) networkFailure(err error, cancelled bool, dog *watchdog) *modelerr.Error {
	if cancelled && dog.overdue() {
		failure := c.provider.Broken(fmt.Sprintf("the reply was unfinished after %s", c.deadline))
		failure.Retry = modelerr.Never
		return failure
	}
	if cancelled {
		return c.provider.Network(fmt.Sprintf("it sent nothing for %s, the [model] idle_timeout", c.cfg.IdleTimeout))
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the URL may hold credentials
	}
	return c.provider.Network(err.Error())
}

// retryPolicy is a backoff.BackOff that goes by the last failure.
type retryPolicy struct {
	cfg     *Config
	last    *modelerr.Error
	retries int
	slipped bool // a modelerr.Once failure has had its retry
	delays  *backoff.ExponentialBackOff
}

func (p *retryPolicy) Reset() {}

func (p *retryPolicy) NextBackOff() time.Duration {
	once := p.last.Retry == modelerr.Once
	switch {
	case p.last.Retry == modelerr.Never, once && p.slipped:
		return backoff.Stop
	case p.last.RetryAfter > maxRetryAfter:
		p.last.Message += fmt.Sprintf(" (it asks for a wait of %s)", p.last.RetryAfter.Round(time.Second))
		return backoff.Stop
	case p.retries >= p.cfg.MaxRetries:
		if p.retries > 0 {
			p.last.Message += fmt.Sprintf(" (tried %d times)", p.retries+1)
		}
		return backoff.Stop
	}
	if p.delays == nil {
		p.delays = backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(p.cfg.RetryBase), backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0.25),
			backoff.WithMaxInterval(max(maxBackoff, p.cfg.RetryBase)), backoff.WithMaxElapsedTime(0))
	}
	p.retries++
	p.slipped = p.slipped || once
	return max(p.delays.NextBackOff(), p.last.RetryAfter)
}
