package runner

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"orchestrator/internal/builds"
	"orchestrator/internal/config"
	"orchestrator/internal/text"
)

var _ = flag.Set("rapid.seed", "1") // the command line can give another

// Whatever the steps, the answers and the base branch do, a commit is merged only
// if every check passed on that very commit, and a build that nobody answers stops.
func TestOnlyACommitThatEveryCheckPassedOnIsMerged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		coin := func(what string) bool { return rapid.Bool().Draw(t, what) }
		steps := make([]config.Step, rapid.IntRange(1, 4).Draw(t, "steps"))
		for i := range steps {
			steps[i] = config.Step{Name: fmt.Sprint("s", i), Review: coin("review"), MaxRounds: 2}
			if coin("goes back") {
				steps[i].OnFail = fmt.Sprint("s", rapid.IntRange(0, i).Draw(t, "to"))
			}
		}
		run := builds.Run{Status: builds.Running, AutoMerge: true}
		passed, dismissed, answers := map[[2]string]bool{}, map[string]bool{}, 0
		for n := 0; ; n++ {
			s, err := stateOf(run, steps)
			if err != nil || n > 2000 {
				t.Fatalf("after %d moves: %v", n, err)
			}
			fresh := fmt.Sprint("c", n)
			switch m := s.next(); m.verb {
			case runStep:
				s.begin(m, fresh+"-base")
				out := result{commit: s.at.Commit, verdict: true}
				if !m.recheck && coin("writes") {
					out.commit = fresh
				}
				if coin("fails") && coin("really") {
					out.failure = "exit code 1"
				}
				passed[[2]string{steps[m.step].Name, out.commit}] = out.failure == ""
				s.ended(m, out)
			case publish:
				s.published(builds.PullRequest{})
			case merge:
				for i, step := range steps {
					if s.isCheck(i) && !passed[[2]string{step.Name, s.at.Commit}] && !dismissed[step.Name] {
						t.Fatalf("%s has not passed on %s", step.Name, s.at.Commit)
					}
				}
				s.landed(rapid.SampledFrom([]Landing{{Merged: true}, {Updated: fresh}, {Conflicts: []string{"f"}}}).Draw(t, "landing"))
			case acknowledge:
				s.acknowledge()
				run.Answer = nil
			default:
				if answers++; run.Status == builds.Done || answers > 5 {
					return
				}
				choices := []builds.Resolution{builds.Guidance, builds.Retry, builds.ReviseSpec, builds.RoundCeiling}
				if i := s.find(s.at.Failed); s.at.Block == byStep && steps[i].Review {
					choices = append(choices, builds.Dismiss)
				}
				run.Status, run.Answer = builds.Running, &builds.Answered{Resolution: rapid.SampledFrom(choices).Draw(t, "answer"), Ceiling: 4}
				dismissed[s.at.Failed] = dismissed[s.at.Failed] || run.Answer.Resolution == builds.Dismiss
			}
			for _, e := range s.entries {
				switch e.Type {
				case builds.TypeEscalation:
					run.Status = builds.Blocked
				case builds.TypeCompleted:
					run.Status = builds.Done
				}
			}
			a, _ := s.advance()
			run.Progress = a.Progress
		}
	})
}

func TestChecksRunAgainAfterALaterStepWrites(t *testing.T) {
	steps := []config.Step{{Name: "code"}, {Name: "test", OnFail: "code"}, {Name: "lint"}, {Name: "docs"}}
	s, _ := stateOf(builds.Run{Status: builds.Running}, steps)
	var ran []string
	for m := s.next(); m.verb == runStep; m = s.next() {
		s.begin(m, "base")
		name, out := steps[m.step].Name, result{commit: s.at.Commit}
		if !m.recheck && name != "lint" {
			out.commit = name
		}
		s.ended(m, out)
		ran = append(ran, name)
	}
	if got := strings.Join(ran, " "); got != "code test lint docs test lint" {
		t.Error(got)
	}
}

func TestALongLogKeepsItsEndAndNoSecret(t *testing.T) {
	const secret = "a-secret-that-is-long"
	log := &tail{stream: text.NewMasker(secret).Stream()}
	for _, part := range []string{strings.Repeat(".", maxLog) + "\n", "end " + secret[:9], secret[9:]} {
		fmt.Fprint(log, part)
	}
	if got := log.String(); !strings.HasPrefix(got, "[the first ") || !strings.HasSuffix(got, "end "+text.Marker) || len(got) > maxLog+100 {
		t.Errorf("%.40s … %s", got, text.Tail(got, 40))
	}
}

func TestObservationsComeOnlyFromARegularFile(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "private")
	if err := os.WriteFile(outside, []byte("private\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		make func(path string) error
		want []string
	}{
		"file": {func(p string) error { return os.WriteFile(p, []byte("\xef\xbb\xbfone\r\n\r\ntwo"), 0o600) }, []string{"one", "two"}},
		"link": {func(p string) error { return os.Symlink(outside, p) }, nil},
		"pipe": {func(p string) error { return syscall.Mkfifo(p, 0o600) }, nil},
	} {
		dir := t.TempDir()
		if err := c.make(filepath.Join(dir, fileObservations)); err != nil {
			t.Fatal(err)
		}
		if got := readObservations(dir, text.NewMasker()); !slices.Equal(got, c.want) {
			t.Errorf("%s: %q", name, got)
		}
	}
}
