package e2e

import (
	"os/exec"
	"strings"
	"testing"
)

// Decisions must stay testable with no server, and replayable from events alone.
func TestPurePackagesImportNoNATSOrHTTP(t *testing.T) {
	for _, name := range []string{"session", "conversation", "approvals", "modelerr"} {
		out, err := exec.Command("go", "list", "-deps", "orchestrator/internal/"+name).Output()
		if err != nil {
			t.Fatal(err)
		}
		for dep := range strings.FieldsSeq(string(out)) {
			if dep == "net/http" || strings.Contains(dep, "nats-io") {
				t.Errorf("%s imports %s", name, dep)
			}
		}
	}
}
