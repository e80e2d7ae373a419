package repourl

import (
	"net/url"
	"strings"
	"testing"
)

// An identity is a plain URL, without credentials, that every other spelling of itself leads back to.
func FuzzNormalize(f *testing.F) {
	for _, raw := range []string{"https://u:p@GitHub.com:443/Acme/Widgets.git/?a#b", "git@github.com:acme/widgets.git", "ssh://git@[::1]:2222/a/../b",
		"/srv/My Widgets/.git", "file://localhost/srv/%2e%2e/x", "example.com:8443/a%20b", "www.github.com./a"} {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		id, err := Normalize(raw)
		if err != nil {
			return
		}
		u, err := url.Parse(id)
		if err != nil || len(id) > MaxLen || !printable(id) || u.User != nil || u.RawQuery != "" || u.Fragment != "" || u.Scheme != "https" && u.Scheme != "file" {
			t.Fatalf("%q became %q (%v)", raw, id, err)
		}
		spellings := []string{id, " " + id + "\r\n"}
		if len(id) < MaxLen-8 {
			spellings = append(spellings, id+"/", id+".git", strings.Replace(id, "https://", "https://user:secret@", 1))
		}
		for _, spelling := range spellings {
			if again, err := Normalize(spelling); again != id {
				t.Fatalf("%q became %q, but %q became %q (%v)", raw, id, spelling, again, err)
			}
		}
	})
}
