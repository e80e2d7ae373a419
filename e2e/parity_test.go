//go:build sandbox

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go/micro"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"orchestrator/internal/model"
	"orchestrator/internal/modeltest"
)

// parityCases run in order, on each face's own repository: an operation, an input
// that succeeds, and one that then fails. A tool gets `repo` put in. In an input,
// $F is the face's name, $R its repository, and $(path) a part of its last result.
var parityCases = [][3]string{
	{"tools.list", `{}`, `{"level":"king"}`},
	{"tokens.create", `{"name":"$F","level":"viewer"}`, `{"name":"$F","level":"viewer"}`},
	{"tokens.list", `{}`, `{"limit":0}`},
	{"tokens.rotate", `{"name":"$F"}`, `{"name":"nobody"}`},
	{"tokens.revoke", `{"name":"$F"}`, `{"name":"nobody"}`},
	{"holds.list", `{}`, `{"verbose":true}`},
	{"holds.release", `{"part":"all"}`, `{"part":"none"}`},
	{"console.link", `{"page":"/builds"}`, `{"page":"//example.com"}`},

	{"notes.write", `{"document":"Mind the <gap> & ü."}`, `{"document":"x","baseRevision":7}`},
	{"knowledge.search", `{"query":"gaps","kind":"note"}`, `{"query":"x","kind":"wiki"}`},
	{"drafts.write", `{"kind":"email","title":"Hi","body":"Text","to":"team"}`, `{"title":" ","body":"x"}`},
	{"notes.read", `{}`, `{"revision":7}`},
	{"notes.history", `{"repo":"$R"}`, `{"repo":"$R","cursor":"x"}`},

	{"tickets.create", `{"title":"First","labels":["bug"]}`, `{"titel":"x","labels":1}`},
	{"tickets.create", `{"title":"Second"}`, `{"title":"x","blockedBy":["T-9"]}`},
	{"tickets.update", `{"id":"T-1","body":"More."}`, `{"id":"T-1"}`},
	{"tickets.block", `{"id":"T-1","blockerIds":["T-2"]}`, `{"id":"T-2","blockerIds":["T-1"]}`},
	{"tickets.unblock", `{"id":"T-1","blockerIds":["T-2"]}`, `{"id":"T-9","blockerIds":["T-2"]}`},
	{"tickets.move", `{"id":"T-2","state":"doing"}`, `{"id":"T-2","state":"limbo"}`},
	{"tickets.get", `{"id":"T-1"}`, `{"id":"T-9"}`},
	{"tickets.list", `{}`, `{"state":"limbo"}`},

	{"builds.report", `{"repo":"$R","slug":"b","type":"escalation.raised","payload":{"id":"e","question":"Why?"},"artifacts":{"log":"FAIL\n"}}`, `{"repo":"$R","slug":"b","type":"build.abort-requested"}`},
	{"builds.list", `{}`, `{"scope":"some"}`},
	{"builds.artifact", `{"slug":"b","kind":"log"}`, `{"slug":"b","grep":"("}`},
	{"builds.answer", `{"slug":"b","resolution":"guidance","text":"Because."}`, `{"slug":"b","resolution":"retry"}`},
	{"builds.control", `{"slug":"b","action":"auto-merge-off"}`, `{"slug":"b","action":"discard"}`},
	{"builds.events", `{"slug":"b"}`, `{"slug":"b","waitSeconds":31}`},
	{"builds.get", `{"slug":"b"}`, `{"slug":"none"}`},

	{"builds.report", `{"repo":"$R","slug":"f","type":"phase.failed","payload":{"cause":"X"}}`, `{"repo":"$R","slug":"f"}`},
	{"failures.list", `{}`, `{"cursor":"x"}`},
	{"failures.daily", `{"repo":"$R"}`, `{"repo":"$R","cause":1}`},
	{"failures.get", `{"cause":"X"}`, `{"cause":"none"}`},

	{"repository.settings", `{"setting":"auto-merge-default","enabled":true}`, `{"setting":"colour"}`},
	{"repository.bulk_control", `{"action":"pause"}`, `{"action":"abort"}`},
	{"repository.status", `{}`, `{"verbose":true}`},
	{"harvest.control", `{"action":"toggle-gate"}`, `{"action":"run","run":"none"}`},
	{"harvest.status", `{}`, `{"verbose":true}`},

	{"sandbox.write_file", `{"path":"a.txt","content":"one\n"}`, `{"path":"../a.txt","content":"x"}`},
	{"sandbox.read_file", `{"path":"a.txt"}`, `{"path":"none.txt"}`},
	{"sandbox.exec", `{"command":"cat a.txt; echo two >&2; exit 3"}`, `{"command":"true","timeoutSeconds":301}`},
	{"sandbox.start", `{"command":"cat a.txt"}`, `{"command":"true","cwd":"../.."}`},
	{"sandbox.wait", `{"commandId":"$(commandId)","waitSeconds":60}`, `{"commandId":"none"}`},
	{"sandbox.reset", `{}`, `{"commit":"0123456789012345678901234567890123456789"}`},

	{"drafts.list", `{"repo":"$R"}`, `{"repo":"$R","id":"D-9"}`},
	{"sessions.create", `{"repo":"$R","id":"$F"}`, `{"repo":"$R","id":"no spaces"}`},
	{"sessions.wake", `{"session":"$F","globs":["never.*"]}`, `{"session":"none","globs":[]}`},
	{"sessions.post", `{"session":"$F","text":"CALL tickets_move {\"id\":\"T-1\",\"state\":\"done\"}","waitSeconds":60}`, `{"session":"none","text":"x"}`},
	{"approvals.list", `{"repo":"$R"}`, `{"repo":"not a url"}`},
	{"approvals.get", `{"id":"$(approvals.0.id)"}`, `{"id":"none"}`},
	{"approvals.answer", `{"id":"$(id)","decision":"deny","waitSeconds":60}`, `{"id":"none","decision":"deny"}`},
	{"sessions.events", `{"session":"$F","limit":3}`, `{"session":"none"}`},
	{"sessions.post", `{"session":"$F","text":"FAIL","waitSeconds":60}`, `{"session":"$F"}`},
	{"sessions.resume", `{"session":"$F","waitSeconds":60}`, `{"session":"none"}`},
	{"sessions.post", `{"session":"$F","text":"CALL tickets_move {\"id\":\"T-1\",\"state\":\"done\"}","waitSeconds":60}`, `{"session":"$F","text":1}`},
	{"sessions.cancel", `{"session":"$F","waitSeconds":60}`, `{"session":"none"}`},
	{"sessions.request", `{"session":"$F","seq":5}`, `{"session":"$F","seq":1}`},
	{"sessions.fork", `{"session":"$F","seq":5,"id":"$F-fork"}`, `{"session":"$F","seq":999}`},
	{"sessions.schedule", `{"session":"$F","schedules":[]}`, `{"session":"$F","schedules":[{"name":"n","cron":"x","text":"x"}]}`},
	{"sessions.get", `{"session":"$F"}`, `{"session":"none"}`},
	{"sessions.list", `{"repo":"$R"}`, `{"status":"asleep"}`},
	{"sessions.archive", `{"session":"$F"}`, `{"session":"none"}`},
	{"usage.report", `{"repo":"$R"}`, `{"since":"yesterday"}`},
	{"usage.calls", `{"repo":"$R"}`, `{"cursor":"x"}`},
	{"audit.list", `{"repo":"$R","since":"2999-01-01"}`, `{"status":"asleep"}`},
	{"approvals.report", `{"repo":"$R"}`, `{"since":"yesterday"}`},
	{"sessions.purge", `{"session":"$F"}`, `{"session":"$F-fork"}`},
}

// obey is a model that makes the call which a message spells out.
func obey(_ context.Context, r modeltest.Request) modeltest.Reply {
	_, order, found := strings.Cut(r.LastUser(), "CALL ")
	switch tool, input, _ := strings.Cut(order, " "); {
	case found && len(r.Results()) == 0:
		return call(tool, input)
	case strings.HasSuffix(r.LastUser(), "FAIL"):
		return modeltest.Fail(401, `{"error":{"message":"No."}}`)
	}
	return say("Done.")
}

type parityFace struct {
	name string
	// toolsOnly faces have their builds reported over HTTP. A bound one takes no `repo`.
	toolsOnly, bound bool
	call             func(op, input string) (body gjson.Result, ok bool)
	last             gjson.Result
}

func faceRepo(name string) string { return "https://github.com/acme/" + name }

var faceNames = []string{"face-http", "face-nats", "face-exec", "face-pipe", "face-post", "face-turn"}

func (w *world) parityFaces() []*parityFace {
	check := func(err error) {
		if err != nil {
			w.t.Fatal(err)
		}
	}
	nc, api := w.connect(), w.openAPI()
	over := func(a agent) func(op, input string) (gjson.Result, bool) {
		return func(op, input string) (gjson.Result, bool) { return a.try(op, input, nil) }
	}
	faces := []*parityFace{
		{call: func(op, input string) (gjson.Result, bool) {
			r, err := w.Do(w.t.Context(), op, input)
			check(err)
			api.check(op, input, r)
			return r.Result, r.Status == 200
		}},
		{call: func(op, input string) (gjson.Result, bool) {
			reply, err := nc.Request("orch.call."+op, []byte(input), time.Minute)
			check(err)
			return gjson.ParseBytes(reply.Data), reply.Header.Get(micro.ErrorHeader) == ""
		}},
		{call: func(op, input string) (gjson.Result, bool) {
			out, err := w.Command("call", op, input).Output()
			return gjson.ParseBytes(out), err == nil
		}},
		{toolsOnly: true, bound: true, call: over(w.mcpStdio("--repo", faceRepo(faceNames[3])))},
		{toolsOnly: true, call: over(w.mcpHTTP(w.Token, ""))},
		{toolsOnly: true, bound: true, call: func(op, input string) (gjson.Result, bool) {
			posted := w.ok("sessions.post", in{"session": "driver", "repo": faceRepo(faceNames[5]), "text": "CALL " + model.WireName(op) + " " + input, "waitSeconds": 60})
			done := w.ok("sessions.events", in{"session": "driver", "cursor": posted.Get("seq").Int()}).Get(`events.#(type=="tool.completed").payload`)
			return done.Get("result"), done.Get("ok").Bool()
		}},
	}
	for i, f := range faces {
		f.name = faceNames[i]
	}
	return faces
}

var (
	lastResult = regexp.MustCompile(`\$\([\w.]+\)`)
	// incidental is what may differ between two faces: names, times, ids and attribution.
	incidental = regexp.MustCompile(strings.Join([]string{
		`face-[a-z]{4}`, `\d{4}-\d\d-\d\dT[\d:.]+Z`, `"(durationMs|order|\w+Seconds)":\d+`,
		`\b(?i:[0-9A-HJKMNP-TV-Z]{26})\b`, `"(token|commandId)":"[^"]+"`, `orch_\w+`, `"(approvals|pendingApprovals)":\[\{"expiresAt":"[^"]+","id":"[^"]+"`,
		`\{"id":"[^"]+","kind":"(human|agent)"(,"via":"[^"]+")?\}`,
	}, "|"))
)

func (f *parityFace) fill(input string, tool bool) string {
	input = strings.NewReplacer("$F", f.name, "$R", faceRepo(f.name)).Replace(input)
	input = lastResult.ReplaceAllStringFunc(input, func(s string) string { return f.last.Get(s[2 : len(s)-1]).String() })
	if tool && !f.bound {
		input, _ = sjson.Set(input, "repo", faceRepo(f.name))
	}
	return input
}

func essence(body gjson.Result) string {
	v := jsontext.Value(body.Raw)
	if err := v.Canonicalize(); err != nil {
		return "not JSON: " + body.Raw
	}
	return incidental.ReplaceAllString(string(v), "_")
}

func TestEveryOperationIsTheSameOnEveryFace(t *testing.T) {
	t.Parallel()
	config := "[orchestrator]\napprovals = [\"tickets.move:done\"]\n"
	for _, name := range faceNames {
		dir := filepath.Join(t.TempDir(), name)
		git := exec.Command("sh", "-c", `git init -q -b main "$0" && git -C "$0" -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m Start`, dir)
		git.Env = append(git.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_AUTHOR_DATE=2020-01-01T00:00:00Z", "GIT_COMMITTER_DATE=2020-01-01T00:00:00Z")
		if out, err := git.CombinedOutput(); err != nil {
			t.Fatal(err, string(out))
		}
		config += fmt.Sprintf("[[repos]]\nurl = %q\npath = %q\n", faceRepo(name), dir)
	}
	w := prepare(t, modeltest.New(obey), config)
	w.restart()
	isTool := map[string]bool{}
	for _, op := range w.ok("tools.list", in{}).Get("tools").Array() {
		name := op.Get("name").Str
		if isTool[name] = op.Get("agent").Bool(); !slices.ContainsFunc(parityCases, func(c [3]string) bool { return c[0] == name }) {
			t.Errorf("%s has no line in parityCases", name)
		}
	}
	faces := w.parityFaces()
	for _, c := range parityCases {
		op := c[0]
		for i, input := range c[1:] {
			succeeds, first := i == 0, ""
			for _, f := range faces {
				if f.toolsOnly && !isTool[op] {
					if succeeds && op == "builds.report" {
						w.ok(op, f.fill(input, false))
					}
					continue
				}
				body, ok := f.call(op, f.fill(input, isTool[op]))
				if succeeds {
					f.last = body
				}
				got := essence(body)
				if first = cmp.Or(first, got); ok != succeeds || !ok && (body.Get("kind").Str == "internal" || body.Get("error").Str == "") {
					t.Errorf("%s %s on %s: ok is %t: %.600s", op, input, f.name, ok, body.Raw)
					break
				} else if got != first {
					t.Errorf("%s %s differs:\n%s: %.1500s\n%s: %.1500s", op, input, faces[0].name, first, f.name, got)
				}
			}
		}
	}
}
