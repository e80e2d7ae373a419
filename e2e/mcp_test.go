package e2e

import (
	"bufio"
	"cmp"
	stdjson "encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"orchestrator/internal/model"
)

// agent is an MCP client, as a coding agent would be.
type agent struct {
	*mcp.ClientSession
	t *testing.T
}

func (w *world) mcpOver(transport mcp.Transport) agent {
	w.t.Helper()
	s, err := mcp.NewClient(&mcp.Implementation{Name: "Test \x1b[31mAgent\n", Version: "1"}, nil).Connect(w.t.Context(), transport, nil)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { s.Close() })
	return agent{s, w.t}
}

func (w *world) mcpStdio(args ...string) agent {
	return w.mcpOver(&mcp.CommandTransport{Command: w.Command(append([]string{"mcp"}, args...)...)})
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

func (w *world) mcpHTTP(token, query string) agent {
	return w.mcpOver(&mcp.StreamableClientTransport{Endpoint: w.URL + "/mcp?" + query, HTTPClient: &http.Client{Transport: bearer(token)}})
}

// try returns a tool's result or its failure body.
func (a agent) try(op, input string, meta mcp.Meta) (body gjson.Result, ok bool) {
	a.t.Helper()
	r, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: model.WireName(op), Arguments: stdjson.RawMessage(input), Meta: meta})
	if err != nil {
		a.t.Fatalf("%s: %v", op, err)
	}
	body = gjson.Parse(r.Content[0].(*mcp.TextContent).Text)
	want(a.t, op+"'s structured content", r.StructuredContent, body.Value())
	return body, !r.IsError
}

// ends checks how a call ends: "ok", or a failure's code or kind.
func (a agent) ends(end, op, input string, meta mcp.Meta) gjson.Result {
	a.t.Helper()
	body, ok := a.try(op, input, meta)
	got := "ok"
	if !ok {
		got = cmp.Or(body.Get("code").Str, body.Get("kind").Str)
	}
	want(a.t, op+" gave "+body.Raw, got, end)
	return body
}

func (a agent) tools() gjson.Result {
	a.t.Helper()
	listed, err := a.ListTools(a.t.Context(), nil)
	if err != nil {
		a.t.Fatal(err)
	}
	data, _ := stdjson.Marshal(listed.Tools)
	return gjson.ParseBytes(data)
}

func TestMCPTakesACheckoutForItsRepository(t *testing.T) {
	w := start(t, once(say("Done.")), "")
	dir := t.TempDir()
	if out, err := exec.Command("sh", "-ec", `git init "$0"; git -C "$0" remote add origin "$1"`, dir, repo).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	w.mcpStdio("--repo", dir).ends("ok", "notes.write", `{"document":"by path"}`, nil)
	want(t, "the origin's notes", w.ok("notes.read", in{"repo": repo}).Get("document").Str, "by path")
}

func TestMCPServesTheToolsWithinItsBinding(t *testing.T) {
	w := start(t, once(say("Done.")), "")
	var names []string
	for _, name := range w.ok("tools.list", in{}).Get("tools.#(agent==true)#.name").Array() {
		names = append(names, model.WireName(name.Str))
	}
	owner := w.ok("tokens.list", in{}).Get("tokens.0.name").Str
	for face, open := range map[string]func(repo string, approves bool) agent{
		"stdio": func(repo string, approves bool) agent {
			return w.mcpStdio("--repo", repo, fmt.Sprint("--client-approves=", approves))
		},
		"http": func(repo string, approves bool) agent {
			return w.mcpHTTP(w.Token, fmt.Sprint("repo=", url.QueryEscape(repo), "&client-approves=", approves))
		},
	} {
		repo := repo + face
		a := open("git@github.com:Acme/Widgets"+face+".git", false)
		tools := a.tools()
		want(t, "tools", tools.Get("#.name").Array(), names)
		want(t, "schemas with repo", tools.Get("#.inputSchema.properties.repo").Raw, "[]")
		want(t, "a read's hint", tools.Get(`#(name=="notes_read").annotations.readOnlyHint`), true)
		want(t, "a control's hint", tools.Get(`#(name=="builds_control").annotations.destructiveHint`), true)
		want(t, "a harmless write's hint", tools.Get(`#(name=="tickets_create").annotations.destructiveHint`).Raw, false)
		_, err := a.CallTool(t.Context(), &mcp.CallToolParams{Name: "tokens_list"})
		contains(t, fmt.Sprint(err), `there is no tool "tokens_list"`)
		a.ends("validation", "notes.read", `{"repo":"https://github.com/acme/other"}`, nil)
		a.ends("too-large", "notes.write", `{"document":"`+strings.Repeat("x", 17<<10)+`"}`, nil)

		const note = `{"document":"Hello."}`
		want(t, "a dry run", a.ends("ok", "notes.write", note, mcp.Meta{"orchestrator/dry-run": true}).Get("dryRun"), true)
		a.ends("validation", "notes.write", note, mcp.Meta{"orchestrator/dryRun": true})
		key := mcp.Meta{"orchestrator/idempotency-key": face}
		for range 2 {
			want(t, "revision", a.ends("ok", "notes.write", note, key).Get("revision"), 1)
		}
		w.fails(409, "other input", "notes.write", in{"repo": repo + "2", "document": "Hello."}, "Idempotency-Key", face)
		want(t, "the key over HTTP", w.ok("notes.write", in{"repo": repo, "document": "Hello."}, "Idempotency-Key", face).Get("revision"), 1)
		contains(t, w.ok("notes.read", in{"repo": repo}).Raw, `{"kind":"agent","id":"`+owner+`","via":"mcp:Test-Agent"}`)

		const release = `{"id":"T-1","state":"ready"}`
		a.ends("ok", "tickets.create", `{"title":"Fix it"}`, nil)
		a.ends("approval-required", "tickets.move", release, nil)
		a.ends("approval-required", "tickets.create", `{"title":"And this","state":"ready"}`, nil)
		a.ends("validation", "tickets.move", release, mcp.Meta{"orchestrator/client-approves": true})
		want(t, "state", w.ok("tickets.get", in{"repo": repo, "id": "T-1"}).Get("ticket.state"), "triage")
		want(t, "state", open(repo, true).ends("ok", "tickets.move", release, nil).Get("ticket.state"), "ready")
	}

	token := w.ok("tokens.create", in{"name": "reader", "level": "viewer", "repos": []string{repo}}).Get("token").Str
	reader := w.mcpHTTP(token, "")
	reader.ends("auth", "notes.read", `{"repo":"https://github.com/acme/other"}`, nil)
	for _, a := range []agent{reader, w.mcpStdio("--access", "viewer")} {
		want(t, "a viewer's writes", a.tools().Get("#(annotations.readOnlyHint==false)#").Raw, "[]")
		a.ends("ok", "notes.read", `{"repo":"`+repo+`"}`, nil)
		a.ends("auth", "notes.write", `{"repo":"`+repo+`","document":"x"}`, nil)
	}
}

func TestMCPOverHTTPWithAnOlderClient(t *testing.T) {
	w := start(t, once(say("Done.")), "")
	post := func(query, body string, headers ...string) (int, string, http.Header) {
		t.Helper()
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, w.URL+"/mcp"+query, strings.NewReader(body))
		req.Header = http.Header{"Authorization": {"Bearer " + w.Token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		for i := 0; i < len(headers); i += 2 {
			req.Header.Set(headers[i], headers[i+1])
		}
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		data, _ := io.ReadAll(res.Body)
		return res.StatusCode, string(data), res.Header
	}
	const write = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"notes_write","arguments":{"repo":"` + repo + `","document":"x"}}}`
	for _, c := range []struct {
		status             int
		words, query, body string
		headers            []string
	}{
		{401, "unauthenticated", "", write, []string{"Authorization", ""}},
		{400, "is empty", "?repo=", write, nil},
		{400, "unknown parameter", "?rep=x", write, nil},
		{400, "true or false", "?client-approves=yes", write, nil},
		{413, "too-large", "", strings.Repeat(" ", 9<<20), nil},
		{413, "batch", "", "[" + strings.Repeat(write+",", 32) + write + "]", nil},
		{200, `"dryRun":true`, "", write, []string{"Orch-Dry-Run", "true"}},
	} {
		status, body, _ := post(c.query, c.body, c.headers...)
		want(t, c.words, status, c.status)
		contains(t, body, c.words)
	}
	want(t, "writes", w.notes().Get("revision").Raw, "null")

	_, _, header := post("", oldHello)
	w.restart()
	post("", write, "Mcp-Session-Id", header.Get("Mcp-Session-Id"), "Mcp-Protocol-Version", "2025-06-18")
	contains(t, w.notes().Raw, `"via":"mcp:old-client"`)
}

const oldHello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"old client","version":"1"}}}`

func TestMCPOnStdioOutlivesTheDaemon(t *testing.T) {
	w := start(t, once(say("Done.")), "")
	w.Kill()
	cmd := w.Command("mcp", "--json", "--repo", repo)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	lines := bufio.NewScanner(stdout)
	ask := func(request string) string {
		fmt.Fprintln(stdin, request)
		lines.Scan()
		return lines.Text()
	}
	const write = `{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"notes_write","arguments":{"document":"x"}}}`
	contains(t, ask(oldHello), `"name":"orchestrator"`)
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	contains(t, ask(`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`), `"error"`, "orchestrator serve")
	contains(t, ask(write), `"isError":true`, "orchestrator serve")
	for revision := 1; revision <= 2; revision++ {
		w.restart()
		want(t, "revision", gjson.Get(ask(write), "result.structuredContent.revision"), revision)
	}
	contains(t, w.notes().Raw, `"via":"mcp:old-client"`)
	stdin.Close()
	want(t, "more on stdout", lines.Scan(), false)
	want(t, "exit", cmd.Wait(), nil)
}
