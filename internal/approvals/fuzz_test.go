package approvals

import (
	"strings"
	"testing"
)

// An entry either holds what it names or is reported, and it never loosens another.
func FuzzParse(f *testing.F) {
	for _, entry := range []string{"notes.write", " Builds.Control : ABORT ", "tickets.move:In Review", "tickets.move:a:b", "tickets.move:", ":", "override", "notes.write:x", "ticket\u017f.move", "builds.control:pau\u017fe"} {
		f.Add(entry, "tickets.move:done")
	}
	f.Fuzz(func(t *testing.T, entry, effect string) {
		rules, inert := Parse([]string{entry}, tools)
		if rules.Holding([]string{Override}) == "" {
			t.Fatal("a list that is not empty lets an override through")
		}
		holds := false
		for _, tool := range tools {
			qualifiers := tool.Qualifiers
			if _, own, _ := strings.Cut(entry, ":"); qualifiers == nil {
				qualifiers = []string{own}
			}
			for _, q := range qualifiers {
				if tool.Held || rules.Holding([]string{tool.Name + ":" + q}) == "" {
					continue
				}
				if holds = true; !rules.MayHold(tool.Name, nil) {
					t.Fatalf("%q holds a call of %s that gets no preview", entry, tool.Name)
				}
			}
		}
		if holds == (len(inert) > 0) {
			t.Fatalf("%q holds something: %v, and is reported as %q", entry, holds, inert)
		}
		alone, _ := Parse([]string{effect}, tools)
		both, _ := Parse([]string{effect, entry}, tools)
		if alone.Holding([]string{effect}) != "" && both.Holding([]string{effect}) == "" {
			t.Fatalf("%q takes away the rule %q", entry, effect)
		}
	})
}
