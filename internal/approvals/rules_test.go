package approvals

import (
	"strings"
	"testing"
)

var tools = []Tool{
	{Name: "builds.control", Discriminator: "action", Qualifiers: []string{"pause", "abort"}},
	{Name: "tickets.move", Discriminator: "state"},
	{Name: "tickets.create", Discriminator: "state"},
	{Name: "notes.write"},
}

func TestHolding(t *testing.T) {
	for _, c := range []struct{ rules, effects, want string }{
		{"", "builds.control:abort", ""},
		{"", "builds.control:resume override", ""},
		{"notes.write", "builds.control:resume override", "override"},
		{"builds.control", "builds.control:pause", "builds.control"},
		{"builds.control:abort", "builds.control:abort", "builds.control:abort"},
		{"builds.control:abort", "builds.control:pause", ""},
		{"Tickets.Move:READY", "tickets.move:Ready", "tickets.move:ready"},
		{"tickets.move:ready", "tickets.create:todo tickets.move:ready", "tickets.move:ready"},
		{"tickets.move", "tickets.create:ready tickets.move:ready", "tickets.move"},
		{"notes.write:anything", "notes.write", ""},
	} {
		rules, _ := Parse(strings.Fields(c.rules), tools)
		effects := strings.Fields(c.effects)
		if got := rules.Holding(effects); got != c.want {
			t.Errorf("%q on %q: held by %q, want %q", c.rules, c.effects, got, c.want)
		}
		if tool, _, _ := split(effects[0]); c.want != "" && !rules.MayHold(tool, effects[1:]) {
			t.Errorf("%q on %q: held, yet not previewed", c.rules, c.effects)
		}
	}
}

func TestInertEntriesNameTheNearestRule(t *testing.T) {
	for entry, nearest := range map[string]string{
		"build.control:abort":  "builds.control",
		"notes_write":          "notes.write",
		"notes.write:x":        "notes.write",
		"builds.control:abrot": "builds.control:abort",
		"tickets.move:":        "tickets.move",
	} {
		if _, inert := Parse([]string{entry}, tools); len(inert) != 1 || !strings.Contains(inert[0], entry) || !strings.HasSuffix(inert[0], nearest) {
			t.Errorf("%s: %q", entry, inert)
		}
	}
}
