package tokens_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"orchestrator/internal/access"
	"orchestrator/internal/facetest"
	"orchestrator/internal/fault"
	"orchestrator/internal/logtest"
	"orchestrator/internal/registry"
)

func try(t *testing.T, r *facetest.Rig, caller string, req registry.Request) (gjson.Result, *fault.Error) {
	req.Caller = r.Tokens.Principal(caller)
	out, failure := r.Registry.Call(t.Context(), req)
	return gjson.ParseBytes(out), failure
}

func wantValid(t *testing.T, r *facetest.Rig, secret string, want bool) {
	t.Helper()
	if _, err := r.Tokens.Authenticate(secret); want != (err == nil) || !want && !fault.HasCode(err, fault.CodeUnauthenticated) {
		t.Fatalf("want valid %v, got %v", want, err)
	}
}

func ended(t *testing.T, r *facetest.Rig, secret string) <-chan struct{} {
	c, err := r.Tokens.Verify(secret)
	facetest.Must(t, err)
	ctx, cancel := c.Bind(t.Context())
	t.Cleanup(cancel)
	return ctx.Done()
}

func TestATokensLife(t *testing.T) {
	log := logtest.Open(t)
	r := facetest.New(t, log)
	r.Tokens.SessionsOf = func(name string) []string { return []string{name + "-1"} }
	first := r.Token("ci", access.Operator, "git@github.com:Acme/Widgets.git", "https://ci:hunter2hunter2@github.com/acme/widgets/")
	if !regexp.MustCompile(`^orch_[A-Za-z0-9]{43}$`).MatchString(first) {
		t.Fatalf("secret %q", first)
	}
	if p, err := r.Tokens.Authenticate(first); err != nil || p.Name != "ci" || p.Level != access.Operator || !slices.Equal(p.Repos, []string{facetest.Widgets}) {
		t.Fatalf("%+v, %v", p, err)
	}

	end := ended(t, r, first)
	second := r.Call("tokens.rotate", `{"name":"ci"}`).Get("token").Str
	facetest.Receive(t, end)
	for _, r := range []*facetest.Rig{r, facetest.New(t, log)} {
		wantValid(t, r, first, false)
		wantValid(t, r, second, true)
	}

	end = ended(t, r, second)
	for range 2 {
		if got := r.Call("tokens.revoke", `{"name":"ci"}`).Get("sessions").Raw; got != `["ci-1"]` {
			t.Fatalf("sessions %s", got)
		}
	}
	facetest.Receive(t, end)
	for _, r := range []*facetest.Rig{r, facetest.New(t, log)} {
		wantValid(t, r, second, false)
		wantValid(t, r, "", false)
		for name, want := range map[string]access.Level{"ci": "", "nobody": "", access.Service: access.Operator, "root": access.Admin} {
			if got := r.Tokens.Principal(name).Level; got != want {
				t.Errorf("%s has level %q", name, got)
			}
		}
	}
}

func TestExpiry(t *testing.T) {
	r := facetest.New(t, logtest.Open(t))
	in := func(d time.Duration) string { return time.Now().Add(d).Format(time.RFC3339Nano) }
	secret := r.Call("tokens.create", `{"name":"ci","level":"viewer","expiresAt":"`+in(time.Second)+`"}`).Get("token").Str
	if c, err := r.Tokens.Verify(secret); err == nil { // a slow machine may be past the date already
		ctx, cancel := c.Bind(t.Context())
		defer cancel()
		facetest.Receive(t, ctx.Done())
	}
	if _, err := r.Tokens.Authenticate(secret); err == nil || !strings.Contains(err.Error(), "expired") || r.Tokens.Principal("ci").Level != "" {
		t.Fatalf("an expired token gave %v", err)
	}
	if _, failure := try(t, r, "root", registry.Request{Op: "tokens.rotate", Input: []byte(`{"name":"ci"}`)}); failure == nil {
		t.Fatal("rotated into a secret that has already expired")
	}
	renewed := r.Call("tokens.rotate", `{"name":"ci","expiresAt":"`+in(time.Hour)+`"}`)
	wantValid(t, r, renewed.Get("token").Str, true)
	if got := r.Call("tokens.rotate", `{"name":"ci"}`).Get("expiresAt").Str; got != renewed.Get("expiresAt").Str {
		t.Fatalf("rotation moved the date to %q", got)
	}
}

func TestRefusals(t *testing.T) {
	r := facetest.New(t, logtest.Open(t))
	r.Token("narrow", access.Admin, facetest.Widgets)
	r.Token("both", access.Viewer, facetest.Widgets, facetest.Gadgets)
	r.Token("oncall", access.Operator)
	r.Token("gone", access.Viewer)
	r.Call("tokens.revoke", `{"name":"gone"}`)
	before := r.Call("tokens.list", "").Raw
	for _, c := range []struct {
		caller, op, input string
		kind              fault.Kind
		says              string
	}{
		{"oncall", "create", `{"name":"x","level":"viewer"}`, fault.Auth, "needs admin"},
		{"oncall", "list", ``, fault.Auth, "needs admin"},
		{"narrow", "create", `{"name":"x","level":"viewer"}`, fault.Auth, "among its own"},
		{"narrow", "create", `{"name":"x","level":"viewer","repos":[]}`, fault.Auth, "among its own"},
		{"narrow", "create", `{"name":"x","level":"viewer","repos":["` + facetest.Gadgets + `"]}`, fault.Auth, "among its own"},
		{"narrow", "rotate", `{"name":"root"}`, fault.Auth, "among its own"},
		{"narrow", "rotate", `{"name":"both"}`, fault.Auth, "among its own"},
		{"narrow", "revoke", `{"name":"oncall"}`, fault.Auth, "among its own"},
		{"root", "create", `{"name":"Orchestrator","level":"viewer"}`, fault.Validation, "reserved"},
		{"root", "create", `{"name":"OnCall","level":"viewer"}`, fault.Conflict, "exists"},
		{"root", "create", `{"name":"gone","level":"viewer"}`, fault.Conflict, "revoked"},
		{"root", "create", `{"name":"a.b","level":"viewer"}`, fault.Validation, "name"},
		{"root", "create", `{"name":"x","level":"boss"}`, fault.Validation, "level"},
		{"root", "create", `{"name":"x","level":"viewer","repos":[""]}`, fault.Validation, "repos.0"},
		{"root", "create", `{"name":"x","level":"viewer","expiresAt":"tomorrow"}`, fault.Validation, "expiresAt"},
		{"root", "create", `{"name":"x","level":"viewer","expiresAt":"2020-01-01T00:00:00Z"}`, fault.Validation, "passed"},
		{"root", "create", `{"name":"x","level":"viewer","expiresAt":"0001-01-01T00:00:00Z"}`, fault.Validation, "passed"},
		{"root", "rotate", `{"name":"gone"}`, fault.Refusal, "revoked"},
		{"root", "rotate", `{"name":"root","expiresAt":"2999-01-01T00:00:00Z"}`, fault.Refusal, "cannot expire"},
		{"root", "rotate", `{"name":"nobody"}`, fault.NotFound, "no token"},
		{"root", "revoke", `{"name":"root"}`, fault.Refusal, "cannot be revoked"},
		{"root", "revoke", `{"name":"` + r.Admin + `"}`, fault.Validation, "secret"},
	} {
		_, failure := try(t, r, c.caller, registry.Request{Op: "tokens." + c.op, Input: []byte(c.input)})
		if failure == nil || failure.Kind != c.kind || !strings.Contains(failure.Message, c.says) {
			t.Errorf("%s %s %s: got %+v", c.caller, c.op, c.input, failure)
		}
	}
	out, failure := try(t, r, "root", registry.Request{Op: "tokens.rotate", Input: []byte(`{"name":"oncall"}`), DryRun: true})
	if failure != nil || !strings.Contains(out.Get("preview.summary").Str, "oncall") {
		t.Errorf("dry run: %s, %v", out, failure)
	}
	if after := r.Call("tokens.list", "").Raw; after != before {
		t.Errorf("the tokens changed to %s", after)
	}
	if _, failure := try(t, r, "narrow", registry.Request{Op: "tokens.create", Input: []byte(`{"name":"x","level":"admin","repos":["` + facetest.Widgets + `"]}`)}); failure != nil {
		t.Error(failure)
	}
	if out, _ := try(t, r, "narrow", registry.Request{Op: "tokens.list"}); out.Get("tokens.#.name").Raw != `["narrow","x"]` {
		t.Errorf("a limited admin sees %s", out)
	}
}

func TestListPages(t *testing.T) {
	r := facetest.New(t, logtest.Open(t))
	for _, name := range []string{"c", "a", "b"} {
		r.Token(name, access.Viewer)
	}
	first := r.Call("tokens.list", `{"limit":2}`)
	second := r.Call("tokens.list", `{"limit":2,"cursor":`+first.Get("cursor").Raw+`}`)
	if got := first.Get("tokens.#.name").Raw + second.Get("tokens.#.name").Raw; got != `["a","b"]["c","root"]` || second.Get("cursor").Exists() || strings.Contains(first.Raw, "hash") {
		t.Fatalf("%s then %s", first, second)
	}
}

func TestNoSecretIsStored(t *testing.T) {
	log := logtest.Open(t)
	r := facetest.New(t, log)
	for op, input := range [][2]string{{"tokens.create", `{"name":"ci","level":"viewer"}`}, {"tokens.rotate", `{"name":"ci"}`}} {
		req := registry.Request{Op: input[0], Input: []byte(input[1]), IdempotencyKey: fmt.Sprint(op)}
		first, _ := try(t, r, "root", req)
		repeat, failure := try(t, r, "root", req)
		if failure != nil || repeat.Get("token").Exists() || repeat.Get("name").Str != "ci" || !strings.Contains(repeat.Get("note").Str, "tokens.rotate") {
			t.Fatalf("repeat: %s, %v", repeat, failure)
		}
		wantValid(t, r, first.Get("token").Str, true)
	}
	commits := 0
	for record, err := range log.ReadKinds(t.Context(), "token", 0, 0) {
		if commits++; err != nil || strings.Contains(string(record.Data), "orch_") {
			t.Fatalf("%s, %v", record.Data, err)
		}
	}
	if commits != 3 {
		t.Fatalf("%d commits, want the admin, the creation and the rotation", commits)
	}
}

func TestEnsureAdmin(t *testing.T) {
	log := logtest.Open(t)
	r := facetest.New(t, log)
	ensure := func(user, secret string) (string, access.Principal) {
		secret, err := r.Tokens.EnsureAdmin(t.Context(), user, secret)
		facetest.Must(t, err)
		p, err := r.Tokens.Authenticate(secret)
		facetest.Must(t, err)
		return secret, p
	}
	viewer := r.Token("oncall", access.Viewer)
	for user, want := range map[string]string{`CORP\build.bot`: "CORP-build-bot", "": "admin", "管理": "admin", "orchestrator": "orchestrator-admin", "oncall": "oncall-admin", "ROOT": "root"} {
		if _, p := ensure(user, viewer); p.Name != want || p.Level != access.Admin {
			t.Errorf("%q became %+v", user, p)
		}
	}
	if r.Tokens.Principal("oncall").Level != access.Viewer {
		t.Fatal("a token with the OS user's name was promoted")
	}

	original := r.Admin
	r = facetest.New(t, log)
	if same, _ := ensure("other", original); same != original {
		t.Fatal("a valid secret was replaced")
	}
	var told []string
	r.Tokens.OnAdminRotated = func(secret string) { told = append(told, secret) }
	r.Call("tokens.rotate", `{"name":"oncall"}`)
	fresh := r.Call("tokens.rotate", `{"name":"root"}`).Get("token").Str
	if !slices.Equal(told, []string{fresh}) {
		t.Fatalf("the daemon was told %q", told)
	}
	wantValid(t, r, original, false)
	wantValid(t, r, r.Admin, false)

	for range 32 {
		wantValid(t, r, fresh, true)
		ensure("root", "")
	}
	wantValid(t, r, fresh, false)
}
