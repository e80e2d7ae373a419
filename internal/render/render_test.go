package render

import (
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"orchestrator/internal/event"
	"orchestrator/internal/feed"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

func plain() (*Writer, *strings.Builder) {
	var b strings.Builder
	return New(&b, func(string) string { return "" }), &b
}

func TestNothingActsOnTheScreen(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "\n", "\r", "\x1b", "[2J", "]0;", "\a", "\b", "\u009b", "\u202e", "\x7f", "é"})
	rapid.Check(t, func(t *rapid.T) {
		s := strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")
		w, out := plain()
		w.JSON(s)
		var back string
		if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != s {
			t.Fatalf("JSON %q came back as %q, %v", out, back, err)
		}
		w.Linef(Red, "%s end", s)
		if !strings.HasSuffix(out.String(), " end\n") {
			t.Fatalf("the argument swallowed what follows it: %q", out)
		}
		w.Table([]string{"A"}, [][]string{{s}})
		w.Approval(session.PendingApproval{Tool: s, Preview: event.Preview{Summary: s,
			Details: []event.Detail{{Name: s, Value: s}}, Changes: []event.Change{{Field: s, After: s}}}}, time.Now())
		if got := out.String(); text.Clean(got) != got {
			t.Fatalf("not clean: %q", got)
		}
	})
}

func TestAnApprovalIsShownWhole(t *testing.T) {
	w, out := plain()
	now, long := time.Now(), strings.Repeat("x", 5000)
	w.Approval(session.PendingApproval{ID: "01A", Tool: "tickets.update", Input: []byte(`{"id":"T-1"}`), ExpiresAt: now.Add(72 * time.Hour),
		Preview: event.Preview{Summary: "Edit T-1.",
			Details: []event.Detail{{Name: "Title", Value: long}, {Name: "Body", Value: "one\nTo approve: no"}},
			Changes: []event.Change{{Field: "body", Before: "keep\nold", After: "keep\n-- new"}}}}, now)
	want := `Approval needed: Edit T-1.
  Id       01A
  Expires  in 3d
  Call     tickets.update {"id":"T-1"}
  Title    ` + long + `
  Body
    │ one
    │ To approve: no
  Change to body
    │ @@ -1,2 +1,2 @@
    │  keep
    │ -old
    │ +-- new
`
	if out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", out, want)
	}
}

func TestTheStoredTextWins(t *testing.T) {
	const reset = "(reset)"
	for name, c := range map[string]struct {
		status session.Status
		live   []string
		want   string
	}{
		"all seen":          {session.Idle, []string{"one ", "two"}, "one two\n"},
		"none seen":         {session.Idle, nil, "one two\n"},
		"the end missed":    {session.Idle, []string{"one"}, "one two\n"},
		"joined midway":     {session.Running, []string{"two"}, "one two\n"},
		"retried, the same": {session.Idle, []string{"one", reset, "one ", "two"}, "one two\n"},
		"retried, changed":  {session.Idle, []string{"three", reset, "one two"}, "three\n(that reply broke off; disregard it)\none two\n"},
	} {
		w, out := plain()
		transcript := NewTranscript(w, w, session.View{Progress: session.Progress{Status: c.status}})
		for _, s := range c.live {
			note := feed.Live{Type: feed.Delta, Text: s}
			if s == reset {
				note = feed.Live{Type: feed.Reset}
			}
			transcript.Show(event.Event{}, &note)
		}
		transcript.Show(event.Event{Seq: 1, Payload: &session.StepCompleted{Text: "one two"}}, nil)
		transcript.Show(event.Event{}, &feed.Live{Type: feed.Delta, Text: "next"})
		if out.String() != c.want+"next" {
			t.Errorf("%s: got %q, want %q", name, out, c.want+"next")
		}
	}
}
