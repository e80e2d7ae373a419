package modeltest

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

const (
	user     = `{"role":"user","content":"hi"}`
	calls    = `{"role":"assistant","content":null,"tool_calls":[{"id":"c","type":"function","function":{"name":"a_b","arguments":"{}"}}]}`
	result   = `{"role":"tool","tool_call_id":"c","content":"ok"}`
	callItem = `{"type":"function_call","call_id":"c","name":"a_b","arguments":"{}"}`
	output   = `{"type":"function_call_output","call_id":"c","output":"ok"}`
	thought  = `{"type":"reasoning","summary":[],"encrypted_content":"e"}`
	system   = `{"role":"system","content":"rules"}`
)

func messages(list ...string) string {
	return `{"model":"m","stream":true,"messages":[` + strings.Join(list, ",") + `]}`
}

func input(list ...string) string {
	return `{"model":"m","stream":true,"store":false,"input":[` + strings.Join(list, ",") + `]}`
}

func offering(name, schema string) string {
	return `{"tools":[{"type":"function","function":{"name":"` + name + `","parameters":` + schema + `}}],` + messages(user)[1:]
}

func TestParseReadsBothAPIs(t *testing.T) {
	for _, body := range []string{messages(system, user, calls, result), input(system, user, thought, callItem, output)} {
		r, err := Parse([]byte(body))
		if err != nil {
			t.Fatal(err)
		}
		if r.System != "rules" || r.LastUser() != "hi" || !slices.Equal(r.Results(), []string{"ok"}) || r.Messages[1].Calls[0].Tool != "a_b" {
			t.Errorf("%s gave %+v", body, r)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for body, want := range map[string]string{
		"{":                                   "not a valid request",
		messages():                            "no messages",
		messages(user, calls):                 "has no result",
		messages(user, result):                "does not answer",
		messages(user, calls, result, result): "does not answer",
		messages(user, calls, user, result):   "not its result",
		messages(user, system):                "not allowed",
		input(user, callItem):                 "has no result",
		input(user, output):                   "does not answer",
		input(user, callItem, callItem):       "repeated",
		input(user, thought, user):            "lacks the item",
		input(user, calls, result):            "not allowed",
		messages(user, `{"role":"assistant","content":""}`):                          "is empty",
		messages(user, strings.Replace(calls, "null", `""`, 1), result):              "must be null",
		messages(user, strings.Replace(calls, "a_b", "a.b", 1), result):              "does not match",
		messages(user, strings.Replace(calls, "{}", "{", 1), result):                 "not a JSON object",
		strings.Replace(messages(user, calls, result), `"m"`, `"mistral"`, 1):        "malformed",
		strings.Replace(input(user), "false", "true", 1):                             "store",
		offering("a.b", `{"type":"object","properties":{}}`):                         "does not match",
		offering("a", `{"type":"string"}`):                                           "root needs",
		offering("a", `{"type":"object","properties":{},"anyOf":[{"required":[]}]}`): "anyOf",
	} {
		if _, err := Parse([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", body, err, want)
		}
	}
}

func TestServerRecords(t *testing.T) {
	s := New(Sequence(Say("hello")))
	for _, c := range []struct {
		path, body string
		status     int
	}{
		{"/v1/chat/completions", messages(user), 200},
		{"/v1/chat/completions", messages(user, calls), 400},
		{"/v1/responses", messages(user), 400},
		{"/chat/completions", messages(user), 404},
	} {
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, c.path, strings.NewReader(c.body)))
		if w.Code != c.status {
			t.Errorf("%+v got %d: %s", c, w.Code, w.Body)
		}
	}
	if len(s.Requests()) != 1 || len(s.Violations()) != 2 {
		t.Errorf("recorded %d requests and violations %q", len(s.Requests()), s.Violations())
	}
}

func TestCheckReportsEachShortfall(t *testing.T) {
	c := Case{Expect: Expect{Outcome: "completed", Retried: new(true), Text: new("a"), ToolRuns: new(1), Echo: []string{"b"}}}
	if err := c.Check(c.Replay(), Outcome{Kind: "internal"}); err == nil || strings.Count(err.Error(), "\n") != 4 {
		t.Errorf("got %v, want five shortfalls", err)
	}
}
