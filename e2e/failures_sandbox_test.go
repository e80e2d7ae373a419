//go:build sandbox

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"
)

func TestAChildHasItsOwnSandboxUntilItIsArchived(t *testing.T) {
	w := withSandbox(t, once(call("sandbox.exec", `{"command":"cat README; ls; touch mine"}`)), "")
	w.ok("sessions.create", in{"repo": repo, "id": "oncall", "wake": []string{"phase.failed"}, "split": true})
	w.inSandbox("touch mine")
	// Neither commit is in the repository, so both start from the base.
	for _, key := range []string{"X", "Y"} {
		child := w.failOn("main", "b"+key, key).Get("id").Str
		want(t, "output", w.await(child, "tool.completed").Get("payload.result.stdout"), "hello\nREADME\n")
		w.ok("sessions.archive", in{"session": child})
	}
	w.restart()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if left, _ := filepath.Glob(w.DataDir() + "/sandboxes/session-*"); len(left) == 0 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("sandboxes are left: %q", left)
		}
	}
}

func TestAChildsSandboxIsAtTheFailingCommit(t *testing.T) {
	dir, first := twoCommits(t)
	w := start(t, once(call("sandbox.exec", `{"command":"cat version"}`)), splitting+fmt.Sprintf("path = %q\n", dir))
	for key, commit := range map[string]string{"full": first, "short": first[:8]} {
		w.ok("builds.report", failureOf(key, key, commit, "trunk"))
		want(t, key, w.await(w.childOf(key).Get("id").Str, "tool.completed").Get("payload.result.stdout"), "1\n")
	}
}
