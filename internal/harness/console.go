package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
)

// ConsoleLink runs `orchestrator console`, with more of the environment, and returns the link that it prints.
func (d *Daemon) ConsoleLink(env ...string) (string, error) {
	var stderr strings.Builder
	cmd := d.Command("console", "--json")
	cmd.Env, cmd.Stderr = append(cmd.Env, env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("orchestrator console: %w\n%s", err, &stderr)
	}
	return gjson.GetBytes(out, "url").Str, nil
}

// Visitor uses the console as a browser without script does. It keeps cookies and follows redirects.
type Visitor struct{ *http.Client }

// NewVisitor returns one that is not logged in.
func NewVisitor() Visitor {
	jar, _ := cookiejar.New(nil) // it fails only on options
	return Visitor{&http.Client{Jar: jar, Transport: client.Transport}}
}

// Page is the last response to a visit.
type Page struct {
	Status int
	URL    *url.URL
	Header http.Header
	HTML   string
}

// Visit gets an address or, given a form, posts to it from the same origin.
func (v Visitor) Visit(ctx context.Context, address string, form url.Values) (Page, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, strings.NewReader(form.Encode()))
	if err != nil {
		return Page{}, err
	}
	if form != nil {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("Origin", req.URL.Scheme+"://"+req.URL.Host)
	}
	resp, err := v.Do(req)
	if err != nil {
		return Page{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Page{resp.StatusCode, resp.Request.URL, resp.Header, string(body)}, err
}
