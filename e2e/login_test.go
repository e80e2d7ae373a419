package e2e

import (
	"bufio"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"orchestrator/internal/harness"
	"orchestrator/internal/modeltest"
)

// fetched is the head of a reply whose body has been read.
type fetched struct {
	StatusCode int
	Header     http.Header
	Cookies    []*http.Cookie
}

// fetch makes one request to the daemon, with no cookie jar and no redirect. A form makes it a POST.
func (w *world) fetch(path, form string, headers ...string) (fetched, string) {
	w.t.Helper()
	req, err := http.NewRequestWithContext(w.t.Context(), http.MethodGet, w.URL+path, strings.NewReader(form))
	if err != nil {
		w.t.Fatal(err)
	}
	if form != "" {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		w.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return fetched{resp.StatusCode, resp.Header, resp.Cookies()}, string(body)
}

func (w *world) fetchStatus(path, form string, headers ...string) int {
	w.t.Helper()
	resp, _ := w.fetch(path, form, headers...)
	return resp.StatusCode
}

func (w *world) linkPath(headers ...string) string {
	w.t.Helper()
	return w.ok("console.link", in{}, headers...).Get("path").Str
}

// cookieFrom uses a link, and returns the header of its login.
func (w *world) cookieFrom(link string) []string {
	w.t.Helper()
	resp, body := w.fetch(link, "")
	if resp.StatusCode != http.StatusSeeOther {
		w.t.Fatalf("the link gave %d %s", resp.StatusCode, body)
	}
	pair, _, _ := strings.Cut(resp.Header.Get("Set-Cookie"), ";")
	return []string{"Cookie", pair}
}

var csrfInPage = regexp.MustCompile(`name="csrf" value="(\w+)"`)

func (w *world) csrfOf(cookie []string) string {
	w.t.Helper()
	_, page := w.fetch("/", "", cookie...)
	found := csrfInPage.FindStringSubmatch(page)
	if found == nil {
		w.t.Fatalf("no form in %.1000s", page)
	}
	return "csrf=" + found[1]
}

func TestLoginLinkWorksOnceAndLeavesNoSecret(t *testing.T) {
	w := start(t, once(say("Hi.")), "")
	want(t, "logged out", w.fetchStatus("/", ""), 401)
	want(t, "no such path, to a program", w.fetchStatus("/nothing", ""), 404)
	want(t, "no such path, to a browser", w.fetchStatus("/nothing", "", "Accept", "text/html"), 401)
	out, err := w.Command("console", "builds").Output()
	link, local := strings.CutPrefix(strings.TrimSpace(string(out)), w.URL)
	if err != nil || !local {
		t.Fatalf("%s, %v", out, err)
	}
	w.restart()
	head, err := http.Head(w.URL + link)
	if err != nil {
		t.Fatal(err)
	}
	head.Body.Close()
	resp, _ := w.fetch(link, "")
	want(t, "the page", resp.Header.Get("Location"), "/builds")
	c := resp.Cookies[0]
	want(t, "HttpOnly, Lax, Secure", []bool{c.HttpOnly, c.SameSite == http.SameSiteLaxMode, c.Secure}, "[true true false]")
	cookie := []string{"Cookie", c.Name + "=" + c.Value}
	w.restart()
	want(t, "a second use", w.fetchStatus(link, ""), 401)
	resp, _ = w.fetch("/", "", cookie...)
	want(t, "after a restart", resp.StatusCode, 200)
	contains(t, resp.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	for _, path := range []string{"/v1/call/tools.list", "/mcp"} {
		want(t, "the cookie on "+path, w.fetchStatus(path, "{}", cookie...), 401)
		want(t, "the cookie as a token on "+path, w.fetchStatus(path, "{}", "Authorization", "Bearer "+c.Value), 401)
	}

	keyed := w.linkPath("Idempotency-Key", "k")
	want(t, "a repeat", w.linkPath("Idempotency-Key", "k"), "")
	want(t, "a dry run", w.linkPath("Orch-Dry-Run", "true"), "")
	stored := []byte(w.ok("audit.list", in{}).Raw)
	contains(t, string(stored), "console.link")
	w.Kill()
	err = filepath.WalkDir(w.Dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path) // a directory has none
		stored = append(stored, data...)
		return err
	})
	want(t, "reading the data", err, nil)
	for _, secret := range []string{link, keyed, c.Value} {
		want(t, "a secret is stored", bytes.Contains(stored, []byte(secret[len(secret)-40:])), false)
	}
}

func TestLoginGivesABrowserNoCookieOnASharedName(t *testing.T) {
	w := start(t, once(say("Hi.")), "")
	const approval = "01JB3ZZZZZZZZZZZZZZZZZZZZZ"
	moved := func(link string) *url.URL {
		resp, _ := w.fetch(link, "", "Sec-Fetch-Mode", "navigate", "Cookie", "orchestrator-wanted="+approval)
		to, err := url.Parse(resp.Header.Get("Location"))
		want(t, "the address", err, nil)
		want(t, "a login on the shared name", slices.ContainsFunc(resp.Cookies, func(c *http.Cookie) bool { return c.Value != "" }), false)
		return to
	}
	link := w.linkPath()
	to := moved(link)
	want(t, to.Host, regexp.MustCompile(`^orchestrator-[0-9a-f]{20}\.localhost:\d+$`).MatchString(to.Host), true)
	resp, _ := w.fetch(to.RequestURI(), "", "Sec-Fetch-Mode", "navigate", "Host", to.Host)
	want(t, "the page", resp.Header.Get("Location"), "/approvals/"+approval)
	contains(t, resp.Header.Get("Set-Cookie"), "orchestrator-login-")
	want(t, "a used link tells the name", moved(link).Host, "")
	want(t, "the next login's name", moved(w.linkPath()).Host, to.Host)
	want(t, "a viewer shares it", moved(w.linkPath("Orch-Access", "viewer")).Host == to.Host, false)
}

func TestLoginHoldsItsTokensAccessAndEndsWithIt(t *testing.T) {
	w := start(t, once(say("Hi.")), "")
	w.fails(403, "viewer", "console.link", in{}, w.token("ci", "reporter")...)
	want(t, "offered to the model", w.ok("tools.list", in{}).Get(`tools.#(name=="console.link").agent`).Bool(), false)
	for _, page := range []string{"//example.com", `/\example.com`, "/\t/example.com", "https://example.com", "/a\r\nb"} {
		w.fails(400, "page", "console.link", in{"page": page})
	}
	want(t, "an admin's audit", w.fetchStatus("/audit", "", w.cookieFrom(w.linkPath())...), 200)
	want(t, "a lowered admin's", w.fetchStatus("/audit", "", w.cookieFrom(w.linkPath("Orch-Access", "viewer"))...), 403)
	w.post("hello")
	want(t, "its repository", w.fetchStatus("/sessions/s", "", w.cookieFrom(w.linkPath(w.token("near", "viewer", repo)...))...), 200)
	if status := w.fetchStatus("/sessions/s", "", w.cookieFrom(w.linkPath(w.token("far", "viewer", repo+"-2")...))...); status != 403 && status != 404 {
		t.Errorf("another repository's session gave %d", status)
	}
	for _, end := range []string{"rotate", "revoke"} {
		token := w.token(end, "operator")
		cookie, unused := w.cookieFrom(w.linkPath(token...)), w.linkPath(token...)
		want(t, "before "+end, w.fetchStatus("/", "", cookie...), 200)
		w.ok("tokens."+end, in{"name": end})
		want(t, "after "+end, []int{w.fetchStatus("/", "", cookie...), w.fetchStatus(unused, "")}, "[401 401]")
	}
}

func TestLoginChecksHostOriginAndForm(t *testing.T) {
	w := start(t, once(say("Hi.")), "[orchestrator]\npublic_url = \"https://ops.example.com/\"")
	link := w.ok("console.link", in{})
	want(t, "the link", link.Get("url").Str, "https://ops.example.com"+link.Get("path").Str)
	want(t, "a link under another name", w.fetchStatus(link.Get("path").Str, "", "Host", "other.example.com"), 403)
	resp, _ := w.fetch(link.Get("path").Str, "", "Host", "ops.example.com")
	contains(t, resp.Header.Get("Set-Cookie"), "__Host-", "Secure")
	cookie := w.cookieFrom(w.linkPath())
	for host, status := range map[string]int{"OPS.example.com:443": 200, "localhost:9": 200, "[::1]:9": 200, "other.example.com": 403, "localhost.example.com": 403} {
		want(t, host, w.fetchStatus("/", "", append(cookie, "Host", host)...), status)
	}
	form := w.csrfOf(cookie)
	want(t, "no csrf field", w.fetchStatus("/logout?"+form, "a=b", cookie...), 403)
	want(t, "another login's", w.fetchStatus("/logout", w.csrfOf(w.cookieFrom(w.linkPath())), cookie...), 403)
	want(t, "another origin", w.fetchStatus("/logout", form, append(cookie, "Origin", "https://other.example.com")...), 403)
	want(t, "another port", w.fetchStatus("/logout", form, append(cookie, "Sec-Fetch-Site", "same-site")...), 403)
	want(t, "a large form", w.fetchStatus("/logout", form+"&a="+strings.Repeat("x", 2<<20), cookie...), 413)
	want(t, "through the proxy", w.fetchStatus("/logout", form, append(cookie, "Origin", "https://ops.example.com")...), 303)
	w.restart()
	want(t, "after logout", w.fetchStatus("/", "", cookie...), 401)
}

func TestLoginLandsOnTheApprovalAndSparesOtherDaemons(t *testing.T) {
	w := start(t, once(call("notes_write", `{"document":"x"}`)), "[orchestrator]\napprovals = [\"notes.write\"]")
	other := prepare(t, modeltest.New(once(say("Hi."))), "")
	other.restart()
	id := w.post("go").Get("pendingApprovals.0.id").Str
	browser := harness.NewVisitor()
	visit := func(address string) harness.Page {
		page, err := browser.Visit(t.Context(), address, nil)
		if err != nil {
			t.Fatal(err)
		}
		return page
	}
	visit(other.URL + other.linkPath())
	contains(t, visit(w.URL+"/approvals/"+id).HTML, "orchestrator console "+id)
	want(t, "the first login", visit(w.URL+w.linkPath()).URL.Path, "/approvals/"+id)
	want(t, "the next", visit(w.URL+w.linkPath()).URL.Path, "/")
	out, _ := w.Command("console", strings.ToLower(id[:12])).Output()
	last := visit(strings.TrimSpace(string(out)))
	want(t, "by a prefix", last.URL.Path, "/approvals/"+id)
	want(t, "cookies", len(browser.Jar.Cookies(last.URL)), 2)
	want(t, "both daemons", []int{last.Status, visit(other.URL).Status}, "[200 200]")
}

// selfSigned writes cert.pem and key.pem for a name, and returns what a client needs to trust them.
func selfSigned(t *testing.T, dir, name string) *tls.Config {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	want(t, "making a key", err, nil)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	want(t, "signing", err, nil)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	want(t, "encoding the key", err, nil)
	chain := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	want(t, "cert.pem", os.WriteFile(filepath.Join(dir, "cert.pem"), chain, 0o600), nil)
	want(t, "key.pem", os.WriteFile(filepath.Join(dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600), nil)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)
	return &tls.Config{RootCAs: roots, ServerName: name}
}

func TestListeningBeyondLoopbackTakesTLSOrAProxy(t *testing.T) {
	t.Parallel()
	w := prepare(t, modeltest.New(once(say("Hi."))), "")
	serve := func(args ...string) []string {
		return append([]string{"serve", "--http", "127.0.0.1:0", "--nats", "127.0.0.1:0"}, args...)
	}
	for args, words := range map[string]string{"--http 0.0.0.0:0": "--behind-proxy", "--http :0": "tls_cert", "--nats 0.0.0.0:0": "--nats",
		"--tls-cert cert.pem": "--tls-key", "--tls-cert none.pem --tls-key none.pem": "none.pem"} {
		out, err := w.Command(serve(strings.Fields(args)...)...).CombinedOutput()
		want(t, args, err, "exit status 1")
		contains(t, string(out), words)
	}
	w.Args = []string{"--http", "0.0.0.0:0", "--behind-proxy"}
	w.restart()
	resp, _ := w.fetch(w.linkPath(), "", "X-Forwarded-Proto", "https")
	contains(t, resp.Header.Get("Set-Cookie"), "__Host-", "Secure")
	w.Kill()

	trust := selfSigned(t, w.Dir, "ops.example.com")
	want(t, "the config", os.WriteFile(filepath.Join(w.Dir, "tls.toml"), []byte("[server]\ntls_cert = \"cert.pem\"\ntls_key = \"key.pem\"\n"), 0o600), nil)
	want(t, "removing client.json", os.Remove(filepath.Join(w.DataDir(), "client.json")), nil)
	secure := w.Command(serve("--config", "tls.toml", "--http", "0.0.0.0:0", "--nats", "0.0.0.0:0")...)
	log, err := secure.StderrPipe()
	if err != nil || secure.Start() != nil {
		t.Fatal("the daemon did not start", err)
	}
	defer func() { _, _ = secure.Process.Kill(), secure.Wait() }()
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "msg=ready"); {
		if !lines.Scan() {
			t.Fatal("the daemon ended")
		}
	}
	want(t, "client.json", w.Ready(), nil)
	address, err := w.ConsoleLink()
	if err != nil {
		t.Fatal(err)
	}
	link, _ := url.Parse(address)
	want(t, "the link's host", link.Scheme+" "+link.Hostname(), "https ops.example.com")
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, w.URL+link.RequestURI(), nil)
	req.Host = link.Host
	overTLS, err := (&http.Transport{TLSClientConfig: trust}).RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	overTLS.Body.Close()
	contains(t, overTLS.Header.Get("Set-Cookie"), "__Host-", "Secure")

	nc, err := nats.Connect(w.NATSURL, nats.Token(w.Token), nats.Secure(trust))
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	_, err = nc.Request("orch.call.tools.list", nil, time.Minute)
	want(t, "a call over NATS", err, nil)
	want(t, "NATS requires TLS", nc.TLSRequired(), true)

	file := filepath.Join(w.DataDir(), "client.json")
	data, _ := os.ReadFile(file)
	want(t, "changing the pin", os.WriteFile(file, bytes.Replace(data, []byte(w.CertificateSHA256), []byte("00"), 1), 0o600), nil)
	out, _ := w.Command("console").CombinedOutput()
	contains(t, string(out), "not the one in client.json")
}
