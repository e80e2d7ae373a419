package builds_test

import (
	"flag"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"orchestrator/internal/builds"
	"orchestrator/internal/fault"
	"orchestrator/internal/logtest"
	rt "orchestrator/internal/registry/registrytest"
)

var _ = flag.Set("rapid.seed", "1") // the command line can give another

func TestTheCachedFoldIsTheColdFold(t *testing.T) {
	steps := []string{
		"pause", "cancel-pause", "resume", "auto-merge-on", "auto-merge-off", "abort", "discard", "answer:retry", "answer:dismiss",
		queued, `phase.failed{"phase":"test","error":"\u00e9\n"}`, `escalation.raised{"id":"e","kind":"check"}`, `pr.opened{"number":1}`, "cache.warmed",
	}
	for _, known := range builds.ReportTypes {
		steps = append(steps, known.Name)
	}
	log, runs := logtest.Open(t), 0
	rapid.Check(t, func(t *rapid.T) {
		warm := start(t, log)
		runs++
		warm.Repo = fmt.Sprint("https://example.com/r", runs)
		warm.play("b", rapid.SampledFrom([]string{queued, "phase.started"}).Draw(t, "first"))
		for i, s := range rapid.SliceOfN(rapid.SampledFrom(steps), 5, 25).Draw(t, "steps") {
			op, in := step("b", s)
			if op == "builds.report" && i%4 == 0 {
				in["commit"], in["artifacts"] = fmt.Sprint("c", i), rt.In{fmt.Sprint("k", i%3): s}
			}
			if _, failure := warm.Try(op, in); failure != nil && failure.Kind != fault.Refusal {
				t.Fatalf("%s: %v", s, failure)
			}
		}
		cold := start(t, log)
		cold.Repo = warm.Repo
		a, b := warm.get("b"), cold.get("b")
		a.Runner.SilentSeconds, b.Runner.SilentSeconds = 0, 0
		rt.Equal(t, b, a)
		rt.Equal(t, cold.brief("b"), warm.brief("b"))
		listed := rt.Get[builds.ListResult](cold.Client, "builds.list", rt.In{"scope": "all"})
		rt.Equal(t, listed, rt.Get[builds.ListResult](warm.Client, "builds.list", rt.In{"scope": "all"}))
		rt.Equal(t, listed.Builds[0].Status, a.Status)
		if a.Status.Finished() && (a.Pending != nil || len(a.Escalations) > 0) {
			t.Fatalf("a finished build still waits: %+v", a)
		}
	})
}
