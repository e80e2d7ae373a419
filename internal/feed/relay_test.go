package feed

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

func TestRelayedTextIsWholeOrWithdrawn(t *testing.T) {
	// A letter is a note, whose place in the alphabet is its N; "." ends a speech, and "|" begins another.
	for _, c := range []struct{ name, arrives, shown string }{
		{"whole", "a b c . step.completed", "a b c step.completed"},
		{"a message in between", "a message.posted b . step.completed", "a message.posted b step.completed"},
		{"a hole", "a c . step.completed", "a reset c step.completed"},
		{"no start", "b c . step.completed", "reset b c step.completed"},
		{"overtaken", "a step.completed b c .", "a reset step.completed"},
		{"its daemon died", "a turn.resumed", "a reset turn.resumed"},
		{"begun again", "a b | a . step.completed", "a b reset a step.completed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var h Hub
			var shown []string
			seq, w := int64(5), word{Session: "s", Speech: 1, Seq: 5}
			h.Share(Peers{Head: func(string) (int64, uint64) { return seq, 0 }})
			h.relay.listeners["s"] = 1
			h.Watch("s", func(i Item) {
				shown = append(shown, strings.TrimPrefix(gjson.GetBytes(i.Data, "type").Str, Delta)+gjson.GetBytes(i.Data, "text").Str)
			})
			for what := range strings.FieldsSeq(c.arrives) {
				switch {
				case len(what) > 1:
					seq++
					h.Publish("", "s", seq, func() jsontext.Value { return fmt.Appendf(nil, `{"type":%q}`, what) })
				case what == "|":
					w.Speech++
				case what == ".":
					w.N, w.Note = w.N+1, nil
					h.relay.pass(w)
				default:
					w.N, w.Note = int(what[0]-'a'), Live{Type: Delta, Text: what}.JSON()
					h.relay.pass(w)
				}
			}
			if got := strings.Join(shown, " "); got != c.shown {
				t.Errorf("shown %q, want %q", got, c.shown)
			}
		})
	}
}
