//go:build sandbox

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"orchestrator/internal/logtest"
)

// openShops starts two daemons that build one repository, and returns the one that leads first.
func openShops(t *testing.T, s script, config string) (f *fleet, lead, other *shop) {
	t.Helper()
	f = preparePair(t, s, "")
	dir, read := t.TempDir(), map[string]int64{}
	for _, w := range f.daemons {
		w.configure(fmt.Sprintf("[[repos]]\nurl = %q\npath = %q\n%s", repo, dir, config))
	}
	first := &shop{f.daemons[0], dir, read}
	first.git("init", "-q", "-b", "main")
	first.commit("README", "Widgets\n")
	f.start()
	leader, others := f.lead()
	return f, &shop{leader, dir, read}, &shop{others[0], dir, read}
}

// eventuallyTrue waits for what has no event.
func eventuallyTrue(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

// handOver stops a daemon, and starts it again once the other leads.
func (w *shop) handOver(f *fleet) {
	w.t.Helper()
	w.Signal(syscall.SIGTERM)
	want(w.t, "exit", w.Wait(), nil)
	f.shared(1)
	w.restart()
}

func TestABuildsCommitsGoWithTheLead(t *testing.T) {
	f, a, b := openShops(t, once(say("Seen.")), `[[repos.steps]]
name = "plan"
run = 'echo plan >> WORK'
[[repos.steps]]
name = "write"
run = 'echo write >> WORK'
check = false
[[repos.steps]]
name = "test"
run = 'grep -q write WORK'
`)
	// The first daemon is killed in the second step, which never ends there.
	a.Signal(syscall.SIGTERM)
	want(t, "exit", a.Wait(), nil)
	f.shared(1)
	a.configure(fmt.Sprintf("[[repos]]\nurl = %q\npath = %q\n%s", repo, a.checkout, `[[repos.steps]]
name = "plan"
run = 'echo plan >> WORK'
[[repos.steps]]
name = "write"
run = 'echo stale >> WORK; sleep 600'
[[repos.steps]]
name = "test"
run = 'grep -q write WORK'
`))
	a.restart()
	b.handOver(f)
	slug := b.file("Work")
	b.until(slug, "phase.completed")
	b.until(slug, "phase.started")
	dropped := b.file("Dropped")
	eventuallyTrue(t, "the other daemon shows the lead's dispatcher", func() bool {
		return b.ok("repository.status", in{"repo": repo}).Get("dispatcher.[available,running,queued]").Raw == "[true,1,1]"
	})
	b.control(dropped, "discard")
	want(t, "a discarded build's ticket", a.ticket("T-2").Get("ticket.state"), "triage")
	a.Kill()

	verified := b.until(slug, "build.verified").Get("commit").Str
	a.restart()
	b.commit("OTHER", "The base moves.\n")
	b.handOver(f)
	b.control(slug, "auto-merge-on")
	b.until(slug, "build.completed")
	want(t, "the work", b.git("show", "main:WORK"), "plan\nwrite")
	want(t, "the consented commit", b.git("rev-parse", "main^1"), verified)
	want(t, "steps", b.ran(slug), "[plan write write test test]")

	a.handOver(f)
	eventuallyTrue(t, "the old workspace is removed", func() bool {
		left, _ := filepath.Glob(filepath.Join(b.DataDir(), "builds", "*", "*"))
		return len(left) == 0
	})
}

func TestWorkThatCannotBeHadBlocksTheBuild(t *testing.T) {
	f, a, b := openShops(t, once(say("Seen.")), "[[repos.steps]]\nname = \"write\"\nrun = 'cat \"$ORCH_GUIDANCE\" > WORK'\n")
	slug := b.file("Work")
	verified := b.until(slug, "build.verified").Get("commit").Str
	js, _ := jetstream.New(logtest.Connect(t, logtest.URLs(f.store...)))
	name, err := js.StreamNameBySubject(t.Context(), "blob.>")
	if err != nil {
		t.Fatal(err)
	}
	blobs, _ := js.Stream(t.Context(), name)
	for seq := uint64(1); ; seq++ {
		if m, err := blobs.GetMsg(t.Context(), seq); err != nil {
			t.Fatalf("the store has no pack: %v", err)
		} else if strings.HasPrefix(string(m.Data), "PACK") {
			want(t, "deleting the pack", blobs.Purge(t.Context(), jetstream.WithPurgeSubject(m.Subject)), nil)
			break
		}
	}
	a.handOver(f)
	a.control(slug, "auto-merge-on")
	contains(t, a.until(slug, "escalation.raised").Get("question").Str, verified, "another daemon")
	a.resolve(slug, "guidance", in{"text": "Again."})
	a.until(slug, "build.consent-lapsed")
	a.until(slug, "build.verified")
	want(t, "main", a.git("log", "--format=%s"), "Write README")
}

func TestASandboxOnAnyDaemonGetsTheCommitThatFailed(t *testing.T) {
	_, _, b := openShops(t, once(say("Seen.")), "[[repos.steps]]\nname = \"write\"\nrun = 'echo made > WORK; false'\n")
	slug := b.file("Work")
	b.until(slug, "escalation.raised")
	commit := b.build(slug).Get("commit").Str
	b.ok("sandbox.reset", in{"repo": repo, "commit": commit})
	want(t, "the work", b.ok("sandbox.exec", in{"repo": repo, "command": "cat WORK"}).Get("stdout"), "made\n")
}

func TestABulkPauseStopsABuildThatIsMerging(t *testing.T) {
	t.Parallel()
	for _, killed := range []bool{false, true} {
		t.Run(fmt.Sprint("killed ", killed), func(t *testing.T) {
			// The remote's hook holds the push that would land the work, and then refuses it.
			w := openShop(t, once(say("Seen.")), "")
			bare, pipe := filepath.Join(t.TempDir(), "bare.git"), filepath.Join(t.TempDir(), "pipe")
			w.git("clone", "-q", "--bare", ".", bare)
			want(t, "pipe", syscall.Mkfifo(pipe, 0o600), nil)
			hook := filepath.Join(bare, "hooks", "pre-receive")
			want(t, "hook", os.WriteFile(hook, []byte("#!/bin/sh\ncat "+pipe+"\nexit 1\n"), 0o700), nil)
			w.write("gitconfig", fmt.Sprintf("[url %q]\ninsteadOf = %s\n[protocol \"https\"]\nallow = never\n", bare, repo))
			w.Env = append(w.Env, "GIT_CONFIG_GLOBAL="+filepath.Join(w.checkout, "gitconfig"))
			w.configure(fmt.Sprintf("[[repos]]\nurl = %q\n[[repos.steps]]\nname = \"write\"\nrun = 'echo made > WORK'\n", repo))
			w.restart()
			slug := w.file("Work")
			w.until(slug, "build.verified")
			w.control(slug, "auto-merge-on")
			var held *os.File
			eventuallyTrue(t, "the push reaches the hook", func() bool {
				held, _ = os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0) // it fails until there is a reader
				return held != nil
			})

			want(t, "skipped", w.ok("repository.bulk_control", in{"repo": repo, "action": "pause"}).Get("skipped.0.slug"), slug)
			want(t, "removing the hook", os.Remove(hook), nil)
			if killed {
				w.restart()
			} else {
				w.commit("OTHER", "The base moves.\n")
				w.git("push", "-q", bare, "main")
			}
			want(t, "letting go", held.Close(), nil)
			w.until(slug, "build.paused")
			want(t, "the work on main", w.git("--git-dir", bare, "ls-tree", "main", "WORK"), "")
			w.ok("repository.bulk_control", in{"repo": repo, "action": "resume"})
			w.until(slug, "build.completed")
			want(t, "the work at last", w.git("--git-dir", bare, "show", "main:WORK"), "made")
		})
	}
}
