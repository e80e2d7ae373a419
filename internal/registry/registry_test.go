package registry_test

import (
	"context"
	"strings"
	"testing"

	"orchestrator/internal/access"
	"orchestrator/internal/aggregate"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/fault"
	"orchestrator/internal/logtest"
	"orchestrator/internal/notes"
	"orchestrator/internal/registry"
	"orchestrator/internal/text"
)

const (
	repo   = "https://github.com/acme/widgets"
	secret = "hunter2-is-long-enough"
)

var operator = access.Principal{Name: "oncall", Level: access.Operator}

type echoInput struct {
	registry.Repo
	Action string `json:"action,omitzero" jsonschema:"enum=go,enum=panic,default=go"`
	Count  int    `json:"count" jsonschema:"required,minimum=1"`
}

func start(t *testing.T, log *eventlog.Log) *registry.Registry {
	set := aggregate.NewSet(log)
	r := registry.New(set, text.NewMasker(secret))
	r.Add(notes.New(set).Ops()...)
	r.Add(registry.Define(registry.Spec{Name: "test.echo", Level: access.Viewer, Hints: registry.Read, Tool: true, Discriminator: "action"},
		func(_ context.Context, _ *registry.Call, in *echoInput) (*echoInput, error) {
			if in.Action == "panic" {
				panic("at /secret/path")
			}
			return in, nil
		}))
	if err := set.Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	return r
}

// expect checks that the result, or else the failure as "kind: message", has every part.
func expect(t *testing.T, r *registry.Registry, req registry.Request, parts ...string) {
	t.Helper()
	if req.Caller.Name == "" {
		req.Caller = operator
	}
	result, failure := r.Call(t.Context(), req)
	got := string(result)
	if failure != nil {
		got = string(failure.Kind) + ": " + failure.Message
	}
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s %.80s\ngave %.300s\nwant %s", req.Op, req.Input, got, part)
		}
	}
}

func TestInputIsStrict(t *testing.T) {
	r := start(t, logtest.Open(t))
	for input, parts := range map[string][]string{
		`{"repo":"git@github.com:Acme/Widgets.git","count":1}`:                  {`{"repo":"` + repo + `","action":"go","count":1}`},
		`{"repo":"https://u:` + secret + `@github.com/acme/widgets","count":1}`: {`"repo":"` + repo + `"`},
		"\ufeff" + `{"repo":"` + repo + `","count":1}`:                          {`"count":1`},
		`{"cuont":1,"action":"stop"}`:                                           {"validation", "repo: is required", "count: is required", "cuont: unknown field (did you mean count?)", "action: "},
		`{"repo":"` + repo + `","count":"1"}`:                                   {"validation: count: got string"},
		`{"repo":"` + repo + `","count":1e30}`:                                  {"validation: count"},
		`{"repo":"` + repo + `","count":1,"count":2}`:                           {"validation", "duplicate"},
		`{"repo":`: {"validation", "not valid JSON"},
		`[]`:       {"validation", "object"},
		`{"repo":"` + strings.Repeat("x", registry.MaxInput) + `"}`: {"validation", "8 MiB"},
		`{"repo":"` + repo + `","count":1,"action":"panic"}`:        {"internal: internal error; the daemon's log has the cause"},
		`{"repo":"` + repo + `","count":1,"` + secret + `":1}`:      {text.Marker},
	} {
		expect(t, r, registry.Request{Op: "test.echo", Input: []byte(input)}, parts...)
	}
	expect(t, r, registry.Request{Op: "test.ecko"}, "not-found", "did you mean test.echo")
}

func TestABoundCallReachesOnlyItsRepositoryAndTools(t *testing.T) {
	r := start(t, logtest.Open(t))
	expect(t, r, registry.Request{Op: "test.echo", Repo: repo, Input: []byte(`{"count":1}`)}, repo)
	expect(t, r, registry.Request{Op: "test.echo", Repo: repo, Input: []byte(`{"count":1,"repo":"https://github.com/acme/other"}`)}, "validation: repo")
	expect(t, r, registry.Request{Op: "tools.list", Repo: repo}, "not-found")
	if op, _ := r.Lookup("test.echo"); strings.Contains(string(op.BoundSchema()), "repo") || !strings.Contains(string(op.Schema()), "repo") {
		t.Errorf("schemas %s and %s", op.BoundSchema(), op.Schema())
	}
}

func write(document string) registry.Request {
	return registry.Request{Op: "notes.write", Input: []byte(`{"repo":"` + repo + `","document":"` + document + `"}`)}
}

var read = registry.Request{Op: "notes.read", Input: []byte(`{"repo":"` + repo + `"}`)}

func TestRefusedWritesChangeNothing(t *testing.T) {
	r := start(t, logtest.Open(t))
	for want, change := range map[string]func(*registry.Request){
		`"dryRun":true`:         func(q *registry.Request) { q.DryRun = true },
		"needs operator access": func(q *registry.Request) { q.Caller = access.Principal{Name: "v", Level: access.Viewer} },
		"no access to that": func(q *registry.Request) {
			q.Caller = access.Principal{Name: "o", Level: access.Admin, Repos: []string{repo + "2"}}
		},
		"refusal: held":     func(q *registry.Request) { q.Guard = func(event.Proposal) error { return fault.Refused("held") } },
		"masked secret":     func(q *registry.Request) { *q = write(text.Marker) },
		"no longer has any": func(q *registry.Request) { q.Caller, q.Key, q.InDoubt = access.Principal{Name: "gone"}, "k", true },
	} {
		req := write("x")
		change(&req)
		expect(t, r, req, want)
		expect(t, r, read, `"revision":null`)
	}
}

func TestSecretsAreMaskedBeforeTheyAreStored(t *testing.T) {
	r := start(t, logtest.Open(t))
	expect(t, r, write(`key \u001b[1m`+secret), `"revision":1`)
	expect(t, r, read, `"document":"key `+text.Marker+`"`)
}

func TestACallInDoubtFindsItsResultThoughAccessIsGone(t *testing.T) {
	r, req := start(t, logtest.Open(t)), write("x")
	req.Key = "k"
	expect(t, r, req, `"revision":1`)
	req.Caller, req.InDoubt = access.Principal{Name: "oncall"}, true
	expect(t, r, req, `"revision":1`)
}

func TestIdempotencyKeys(t *testing.T) {
	log := logtest.Open(t)
	keyed := func(req registry.Request, caller string) registry.Request {
		req.IdempotencyKey, req.Caller = "k", access.Principal{Name: caller, Level: access.Operator}
		return req
	}
	r := start(t, log)
	expect(t, r, keyed(write("x"), "a"), `"revision":1`)
	expect(t, r, keyed(write("x"), "b"), `"revision":2`)
	r = start(t, log)
	expect(t, r, keyed(write("x"), "a"), `"revision":1`)
	expect(t, r, keyed(write("y"), "a"), "conflict")
	expect(t, r, keyed(registry.Request{Op: "notes.write", Input: []byte(`{"repo":"` + repo + `2","document":"x"}`)}, "a"), "conflict")
	expect(t, r, read, `"revision":2`)
}

func TestHeadersNeverRaiseAccessOrHideADryRun(t *testing.T) {
	with := func(name, value string) (registry.Request, error) {
		return registry.NewRequest("op", nil, operator, func(n string) string { return map[string]string{name: value}[n] })
	}
	for asked, want := range map[string]access.Level{"admin": access.Operator, "viewer": access.Viewer} {
		if req, err := with(registry.HeaderAccess, asked); err != nil || req.Caller.Level != want {
			t.Errorf("asking for %s gave %s, %v", asked, req.Caller.Level, err)
		}
	}
	if _, err := with(registry.HeaderDryRun, "yes"); err == nil {
		t.Error("a misspelt dry run was taken for a real call")
	}
}
