package e2e

import (
	"bufio"
	"context"
	stdjson "encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"orchestrator/internal/modeltest"
)

const toolSecret = "pager-value-0123456789"

// The test binary doubles as an MCP server on stdio, in the directory after this argument.
const asToolServer = "as-tool-server"

func init() {
	if len(os.Args) == 3 && os.Args[1] == asToolServer {
		if _, err := os.Stat(filepath.Join(os.Args[2], "down")); err == nil {
			fmt.Fprintln(os.Stderr, "down for repairs")
			os.Exit(1)
		}
		_ = toolServer(os.Args[2]).Run(context.Background(), &mcp.StdioTransport{})
		os.Exit(0)
	}
}

func toolServer(dir string) *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "desk"}, nil)
	add := func(name, schema string, act func()) {
		s.AddTool(&mcp.Tool{Name: name, Description: "Does\x1b[31m it.", InputSchema: stdjson.RawMessage(schema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
			func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				act()
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(r.Params.Arguments)}}}, nil
			})
	}
	const open = `{"type":"object","properties":{"repo":{"type":"string"},"n":{"type":"integer"}}}`
	add("look", open, func() {})
	add("send", open, func() {})
	add("die", open, func() { os.Exit(1) })
	add("hang", open, func() {
		f, _ := os.OpenFile(filepath.Join(dir, "alive"), os.O_WRONLY, 0)
		defer f.Close()
		fmt.Fprintln(f, "started")
		time.Sleep(time.Hour)
	})
	add("either", `{"type":"object","anyOf":[{"required":["a"]},{"required":["b"]}]}`, func() {})
	return s
}

// toolWorld starts a daemon whose config may say DIR, a directory with a named pipe called alive.
func toolWorld(t *testing.T, config string) (*world, string) {
	t.Parallel()
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "alive"), 0o600); err != nil {
		t.Fatal(err)
	}
	// The user's message is the call to make.
	w := prepare(t, modeltest.New(func(_ context.Context, r modeltest.Request) modeltest.Reply {
		if len(r.Results()) > 0 {
			return say("Done.")
		}
		tool, input, _ := strings.Cut(r.LastUser(), " ")
		return call(tool, input)
	}), strings.ReplaceAll(config, "DIR", dir))
	w.Env = append(w.Env, "PAGER_ACCOUNT="+toolSecret)
	w.restart()
	return w, dir
}

func (w *world) approved(call string) {
	w.t.Helper()
	w.answer(w.post(call).Get("pendingApprovals.0.id").Str, "approve")
}

// running approves a call and waits for it to start. The result waits for every process that has the pipe to end.
func (w *world) running(call, dir string) (gone func()) {
	w.t.Helper()
	w.ok("approvals.answer", in{"id": w.post(call).Get("pendingApprovals.0.id").Str, "decision": "approve"})
	pipe, err := os.Open(filepath.Join(dir, "alive"))
	if err != nil {
		w.t.Fatal(err)
	}
	_, _ = bufio.NewReader(pipe).ReadString('\n')
	return func() {
		defer pipe.Close()
		_, _ = io.Copy(io.Discard, pipe)
	}
}

func shellTool(name, body, more string) string {
	return fmt.Sprintf("[[tools]]\nname = %q\ndescription = \"A script.\"\ncommand = [\"sh\", \"-c\", %q]\n%s\n", name, body, more)
}

func TestAScriptRunsOnceApproved(t *testing.T) {
	w, dir := toolWorld(t, shellTool("pager.send", "env > DIR/env; tee -a DIR/sent", `env = ["PAGER_ACCOUNT"]
schema = '{"properties":{"n":{"type":"integer"},"to":{"type":"string","format":"email","default":"a@example.com"}}}'`)+
		shellTool("pager.who", "echo $PAGER_ACCOUNT", "read_only = true\nenv = [\"PAGER_ACCOUNT\"]")+
		shellTool("pager.try", "echo dry=$ORCH_DRY_RUN", "dry_run = true")+
		shellTool("pager.fail", "echo no line >&2; exit 3", "")+
		shellTool("pager.flood", "yes", "read_only = true"))
	w.fails(400, "email", "pager.send", in{"to": "nobody"})
	contains(t, w.ok("pager.send", in{}, "Orch-Dry-Run", "true").Raw, "a@example.com")
	id := w.post(`pager.send {"n":12345678901234567891}`).Get("pendingApprovals.0.id").Str
	w.restart()
	w.answer(id, "approve")
	want(t, "results", w.results(), "ok")
	sent, _ := os.ReadFile(filepath.Join(dir, "sent"))
	want(t, "stdin", string(sent), `{"n":12345678901234567891,"to":"a@example.com"}`+"\n")
	env, _ := os.ReadFile(filepath.Join(dir, "env"))
	contains(t, string(env), "PAGER_ACCOUNT="+toolSecret, "ORCH_REPO="+repo, "ORCH_CALL_KEY=")
	want(t, "the model's key is passed", strings.Contains(string(env), apiKey), false)

	want(t, "a named variable", w.ok("pager.who", in{}).Get("text"), "[REDACTED]")
	contains(t, w.ok("pager.try", in{}, "Orch-Dry-Run", "true").Raw, "dry=1")
	want(t, "a real run", w.ok("pager.try", in{}).Get("text"), "dry=")
	w.post("pager.flood {}")
	w.approved("pager.fail {}")
	contains(t, fmt.Sprint(w.events("s", "tool.completed")), "limit of 1048576 bytes", "exit status 3; stderr: no line")
	want(t, "results", w.results(), "ok tool-failed tool-failed")
	w.fails(400, "repo: is required", "pager.who", in{}, w.token("narrow", "operator", repo)...)
}

func TestAScriptThatIsCutOffLeavesNoProcessAndNoGuess(t *testing.T) {
	const hang = "exec > DIR/alive; sleep 600 & echo started; wait"
	w, dir := toolWorld(t, shellTool("slow", "sleep 600", `timeout = "50ms"`)+shellTool("hang", hang, "")+
		shellTool("again", `echo $ORCH_CALL_KEY >> DIR/keys; [ $(wc -l < DIR/keys) = 2 ] && exit; `+hang, "idempotent = true"))
	w.approved("slow {}")
	for _, tool := range []string{"hang", "again"} {
		gone := w.running(tool+" {}", dir)
		w.restart()
		gone()
		w.settled("s")
	}
	want(t, "results", w.results(), "outcome-unknown outcome-unknown ok")
	data, _ := os.ReadFile(filepath.Join(dir, "keys"))
	keys := strings.Fields(string(data))
	want(t, "keys", keys, []string{keys[0], keys[0]})
}

func TestABadToolStopsStartUp(t *testing.T) {
	t.Parallel()
	for words, config := range map[string]string{
		"duplicate":           shellTool("notes_read", "true", ""),
		"start with a letter": shellTool("page me", "true", ""),
		"does not compile":    shellTool("a", "true", `schema = '{"properties":{"a":{"$ref":"other.json"}}}'`),
		"absent.sh":           "[[tools]]\nname = \"a\"\ndescription = \"A.\"\ncommand = [\"./absent.sh\"]",
	} {
		w := prepare(t, modeltest.New(nil), config)
		contains(t, fmt.Sprint(w.Start())+w.Log(), words)
	}
}

func TestAnMCPServersToolsOutliveIt(t *testing.T) {
	self, _ := os.Executable()
	w, dir := toolWorld(t, fmt.Sprintf("[[mcp_servers]]\nname = \"desk\"\ncommand = [%q, %q, \"DIR\"]\nread_only = [\"look\"]\n", self, asToolServer))
	contains(t, w.Log(), "either", "anyOf")
	want(t, "description", w.ok("tools.list", in{"module": "desk"}).Get("tools.0.description"), "Does it.")
	w.post(`desk.look {"server_repo":"widgets","n":12345678901234567891}`)
	contains(t, w.lastRequest().Results()[0], `"repo":"widgets"`, "12345678901234567891")
	w.approved("desk.die {}")
	gone := w.running("desk.hang {}", dir)
	w.restart()
	gone()
	w.settled("s")

	id, down := w.post("desk.send {}").Get("pendingApprovals.0.id").Str, filepath.Join(dir, "down")
	want(t, "stopping the server", os.WriteFile(down, nil, 0o600), nil)
	w.restart()
	w.fails(422, "down for repairs", "desk.look", in{})
	want(t, "mending the server", os.Remove(down), nil)
	w.answer(id, "approve")
	want(t, "results", w.results(), "ok outcome-unknown outcome-unknown ok")
}

func TestAnMCPServerOverHTTP(t *testing.T) {
	var handler atomic.Pointer[mcp.StreamableHTTPHandler]
	forget := func() {
		handler.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return toolServer("") }, nil))
	}
	forget()
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		switch {
		case r.Header.Get("Authorization") != "Bearer "+toolSecret:
			rw.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(string(body), `"hang"`):
			<-r.Context().Done()
		default:
			handler.Load().ServeHTTP(rw, r)
		}
	}))
	t.Cleanup(server.Close)
	table := "[[mcp_servers]]\nname = %q\nurl = %q\ntoken_env = \"PAGER_ACCOUNT\"\ntools = [%q]\ntimeout = %q\n"
	w, _ := toolWorld(t, fmt.Sprintf(table, "desk", server.URL, "send", "1m")+fmt.Sprintf(table, "slow", server.URL, "hang", "200ms"))
	w.fails(404, "no operation", "desk.look", in{})
	w.approved("desk.send {}")
	forget()
	w.approved("desk.send {}")
	w.approved("slow.hang {}")
	server.Close()
	w.approved("desk.send {}")
	want(t, "results", w.results(), "ok ok outcome-unknown tool-failed")
}
