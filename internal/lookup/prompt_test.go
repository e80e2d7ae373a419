package lookup

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestInputIsOnlyData(t *testing.T) {
	for _, c := range [][3]string{
		{"Find {{.q}}.", `{"q":"{{.secret}} <b>"}`, "Find {{.secret}} <b>."},
		{"[{{.q}}|{{.a.b}}|{{.n.b}}{{range .list}}x{{end}}]", `{"n":null}`, "[||]"},
		{"{{.n}} {{.big}} {{.f}} {{.list}} {{if gt .n 5}}many{{end}}", `{"n":1000000,"big":12345678901234567890,"f":0.5,"list":["a&b",1]}`, `1000000 12345678901234567890 0.5 ["a&b",1] many`},
		{"{{range $p := .people}}{{$p.name}}{{.age}};{{else}}none{{end}}", `{"people":[{"name":"a"},{"age":3}]}`, "a;3;"},
		{"{{.q}}", `{}`, "the input leaves the lookup's prompt empty"},
		{"{{.q}}{{.q}}", `{"q":"` + strings.Repeat("x", 40<<10) + `"}`, "the input makes a prompt of more than 64 KiB"},
	} {
		p, err := compile(c[0])
		if err != nil {
			t.Fatal(err)
		}
		got, err := p.render(jsontext.Value(c[1]))
		if err != nil {
			got = err.Error()
		}
		if got != c[2] {
			t.Errorf("%s gave %.200q, want %q", c[0], got, c[2])
		}
	}
}
