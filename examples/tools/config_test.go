package main

import (
	"os"
	"path/filepath"
	"testing"

	"orchestrator/internal/config"
	"orchestrator/internal/daemon"
)

func TestADaemonAcceptsTheEntries(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	entries, err := os.ReadFile("tools.toml")
	if err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string][]byte{"orchestrator.toml": entries, "send": nil, "workspace-mcp": nil} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := config.Load(filepath.Join(dir, "orchestrator.toml"), func(string) string { return "" })
	if err != nil {
		t.Fatal(err)
	}
	cfg.Orchestrator.Approvals = []string{"sms.send:oncall", "mail.lookup", "calendar.lookup"}
	if inert, err := daemon.Inert(cfg); err != nil || len(inert) > 0 {
		t.Error(inert, err)
	}
}
