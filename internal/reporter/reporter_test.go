package reporter

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"orchestrator/internal/text"
)

func TestCaptureKeepsBothEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := &capture{headSize: rapid.IntRange(1, 20).Draw(t, "head"), tailSize: rapid.IntRange(1, 40).Draw(t, "tail")}
		pieces := rapid.SliceOf(rapid.StringMatching(`[a-c\n]{0,50}`)).Draw(t, "pieces")
		for _, p := range pieces {
			c.add([]byte(p))
		}
		want := strings.Join(pieces, "")
		if len(want) > c.headSize+c.tailSize {
			want = want[:c.headSize] + gap(int64(len(want))) + want[len(want)-c.tailSize:]
		}
		if got := c.text(nil); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestNoCutShowsPartOfASecret(t *testing.T) {
	const secret = "ZYXWVUSQPONMLKJI"
	mask := text.NewMasker(secret)
	for at := range 300 {
		c := &capture{headSize: 60, tailSize: 100, margin: len(secret)}
		c.add([]byte(strings.Repeat(".", at) + secret + strings.Repeat(".", 300-at)))
		if got := c.text(mask); strings.ContainsAny(got, secret) {
			t.Fatalf("at %d: %q", at, got)
		}
	}
}

func TestFitBoundsTheEncodedSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := "S" + strings.Repeat(text.Clean(rapid.StringOf(rapid.RuneFrom([]rune("a\"\\\n\t<é😀\u2028\x00"))).Draw(t, "log")), 20) + "E"
		limit := rapid.IntRange(150, 2000).Draw(t, "limit")
		got := fit(log, 1, limit)
		encoded, err := json.Marshal(got)
		if err != nil || len(encoded)-2 > limit || got[0] != 'S' || got[len(got)-1] != 'E' {
			t.Fatalf("%d bytes for a limit of %d: %q, %v", len(encoded), limit, got, err)
		}
		if got != log && len(encoded) < limit-8 {
			t.Fatalf("only %d of %d bytes are used", len(encoded), limit)
		}
	})
}

func TestASlowReaderGetsEverything(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	out, err := newOutput(w, w, newCapture())
	if err != nil {
		t.Fatal(err)
	}
	// Fill our reader's pipe, so that the rest is still waiting when the time is up.
	want := strings.Repeat("x", 80<<10)
	_, _ = io.WriteString(out.stdout, want)
	_, _ = io.WriteString(out.stderr, "last words")
	_ = out.readers[0].SetReadDeadline(time.Unix(1, 0))
	go func() { out.copying.Wait(); out.close(); w.Close() }()
	if got, _ := io.ReadAll(r); string(got) != want+"last words" {
		t.Fatalf("got %d bytes of %d", len(got), len(want)+10)
	}
}

func TestDetectFromCI(t *testing.T) {
	for want, env := range map[Source]map[string]string{
		{"https://git.example.com/a/b", "c1", "fix", "https://git.example.com/a/b/actions/runs/7"}: {"GITHUB_SERVER_URL": "https://git.example.com",
			"GITHUB_REPOSITORY": "a/b", "GITHUB_SHA": "c1", "GITHUB_HEAD_REF": "fix", "GITHUB_REF_NAME": "1/merge", "GITHUB_RUN_ID": "7"},
		{"https://git.example.com/a/b", "c2", "fix", "https://ci.example.com/7"}: {"CI_PROJECT_URL": "https://git.example.com/a/b",
			"CI_COMMIT_SHA": "c2", "CI_COMMIT_REF_NAME": "fix", "CI_JOB_URL": "https://ci.example.com/7"},
		{"git@git.example.com:a/b.git", "c3", "fix/it", "https://ci.example.com/7"}: {"GIT_URL": "git@git.example.com:a/b.git",
			"GIT_COMMIT": "c3", "GIT_BRANCH": "origin/fix/it", "BUILD_URL": "https://ci.example.com/7"},
	} {
		if got := Detect(t.Context(), t.TempDir(), func(name string) string { return env[name] }); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
