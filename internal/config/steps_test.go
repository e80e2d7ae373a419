package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"orchestrator/internal/config"
)

func TestStepsAndTicketStates(t *testing.T) {
	const first = "[[repos]]\nurl = 'a.b/c'\n[[repos.steps]]\nname = 'Code'\nrun = 'x'\n"
	const second = "[[repos.steps]]\nname = 'test'\nrun = 'y'\n"
	for text, want := range map[string]string{
		second + "on_fail = 'code'":                 "1 {test y Code 3 false <nil> 1h false []}",
		"on_fail = 'test'\n" + second:               "6: repos.steps.on_fail must be the name of this step or of one before it",
		"max_rounds = 2":                            "6: repos.steps.max_rounds needs on_fail",
		"on_fail = 'code'\nmax_rounds = 0":          "7: repos.steps.max_rounds must be from 1 to 100",
		"env = ['A=b']":                             "6: repos.steps.env must be the name of an environment variable",
		"[[repos.steps]]\nname = 'code'\nrun = 'x'": "7: repos.steps.name is already used on line 4",
		"[tickets]\ntriage = 'Ready'":               "6: tickets has a name that is not usable",
	} {
		path := filepath.Join(t.TempDir(), "c.toml")
		if err := os.WriteFile(path, []byte(first+text), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Load(path, func(string) string { return "" })
		got := fmt.Sprint(err)
		if err == nil {
			repo := cfg.Repos[0]
			got = fmt.Sprint(repo.Concurrency, repo.Steps[len(repo.Steps)-1])
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}
