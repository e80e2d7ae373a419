package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"orchestrator/internal/harness"
)

// scrape gets a path, as the admin unless the headers say otherwise.
func (w *world) scrape(path string, headers ...string) (int, string) {
	w.t.Helper()
	req, _ := http.NewRequestWithContext(w.t.Context(), http.MethodGet, w.URL+path, nil)
	req.Header.Set("Authorization", "Bearer "+w.Token)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		w.t.Fatal(err)
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return res.StatusCode, string(body)
}

// described is a daemon's OpenAPI document, to check its replies against.
type described struct {
	t        *testing.T
	raw      string
	compiler *jsonschema.Compiler
}

const describedURL = "https://orchestrator.test/openapi.json"

func (w *world) openAPI() *described {
	w.t.Helper()
	d := &described{t: w.t, compiler: jsonschema.NewCompiler()}
	_, d.raw = w.scrape("/v1/openapi.json")
	doc := d.parse(d.raw).(map[string]any)
	schemas := doc["components"].(map[string]any)["schemas"].(map[string]any)
	for name, s := range schemas {
		if !strings.HasSuffix(name, ".input") {
			closeObjects(s)
		}
	}
	doc["$defs"] = schemas // where a plain validator looks for ids
	d.compiler.AssertFormat()
	if err := d.compiler.AddResource(describedURL, doc); err != nil {
		w.t.Fatal(err)
	}
	return d
}

// closeObjects makes a field that the document leaves out an error.
func closeObjects(node any) {
	s, _ := node.(map[string]any)
	for _, child := range s {
		closeObjects(child)
	}
	if s["properties"] != nil && s["type"] != nil {
		s["additionalProperties"] = false
	}
}

func (d *described) parse(text string) any {
	d.t.Helper()
	v, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		d.t.Fatal(err, text)
	}
	return v
}

func (d *described) schema(pointer string) *jsonschema.Schema {
	d.t.Helper()
	s, err := d.compiler.Compile(describedURL + "#" + pointer)
	if err != nil {
		d.t.Fatal(err)
	}
	return s
}

func (d *described) matches(pointer, body string) {
	d.t.Helper()
	if err := d.schema(pointer).Validate(d.parse(body)); err != nil {
		d.t.Errorf("%.400s does not match: %v", body, err)
	}
}

// check holds a real call to what the document says of it.
func (d *described) check(op, input string, r harness.Reply) {
	d.t.Helper()
	const content = "/content/application~1json/schema"
	if r.Status != http.StatusOK {
		d.matches("/components/responses/Failure"+content, r.Raw)
		return
	}
	d.matches("/$defs/"+op+".input", input)
	d.matches("/paths/~1v1~1call~1"+op+"/post/responses/200"+content, r.Raw)
}

// The parity test checks the replies of every other operation.
func TestOpenAPIIsValidAndTrue(t *testing.T) {
	w := start(t, once(call("notes_write", `{"document":"x"}`)), `
[orchestrator]
approvals = ["notes.write"]
[[tools]]
name = "pager.send"
description = "Page someone."
command = ["cat"]
schema = '{"properties":{"to":{"$ref":"#/$defs/who"}},"required":["to"],"$defs":{"who":{"enum":["ops"]}}}'
[[verifiers]]
name = "odd"
tools = ["notes.read"]
reject = "revision"
outcome = "warn"`)
	api := w.openAPI()
	official, err := jsonschema.NewCompiler().Compile("testdata/openapi-3.1.schema.json")
	if err == nil {
		err = official.Validate(api.parse(api.raw))
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, op := range w.ok("tools.list", in{}).Get("tools.#.name").Array() {
		api.schema("/$defs/" + op.Str + ".input")
		api.schema("/paths/~1v1~1call~1" + op.Str + "/post/responses/200/content/application~1json/schema")
	}
	if api.schema("/$defs/pager.send.input").Validate(api.parse(`{"to":"nobody"}`)) == nil || api.schema("/$defs/sessions.get.result").Validate(api.parse(`{}`)) == nil {
		t.Error("the schemas allow anything")
	}
	want(t, "headers of a write", gjson.Get(api.raw, `paths./v1/call/notes\.write.post.parameters.#`), 3)

	for _, c := range []struct {
		status    int
		op, input string
		headers   []string
	}{
		{200, "sessions.post", `{"repo":"$R","session":"s","text":"go","waitSeconds":60}`, nil},
		{200, "sessions.get", `{"session":"s"}`, nil},
		{200, "approvals.list", `{}`, nil},
		{200, "pager.send", `{"to":"ops"}`, nil},
		{200, "notes.read", `{"repo":"$R"}`, nil},
		{200, "notes.write", `{"repo":"$R","document":"y"}`, []string{"Orch-Dry-Run", "true"}},
		{403, "notes.write", `{"repo":"$R","document":"y"}`, []string{"Orch-Access", "viewer"}},
		{404, "sessions.get", `{"session":"none"}`, nil},
	} {
		input := strings.ReplaceAll(c.input, "$R", repo)
		r, err := w.Do(t.Context(), c.op, input, c.headers...)
		want(t, c.op, fmt.Sprint(r.Status, err), fmt.Sprint(c.status, nil))
		api.check(c.op, input, r)
	}
	for _, e := range w.events("s", "") {
		api.matches("/components/schemas/SessionEvent", e.Raw)
	}
	for status, headers := range map[int][]string{401: {"Authorization", ""}, 403: w.token("ci", "reporter"), 200: w.token("one", "viewer", repo)} {
		got, _ := w.scrape("/v1/openapi.json", headers...)
		want(t, "status", got, status)
	}
}
