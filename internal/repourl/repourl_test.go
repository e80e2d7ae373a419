package repourl

import (
	"errors"
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var _ = flag.Set("rapid.seed", "1") // repeatable, unless the command line gives another seed

const widgets = "https://github.com/acme/widgets"

func TestSpellingsOfOneRepository(t *testing.T) {
	for want, spellings := range map[string][]string{
		widgets: {
			"git@github.com:Acme/Widgets.git", "github.com:acme/widgets", "git@github.com:/acme/widgets",
			"https://github.com/acme/widgets/", "HTTPS://GitHub.com:443/acme//widgets.GIT/", "http://github.com:80/acme/widgets",
			"ssh://git@github.com:22/acme/widgets.git", "git://github.com:9418/acme/widgets", "git+ssh://git@github.com/acme/widgets",
			"ssh://git@ssh.github.com:443/acme/widgets", "https://www.github.com/acme/widgets", "https://github.com./acme/widgets",
			"https://ci:hunter2@github.com/acme/widgets?ref=main#readme", "https://ci:p@ss@github.com/acme/widgets",
			"github.com/acme/widgets", "ci:hunter2@github.com/acme/widgets", " https://github.com/acme/%57idgets\r\n",
		},
		"https://git.example.com:8443/a/b/c": {"git.example.com:8443/a/b/c", "ssh://git@git.example.com:8443/a/b/c.git"},
		"https://git.example.com/2024/app":   {"git@git.example.com:2024/app"},
		"https://[::1]/app":                  {"git@[::1]:app.git", "ssh://[0:0::1]:22/app"},
		"https://dev.azure.com/o/my%20team/_git/app": {
			"https://o@dev.azure.com/o/My%20Team/_git/App", "https://dev.azure.com/o/My Team/_git/App",
		},
		"file:///srv/Widgets":      {"/srv/Widgets", "/srv/x/../Widgets/.git/", "/srv/Widgets.git", "file://localhost/srv/Widgets/"},
		"file:///srv/a%20b%23c%25": {"/srv/a b#c%"},
	} {
		for _, raw := range append(spellings, want) {
			if got, err := Normalize(raw); got != want || err != nil {
				t.Errorf("Normalize(%q) = %q, %v; want %q", raw, got, err, want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for raw, want := range map[string]error{
		" ":                                    errEmpty,
		"widgets":                              errHost,
		"acme/widgets":                         errHost,
		"../widgets":                           errHost,
		"https:///acme/widgets":                errHost,
		"https://gïthub.com/a/b":               errHost,
		"https://ci:hunter2@github.com":        errNoPath,
		"/":                                    errNoPath,
		"https:/github.com/acme/widgets":       errSyntax,
		`C:\src\widgets`:                       errSyntax,
		"https://ci:hunter2/x@github.com/a/b":  errSyntax,
		"https://ci:12/hunter2@github.com/a/b": errPath,
		"ci:x/hunter2@github.com/a/b":          errPath,
		"ftp://ci:hunter2@example.com/a":       errScheme,
		"https://example.com:70000/a":          errPort,
		"https://example.com/a\nb":             errControl,
		"https://example.com/a%00":             errControl,
		"/srv/\xff":                            errControl,
		"file://srv/widgets":                   errFileHost,
		widgets + strings.Repeat("s", MaxLen):  errTooLong,
		"/" + strings.Repeat("é", MaxLen/3):    errTooLong,
	} {
		got, err := Normalize(raw)
		if !errors.Is(err, want) || got != "" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Normalize(%.60q) = %q, %v; want %v", raw, got, err, want)
		}
	}
}

func TestNormalizeIsIdempotentAndTheFastPathAgrees(t *testing.T) {
	starts := rapid.SampledFrom([]string{"https://a.b", "https://a.b/", "https://", "ssh://u@", "git@a.b:", "/", "file:///", ""})
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{
		"a", "B", "İ", "/", "/", ".", "..", ".git", ".GIT", ":", ":22", ":443", "@", "%2F", "%25", "%", " ", "?", "#", "[::1]", "www.github.com", "-",
	}), 0, 7)
	rapid.Check(t, func(t *rapid.T) {
		raw := starts.Draw(t, "start") + strings.Join(pieces.Draw(t, "pieces"), "")
		got, err := Normalize(raw)
		if slow, _ := Normalize(" " + raw); slow != got {
			t.Fatalf("%q gives %q, but %q after a space", raw, got, slow)
		}
		if again, _ := Normalize(got); err == nil && again != got {
			t.Fatalf("%q gives %q and then %q", raw, got, again)
		}
	})
}

func TestNormalInputIsFree(t *testing.T) {
	if n := testing.AllocsPerRun(10, func() { _, _ = Normalize(widgets) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// Keys are in stored subjects, so they can never change.
func TestKey(t *testing.T) {
	if got := Key(widgets); got != "6e07f075d65d3231" {
		t.Errorf("Key = %q", got)
	}
}
