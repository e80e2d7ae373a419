package console

import (
	"net/url"
	"testing"
)

func TestAnEditChangesOnlyWhatWasTouched(t *testing.T) {
	input := []byte(`{"body":"\na\r\nb\nc\r","dos":"a\r\n","n":9007199254740993,"title":"t"}`)
	fields := fieldsOf(input, []byte(`{"properties":{"labels":{"type":"array"},"cause":{"type":"string"}}}`))
	for _, c := range []struct{ name, typed, want string }{
		{"title", "t", ""},
		{"title", "u\r\nv", `{"body":"\na\r\nb\nc\r","dos":"a\r\n","n":9007199254740993,"title":"u\nv"}`},
		{"dos", "b\r\n", `{"body":"\na\r\nb\nc\r","dos":"b\r\n","n":9007199254740993,"title":"t"}`},
		{"n", "", `{"body":"\na\r\nb\nc\r","dos":"a\r\n","title":"t"}`},
		{"labels", `["x"]`, `{"body":"\na\r\nb\nc\r","dos":"a\r\n","labels":["x"],"n":9007199254740993,"title":"t"}`},
		{"labels", `x`, `labels: write it as JSON, such as 3 or ["a", "b"]`},
	} {
		form := url.Values{"arg.body": {"\r\na\r\nb\r\nc\r\n"}, "arg.dos": {"a\r\n"}, "arg.n": {"9007199254740993"}, "arg.labels": {""}, "arg.cause": {""}}
		form.Set("arg."+c.name, c.typed)
		got, err := editedInput(input, fields, form)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != c.want {
			t.Errorf("%s = %q gave %s", c.name, c.typed, got)
		}
	}
}

func TestAnAnswerLeadsBackOnlyIntoTheConsole(t *testing.T) {
	for back, want := range map[string]string{"": "/approvals/A", "//example.com": "/approvals/A", "https://example.com/": "/?answered=A",
		`/sessions/../\example.com`: "/approvals/A", "/?cursor=B": "/?answered=A&cursor=B", "/sessions/s#end": "/sessions/s#end"} {
		if got := afterAnswer(back, "A"); got != want {
			t.Errorf("%q leads to %q", back, got)
		}
	}
}
