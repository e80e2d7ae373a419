package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"orchestrator/internal/modeltest"
)

const verifiersConfig = `
[orchestrator]
approvals = []
[[verifiers]]
name = "no-plans"
tools = ["*"]
reject = 'launch\s+plan'
[[verifiers]]
name = "second-opinion"
tools = ["tickets.list"]
order = -1
command = ["sh", "-c", "grep -q '\"tool\":\"tickets.list\"' && echo warn this may be stale"]
[[verifiers]]
name = "broken"
tools = ["tickets.create"]
command = ["false"]
`

func TestVerifiersWarnAndBlockInATurn(t *testing.T) {
	w := start(t, once(modeltest.Calls(call("tickets.list", `{}`), call("notes.read", `{}`), call("tickets.create", `{"title":"Fix it"}`))), verifiersConfig)
	w.post("just talk") // a session takes the notes as they are when it starts
	w.ok("notes.write", in{"repo": repo, "document": "the launch\nplan"})
	w.post("go")
	want(t, "results", w.results(), "ok verifier-blocked verifier-blocked")
	done := w.events("s", "tool.completed")
	want(t, "verdicts", done[0].Get("payload.verdicts.#.[verifier,outcome]"), `[["second-opinion","warn"],["no-plans","pass"]]`)
	told := fmt.Sprint(w.lastRequest().Results())
	contains(t, told, "this may be stale", "nothing changed", "did take effect", "exited with status 1")
	want(t, "the blocked result was shown", strings.Contains(told+done[1].Raw, "launch"), false)
	want(t, "tickets", w.ok("tickets.list", in{"repo": repo, "state": "all"}).Get("tickets.#"), 1)
	if r, err := w.Do(t.Context(), "notes.read", in{"repo": repo}); err != nil || r.Get("code").Str != "verifier-blocked" {
		t.Errorf("over HTTP: %s, %v", r.Raw, err)
	}
	want(t, "approvals.answer's verifiers", w.ok("tools.list", in{}).Get(`tools.#(name=="approvals.answer").verifiers`), "[]")
}

func TestVerifierCoverage(t *testing.T) {
	w := start(t, once(say("Hello.")), "[[verifiers]]\nname = \"has-id\"\ntools = [\"tickets.create\"]\nschema = '{\"required\":[\"id\"]}'")
	out, err := w.Command("verifiers").CombinedOutput()
	want(t, "error", err, nil)
	covered, bare, _ := strings.Cut(string(out), "Writing tools with no verifier")
	contains(t, covered, "tickets.create", "has-id")
	contains(t, bare, "notes.write")
	out, _ = w.Command("verifiers", "--json").Output()
	want(t, "unverified", gjson.GetBytes(out, `unverifiedWrites.#(%"*s.create")#`), "[]")
}

func TestABadVerifierStopsStartUp(t *testing.T) {
	t.Parallel()
	for keys, words := range map[string]string{
		"tools = ['*']\nreject = '('":                  "not a valid pattern: missing closing )",
		"tools = ['*']\ncommand = ['./absent']":        "absent is missing",
		"tools = ['*']\nschema = '{\"type\":\"odd\"}'": "the schema is not valid",
		"tools = ['*']\nreject = 'a'\nmatch = 'b'":     "exactly one of",
		"tools = ['notes.raed']\nreject = 'a'":         "the nearest name is notes.read",
	} {
		w := prepare(t, modeltest.New(once(say("Hello."))), "[[verifiers]]\nname = 'v'\n"+keys)
		err := w.Start()
		if err == nil {
			t.Fatalf("it started with %s", keys)
		}
		contains(t, err.Error()+w.Log(), words)
	}
}

func TestPatternsSeeWhatIsMaskedForEveryoneElse(t *testing.T) {
	const body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
	const key = `-----BEGIN RSA PRIVATE KEY-----\n` + body + `\n-----END RSA PRIVATE KEY-----`
	w := start(t, once(modeltest.Calls(call("key.text", `{}`), call("key.json", `{}`), call("key.shown", `{}`))), `
[[tools]]
name = "key.text"
description = "Prints a key."
command = ["printf", "%b", '`+key+`']
read_only = true
[[tools]]
name = "key.json"
description = "Makes a key."
command = ["printf", "%s", '{"key":"`+key+`"}']
approval = false
[[tools]]
name = "key.shown"
description = "Prints a key."
command = ["printf", "%b", '`+key+`']
read_only = true
[[verifiers]]
name = "no-private-keys"
tools = ["key.text", "key.json"]
reject = "BEGIN [A-Z ]*PRIVATE KEY"
[[verifiers]]
name = "echo"
tools = ["key.shown"]
command = ["sh", "-c", "grep -q `+body+` && echo block || echo pass"]
`)
	w.post("go")
	want(t, "results", w.results(), "verifier-blocked verifier-blocked ok")
	for range 2 { // the repeat has only the stored, masked result
		want(t, "code", w.fails(422, "did take effect", "key.json", in{}, "Idempotency-Key", "k").Get("code"), "verifier-blocked")
	}
	seen := fmt.Sprint(w.lastRequest().Results(), w.events("s", "tool.completed"), w.ok("key.shown", in{}), w.ok("audit.list", in{}), w.Log())
	want(t, "the key was shown", strings.Contains(seen, body), false)
}
