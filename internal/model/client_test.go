package model

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"orchestrator/internal/chat"
	"orchestrator/internal/modelerr"
	"orchestrator/internal/modeltest"
)

func TestProviderCases(t *testing.T) {
	cases, err := modeltest.LoadCases("../../testdata/provider")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			server := c.Replay()
			client := serve(t, "chat", server)
			r := Request{Model: client.cfg.Model, Tools: notes, History: hello, Cache: new(Cache)}
			var got modeltest.Outcome
			for range 3 {
				var seen screen
				reply, err := client.Complete(t.Context(), r, &seen)
				got.Kind, got.Text = string(failure(t, err).Kind), reply.Text
				if seen.text != reply.Text {
					t.Errorf("the watcher was left with %q, and the reply is %q", seen.text, reply.Text)
				}
				if len(reply.Calls) == 0 {
					break
				}
				for _, call := range reply.Calls {
					if (call.Tool == "notes_read" || call.Tool == "notes_write") && isObject([]byte(call.Arguments)) {
						got.ToolRuns++
					}
				}
				r.History = answered(r.History, reply)
			}
			if err := c.Check(server, got); err != nil {
				t.Error(err)
			}
		})
	}
}

func eachAPI(t *testing.T, test func(t *testing.T, api string)) {
	for _, api := range apis {
		t.Run(api, func(t *testing.T) { test(t, api) })
	}
}

func TestTurnOnOneConnection(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		first := modeltest.Calls(modeltest.Say("One moment."), modeltest.Call("notes.write", `{"document":"é"}`), modeltest.Call("notes.read", ""))
		first.Reasoning, first.Usage = "private", chat.Usage{InputTokens: 5, OutputTokens: 6, CachedTokens: 4}
		server := script(first, modeltest.Reply{Text: "All done", Truncated: true})
		var peers []string
		c := serve(t, api, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			peers = append(peers, r.RemoteAddr)
			server.ServeHTTP(w, r)
		}))
		c.drain = time.Minute
		reply, err := ask(c, nil)
		if got := summary(t, reply, err); got != `One moment. notes_write({"document":"é"}) notes_read({})` || reply.Usage != first.Usage {
			t.Fatalf("got %q with %+v", got, reply.Usage)
		}
		r := Request{Model: c.cfg.Model, Skill: NewText(strings.Repeat("skill ", 100_000)), History: answered(hello, reply)}
		reply, err = c.Complete(t.Context(), r, nil)
		if got := summary(t, reply, err); got != "All done …" {
			t.Fatalf("got %q, %v", got, err)
		}
		if sent := server.Requests()[1]; !bytes.Equal(sent.Body, r.Body()) || !bytes.Contains(sent.Body, []byte("private")) {
			t.Error("the request is not Body(), or lacks the reasoning")
		}
		if peers[0] != peers[1] {
			t.Errorf("the connection was not reused: %v", peers)
		}
	})
}

func TestHTTP2(t *testing.T) {
	provider := script(modeltest.Say("a b"))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			provider.ServeHTTP(w, r)
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	c := New(Config{Model: chat.Model{Name: "m", Endpoint: server.URL + "/v1"}})
	defer c.Close()
	c.http.Transport.(*http.Transport).TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	if reply, err := ask(c, nil); reply.Text != "a b" {
		t.Errorf("got %q, %v", reply.Text, err)
	}
}

func TestSilenceIsRetried(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		t.Parallel()
		var calls atomic.Int32
		server := modeltest.New(func(ctx context.Context, _ modeltest.Request) modeltest.Reply {
			switch calls.Add(1) {
			case 1:
				<-ctx.Done() // not even headers
			case 2:
				return modeltest.Say("one two three four").SilentAfter(3)
			}
			return modeltest.Say("whole")
		})
		var seen screen
		reply, err := ask(serve(t, api, server, func(c *Config) { c.IdleTimeout, c.MaxRetries = 400*time.Millisecond, 9 }), &seen)
		if reply.Text != "whole" || seen.text != "whole" || seen.resets == 0 {
			t.Errorf("got %q, %v; the watcher has %+v", reply.Text, err, seen)
		}
	})
}

// endless sends first, and then a comment each millisecond until the client leaves.
func endless(first string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for text := first; r.Context().Err() == nil; text = ": busy\n\n" {
			_, _ = io.WriteString(w, text)
			_ = http.NewResponseController(w).Flush()
			time.Sleep(time.Millisecond)
		}
	}
}

func TestStreamsThatNeverClose(t *testing.T) {
	for name, body := range map[string]string{"after the marker": sse(textOf("a")) + "data: [DONE]\n", "after the finish": sse(textOf("a"), finishOf("stop"))} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if reply, err := ask(serve(t, "chat", endless(body)), nil); reply.Text != "a" {
				t.Errorf("got %q, %v", reply.Text, err)
			}
		})
	}
	t.Run("before any end", func(t *testing.T) {
		t.Parallel()
		c := serve(t, "chat", endless(""), func(c *Config) { c.IdleTimeout = 500 * time.Millisecond })
		c.deadline = time.Second
		_, err := ask(c, nil)
		wantAll(t, failure(t, err).Message, "unfinished after 1s")
	})
}

type cancelOnText struct {
	screen
	cancel func()
}

func (c *cancelOnText) Text(string) { c.cancel() }

func TestCancel(t *testing.T) {
	for name, reply := range map[string]modeltest.Reply{"streaming": modeltest.Say("a b").SilentAfter(1), "failing": modeltest.Fail(200, sse(textOf("a")))} {
		ctx, cancel := context.WithCancel(t.Context())
		c := serve(t, "chat", script(reply), func(c *Config) { c.RetryBase = time.Hour })
		if _, err := c.Complete(ctx, Request{History: hello}, &cancelOnText{cancel: cancel}); !errors.Is(err, context.Canceled) {
			t.Errorf("while %s: got %v, want the context's error", name, err)
		}
		cancel()
	}
}

func TestRetries(t *testing.T) {
	after := func(status int, wait string) modeltest.Reply {
		return modeltest.Reply{Status: status, Header: map[string]string{"Retry-After": wait}}
	}
	for _, c := range []struct {
		reply    modeltest.Reply
		requests int
		message  string
	}{
		{modeltest.Fail(503, ""), 3, "tried 3 times"},
		{modeltest.Reply{Status: 500, Body: `{"err`, Cut: true}, 3, "HTTP 500"},
		{modeltest.Reply{Status: 200, Body: "data: {", Cut: true}, 3, "connection"},
		{modeltest.Fail(400, `{"error":{"code":"tool_use_failed"}}`), 2, "malformed"},
		{modeltest.Fail(401, `{"error":"bad key `+testKey+`"}`), 1, "bad key [redacted]"},
		{after(429, "86400"), 1, "wait of 24h"},
		{after(402, "0.001"), 3, "credit"},
	} {
		server := script(c.reply)
		_, err := ask(serve(t, "chat", server), nil)
		wantAll(t, failure(t, err).Message, c.message)
		if server.Count() != c.requests {
			t.Errorf("%v took %d requests, want %d", err, server.Count(), c.requests)
		}
	}
}

func TestWaits(t *testing.T) {
	p := retryPolicy{cfg: &Config{MaxRetries: 99, RetryBase: time.Second}, last: &modelerr.Error{Retry: modelerr.Backoff}}
	for _, about := range []time.Duration{1, 2, 4, 8, 8} {
		if got := p.NextBackOff(); (got - about*time.Second).Abs() > about*time.Second/3 {
			t.Errorf("backoff is %s, want about %d s", got, about)
		}
	}
	if p.last.RetryAfter = time.Minute; p.NextBackOff() != time.Minute {
		t.Error("the provider's wait was not honoured")
	}
}

func TestFaultyConfig(t *testing.T) {
	for _, c := range []struct {
		name, url, key string
		kind           modelerr.Kind
		message        string
	}{
		{"", "", "", modelerr.Configuration, "[model] name or ORCHESTRATOR_MODEL"},
		{"m", "", "", modelerr.Credentials, "MY_KEY"},
		{"m", "https://API.openai.com/v1/", " \r\n", modelerr.Credentials, "MY_KEY"},
		{"m", "", "a\nb", modelerr.Credentials, "line break"},
		{"m", "localhost:8080", "", modelerr.Configuration, "base_url"},
	} {
		client := New(Config{Model: chat.Model{Name: c.name}, BaseURL: c.url, APIKey: c.key, APIKeyEnv: "MY_KEY"})
		client.http.Transport = noRequests{t}
		if _, err := ask(client, nil); failure(t, err).Kind != c.kind || !strings.Contains(err.Error(), c.message) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

type noRequests struct{ t *testing.T }

func (n noRequests) RoundTrip(r *http.Request) (*http.Response, error) {
	n.t.Errorf("a request was made to %s", r.URL)
	return nil, errors.ErrUnsupported
}

func TestOnlyConfiguredCredentialsAreSent(t *testing.T) {
	for _, name := range []string{"API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS"} {
		t.Setenv("OPENAI_"+name, "X-Ambient: ambient")
	}
	for key, want := range map[string]string{"": "", "key\r\n": "Bearer key"} {
		server := script(modeltest.Say("a"))
		if _, err := ask(serve(t, "chat", server, func(c *Config) { c.APIKey = key }), nil); err != nil {
			t.Fatal(err)
		}
		var all strings.Builder
		header := server.Requests()[0].Header
		_ = header.Write(&all)
		if header.Get("Authorization") != want || strings.Contains(all.String(), "ambient") {
			t.Errorf("with key %q the headers are\n%s", key, &all)
		}
	}
}

func TestBaseURLQueryIsSentAndNeverShown(t *testing.T) {
	c := serve(t, "chat", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.URL.String(), http.StatusNotFound)
	}), func(c *Config) { c.BaseURL = c.Model.Endpoint + "/?api-version=1&key=hidden-value" })
	_, err := ask(c, nil)
	wantAll(t, failure(t, err).Message, "/v1/chat/completions?api-version=1&key=[redacted]")
}

func TestRedirects(t *testing.T) {
	other := script(modeltest.Say("elsewhere"))
	elsewhere := httptest.NewServer(other)
	defer elsewhere.Close()
	_, err := ask(serve(t, "chat", http.RedirectHandler(elsewhere.URL+"/v1/chat/completions", http.StatusTemporaryRedirect)), nil)
	if e := failure(t, err); e.Kind != modelerr.Configuration || !strings.Contains(e.Message, elsewhere.URL) || other.Count() > 0 {
		t.Errorf("a redirect to another origin gave %v after %d requests there", err, other.Count())
	}

	mux := http.NewServeMux()
	mux.Handle("/v1/", http.RedirectHandler("/new/v1/chat/completions", http.StatusPermanentRedirect))
	mux.Handle("/new/", script(modeltest.Say("moved")))
	if reply, err := ask(serve(t, "chat", mux), nil); reply.Text != "moved" {
		t.Errorf("a redirect within the origin gave %q, %v", reply.Text, err)
	}
}

func TestModelPinnedAtAnotherEndpoint(t *testing.T) {
	server := script(modeltest.Say("a"))
	c := serve(t, "chat", server)
	for endpoint, want := range map[string]string{c.cfg.Model.Endpoint: "pinned", "http://old.example/v1": "test-model"} {
		_, err := c.Complete(t.Context(), Request{Model: chat.Model{Name: "pinned", Endpoint: endpoint}, History: hello}, nil)
		if sent := server.Requests(); err != nil || sent[len(sent)-1].Model != want {
			t.Errorf("pinned at %s: got %v, want a request for %s", endpoint, err, want)
		}
	}
}

func TestManyCallsAtOnce(t *testing.T) {
	const calls = 300
	var arrived, finished sync.WaitGroup
	arrived.Add(calls)
	c := serve(t, "chat", modeltest.New(func(_ context.Context, r modeltest.Request) modeltest.Reply {
		arrived.Done()
		arrived.Wait()
		return modeltest.Say(r.LastUser())
	}))
	for range calls {
		finished.Go(func() {
			text := mintID() + " " + mintID()
			if reply, err := c.Complete(t.Context(), Request{History: []chat.Message{{Role: chat.User, Text: text}}}, nil); reply.Text != text {
				t.Errorf("got %q, %v; want %q", reply.Text, err, text)
			}
		})
	}
	finished.Wait()
}
