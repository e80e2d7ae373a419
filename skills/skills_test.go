package skills

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"orchestrator/internal/config"
	"orchestrator/internal/text"
)

func TestBuiltInSkill(t *testing.T) {
	skill, err := Operate("")
	if err != nil || !strings.HasPrefix(skill, "You are") || len(operate) > 8000 {
		t.Fatalf("%d bytes, starting %.20q, %v", len(operate), skill, err)
	}
	names := strings.Fields(`builds_list builds_get builds_events builds_artifact builds_control builds_answer
		tickets_list tickets_get tickets_create tickets_update tickets_block tickets_unblock tickets_move notes_read notes_write
		sandbox_exec sandbox_reset repository_status repository_bulk_control harvest_control
		denied expired stale approval-required outcome-unknown <data>…</data> ` + text.Marker)
	for _, name := range append(names, config.Default().Orchestrator.Wake...) {
		if !strings.Contains(skill, "`"+name+"`") {
			t.Errorf("the skill does not explain %s", name)
		}
	}
}

func override(t *testing.T, content string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "SKILL.md")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Operate(path)
}

func TestOverride(t *testing.T) {
	for content, want := range map[string]string{
		"Be brief.\n": "Be brief.",
		"\ufeff---\r\nname: mine\r\n---\r\n\r\nOne.\r\nTwo.\r\n": "One.\nTwo.",
		"\xff\xfeH\x00i\x00": "Hi",
		"\n--- \n# note\nname: a\ntags:\n  - b\n---\nOne.\n---\nTwo.": "One.\n---\nTwo.",
		"---\n---\nOne.":                    "One.",
		"---\nNever merge.\n---\nBe brief.": "---\nNever merge.\n---\nBe brief.",
		"---\n# Rules\n---\nBe brief.":      "Be brief.",
		strings.Repeat("x", maxKiB<<10):     strings.Repeat("x", maxKiB<<10),
	} {
		if got, err := override(t, content); got != want || err != nil {
			t.Errorf("%.60q gives %.60q, %v", content, got, err)
		}
	}
}

func TestUnusableOverride(t *testing.T) {
	for content, want := range map[string]string{
		"":                                "no instructions",
		"\ufeff \r\n":                     "no instructions",
		"---\nname: mine\n---":            "no instructions",
		"caf\xe9":                         "not UTF-8",
		strings.Repeat("x", maxKiB<<10+1): "larger than 64 KiB",
	} {
		if _, err := override(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", content, err, want)
		}
	}
	missing := filepath.Join(t.TempDir(), "gone.md")
	if _, err := Operate(missing); err == nil || !strings.Contains(err.Error(), missing+": no such file") {
		t.Errorf("a missing file gives %v", err)
	}
}
