package audit

import (
	"flag"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"orchestrator/internal/event"
	"orchestrator/internal/registry"
)

var _ = flag.Set("rapid.seed", "1")

var shown = redactor{size: shownSize}

func TestWhatIsHidden(t *testing.T) {
	for in, want := range map[string]string{
		`{"a":[{"apiKey":"x","Set-Cookie":["y"],"password":1234,"access_token":{"v":1}}]}`: `{"a":[{"apiKey":"#","Set-Cookie":"#","password":"#","access_token":"#"}]}`,
		`{"tokens":["x",{"name":"ci"},7],"phoneNumber":4155550100}`:                        `{"tokens":["#",{"name":"ci"},7],"phoneNumber":"#"}`,
		`{"body":"{\"user\":{\"secret\":\"x\",\"n\":1}}"}`:                                 `{"body":"{\"user\":{\"secret\":\"#\",\"n\":1}}"}`,
		`"sent {\"password\": \"a \\\" b\"} and pwd=c&d=1"`:                                `"sent {\"password\": \"#\"} and pwd=#&d=1"`,
		`"Cookie: a=b; c=d\nrun --api-key x now"`:                                          `"Cookie: #\nrun --api-key # now"`,
		`[{"name":"Authorization","value":"x"},"--password","y"]`:                          `[{"name":"Authorization","value":"#"},"--password","#"]`,
		`{"a.b+c@example.co.uk":"+1 (415) 555-0100, 415-555-0100 or 020 7946 0958."}`:      `{"#":"#, # or #."}`,
		`[{"Name":"DB_PASSWORD","Value":"x"},{"key":"API_TOKEN","value":"y"}]`:             `[{"Name":"DB_PASSWORD","Value":"#"},{"key":"#","value":"#"}]`,
		`{"tokens":{"ci":"x","used":3},"private_key_pem":"y","tokenValue":"z"}`:            `{"tokens":{"ci":"#","used":3},"private_key_pem":"#","tokenValue":"#"}`,
		`"(415)-555-0100, 415-555-0100x12, phone: 4155550100, tel:4155550100"`:             `"#, #x12, phone: #, tel:#"`,
		`"sent Bearer abcdef123456789012, a bearer token"`:                                 `"sent Bearer #, a bearer token"`,
		`"whatsapp:+14155550100"`:                                                          `"whatsapp:#"`,
		`{"password":"x`:                                                                   `"{\"password\":\"#"`,
	} {
		if got := strings.ReplaceAll(string(shown.input([]byte(in))), "[REDACTED]", "#"); got != want {
			t.Errorf("%s\n gave %s\n want %s", in, got, want)
		}
	}
}

func TestWhatIsLeftAlone(t *testing.T) {
	const in = `{"id":"01JABCDEF0123456789ABCDEFG","uuid":"12345678-0123-4567-8901-123456789012","ts":"2026-01-31T09:00:00.123+02:00",` +
		`"commit":"0123456789012345678901234567890123456789","inputTokens":1234567890,"max_tokens":5,"monkey":"x","idempotencyKey":"k",` +
		`"repo":"git@github.com:acme/widgets","text":"--- PASS: TestX v1.2.3+20260131 left-pad@1.3.0 on 2026-01-31 09:00 at 192.168.100.200, 1769850000 tokens: 12"}`
	if got := string(shown.input([]byte(in))); got != in {
		t.Errorf("got %s", got)
	}
}

func TestAnyInputGivesBoundedJSONWithoutItsSecrets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pad := strings.Repeat("word ", rapid.IntRange(0, 600).Draw(t, "pad"))
		var v any = map[string]any{"token": "hunter2", "text": pad + "hunter2@example.com +44 7700 900123 " + pad}
		for _, wrap := range rapid.SliceOfN(rapid.IntRange(0, 2), 0, 6).Draw(t, "wraps") {
			data, _ := json.Marshal(v, json.Deterministic(true))
			v = []any{string(data), []any{rapid.String().Draw(t, "item"), v}, map[string]any{"in": v}}[wrap]
		}
		data, _ := json.Marshal(v, json.Deterministic(true))
		stored := redactor{size: inputSize}.input(data)
		got := shown.input(stored)
		if !stored.IsValid() || !got.IsValid() || len(stored) > 4*inputSize || strings.Contains(string(stored)+string(got), "hunter2") || strings.Contains(string(stored)+string(got), "7700") {
			t.Fatalf("%s gave %s", data, got)
		}
	})
}

func TestContactsAreNotStored(t *testing.T) {
	const v = `{"query":"a@example.com or +14155550100","phone":4155550100}`
	r := New(nil, "", nil, nil).Open(registry.Arrival{Tool: "mail.find", Input: []byte(v)}).(*row)
	for _, stored := range []string{string(r.alone(registry.Ending{Result: []byte(v)})), string(r.Testify(v))} {
		if strings.Contains(stored, "example.com") || strings.Contains(stored, "5550100") || !strings.Contains(stored, " or ") {
			t.Errorf("stored %s", stored)
		}
	}
}

func TestRowsPastTheBoundAreCounted(t *testing.T) {
	trail, line := New(nil, "", nil, nil), make([]byte, maxWaiting/4)
	for range 6 {
		trail.add(line, false)
	}
	if len(trail.waiting) != 4 || trail.dropped != 2 {
		t.Errorf("%d wait and %d are dropped", len(trail.waiting), trail.dropped)
	}
}

func BenchmarkAPostsRecord(b *testing.B) {
	trail, size := New(nil, "", nil, nil), 0
	post := registry.Arrival{Face: "nats", Tool: postOp, Actor: event.Actor{Kind: event.Human, ID: "admin"},
		Input: []byte(`{"session":"oncall","repo":"https://github.com/acme/widgets","text":"` + strings.Repeat("Why did it fail? ", 60) + `"}`)}
	for b.Loop() {
		r := trail.Open(post)
		r.Bind("https://github.com/acme/widgets")
		size = len(r.Testify(struct {
			Session, Status string
			Seq             int
		}{"oncall", "running", 12}))
	}
	b.ReportMetric(float64(size), "stored-B")
}
