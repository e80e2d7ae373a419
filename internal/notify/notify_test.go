package notify

import (
	"flag"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"orchestrator/internal/chat"
	"orchestrator/internal/config"
	"orchestrator/internal/event"
	"orchestrator/internal/modelerr"
	"orchestrator/internal/session"
)

var _ = flag.Set("rapid.seed", "1")

func TestQuotedTextStaysText(t *testing.T) {
	pieces := []string{"<!channel>", "<@U1>", "<https://a.example|b>", "@here", "@", "everyone", "[a]", "(", "](", "https:", "//", "&", "\n", "\r", "\x1b[0m", "\xff", "é", "`", strings.Repeat("<", 400)}
	rapid.Check(t, func(t *rapid.T) {
		got := message{"head", strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "text"), ""), "foot"}.String()
		rest := strings.NewReplacer("&amp;", "_", "&lt;", "_", "&gt;", "_").Replace(got)
		for _, live := range []string{"<", ">", "&", "@h", "@e", "](", "://", "```"} {
			if strings.Contains(rest, live) {
				t.Fatalf("%q in %q", live, got)
			}
		}
		lines := strings.Split(got, "\n")
		for _, line := range lines[1 : len(lines)-1] {
			if !strings.HasPrefix(line, "│") && !strings.HasPrefix(line, "(Cut") && line != "" {
				t.Fatalf("the line %q is not marked", line)
			}
		}
		if len(got) > maxQuote+100 || !utf8.ValidString(got) {
			t.Fatalf("%d bytes: %q", len(got), got)
		}
	})
}

func TestWhatIsTold(t *testing.T) {
	now := time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
	down := func(model string, retry time.Time) *session.TurnFailed {
		return &session.TurnFailed{Kind: modelerr.Exhausted, Charge: session.Charge{Model: model}, RetryAt: retry, Through: 100}
	}
	step := func(model string, through int64, calls int) *session.StepCompleted {
		return &session.StepCompleted{Text: "words", Charge: session.Charge{Model: model}, Through: through, Calls: make([]chat.Call, calls)}
	}
	stop := func(limit session.Limit, days int) *session.TurnSuspended {
		return &session.TurnSuspended{Cause: session.Budget, Limit: limit, Until: now.AddDate(0, 0, days)}
	}
	a, m := audience{Notify: config.Notify{Repos: []string{"ours"}}}, newMemory()
	for i, c := range []struct {
		session, repo string
		payload       event.Payload
		retrying      bool
		want          string
	}{
		{"x", "theirs", down("m", now), false, ""},
		{"a", "ours", &session.MessagePosted{Schedule: "digest"}, false, ""},
		{"a", "ours", down("m", now), false, "outage has begun"},
		{"b", "ours", down("m", now), true, ""},
		{"c", "ours", down("m", time.Time{}), false, ""},
		{"b", "ours", down("m", time.Time{}), true, "given up"},
		{"a", "ours", step("fallback", 100, 1), false, ""},
		{"a", "ours", step("fallback", 100, 0), false, "digest, from session `a`"},
		{"a", "ours", step("fallback", 100, 0), false, ""},
		{"x", "theirs", step("m", 100, 0), false, "outage is over"},
		{"a", "ours", step("m", 100, 0), false, ""},
		{"a", "ours", &session.MessagePosted{Schedule: "digest"}, false, ""},
		{"a", "ours", step("m", 1, 0), false, ""},
		{"a", "ours", &session.TurnFailed{Kind: modelerr.Credentials, Through: 100}, false, "valid key"},
		{"a", "ours", step("m", 100, 0), false, ""},
		{"a", "ours", stop(session.TokenLimit, 1), false, "max_tokens_per_day"},
		{"b", "ours", stop(session.TokenLimit, 1), false, ""},
		{"b", "ours", stop(session.CostLimit, 1), false, "max_cost_per_day"},
		{"b", "ours", stop(session.TokenLimit, 2), false, "6 January"},
		{"b", "ours", stop(session.WakeLimit, 0), false, "sessions resume b"},
		{"b", "ours", stop(session.WakeLimit, 0), false, "sessions resume b"},
		{"b", "ours", &session.TurnSuspended{Cause: session.Approval}, false, ""},
	} {
		got := a.hear(m, fact{event.Event{Seq: int64(i + 1), TS: now, Payload: c.payload}, c.session, c.repo, c.retrying}, now)
		if len(got) != min(len(c.want), 1) || len(got) == 1 && !strings.Contains(got[0].String(), c.want) {
			t.Errorf("fact %d gave %v, want %q", i, got, c.want)
		}
		// A restart may come after any fact.
		data, _ := json.Marshal(cursor{memory: m})
		back := cursor{memory: newMemory()}
		if err := json.Unmarshal(data, &back); err != nil {
			t.Fatal(err)
		}
		m = back.memory
	}
	if len(m.Asked)+len(m.Down) > 0 {
		t.Errorf("left in memory: %v", m)
	}
}

func TestARaisedBudgetThatIsUsedUpTheSameDayIsToldAgain(t *testing.T) {
	now, m := time.Now(), newMemory()
	told := func(by event.Actor, p event.Payload) int {
		return len(audience{}.hear(m, fact{Event: event.Event{Actor: by, Payload: p}}, now))
	}
	stop, resumed := &session.TurnSuspended{Cause: session.Budget, Limit: session.TokenLimit, Until: now}, &session.TurnResumed{Cause: session.Budget}
	if told(event.Daemon, stop)+told(event.Daemon, resumed)+told(event.Daemon, stop) != 1 {
		t.Error("one stop was not told exactly once")
	}
	if told(event.Actor{Kind: event.Human}, resumed)+told(event.Daemon, stop) != 1 {
		t.Error("the stop at the raised budget was not told")
	}
}
