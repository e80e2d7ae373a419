package demo

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"orchestrator/internal/modeltest"
)

// nightFailure finds a test and its complaint in the log of Go, pytest or Jest.
var nightFailure = regexp.MustCompile(`(?m)^(?:--- FAIL: |FAILED \S+::|  ● )(.+?)(?: \(.*\)\n| - |\n\n)\s*(.+)$`)

// nightScript plays the model for a night. Like script, it takes every fact from the tools' results.
func nightScript(_ context.Context, r modeltest.Request) modeltest.Reply {
	results := r.Results()
	if strings.Contains(r.LastUser(), digestText) {
		if len(results) == 0 {
			return call("", "failures.list", map[string]string{})
		}
		return modeltest.Say(digest(results[0]))
	}
	slug := data(r.LastUser()).Get("build").Str
	switch len(results) {
	case 0:
		return call("", "builds.artifact", map[string]string{"slug": slug})
	case 1:
		failure := nightFailure.FindStringSubmatch(data(results[0]).Get("content").Str)
		if failure == nil {
			return modeltest.Say("The log names no failing test: " + results[0])
		}
		return call("", "tickets.create", map[string]string{"title": failure[1] + " fails", "body": "Build " + slug + " logged:\n\n    " + failure[2]})
	}
	return modeltest.Say("Ticket " + data(results[1]).Get("ticket.id").String() + " tracks it.")
}

func digest(list string) string {
	var breaks, flaky []string
	var total, fromFlakes int64
	for _, f := range data(list).Get("failures").Array() {
		count := f.Get("count").Int()
		total += count
		line := fmt.Sprintf("%s (%d×, ticket %s)", f.Get("cause").Str, count, f.Get("ticket").String())
		if f.Get("flaky").Bool() {
			fromFlakes, flaky = fromFlakes+count, append(flaky, "\nFlaky: "+line)
		} else {
			breaks = append(breaks, "\nNeeds you: "+line)
		}
	}
	return fmt.Sprintf("%d failures overnight: %d from %d flakes, and %d real break.", total, fromFlakes, len(flaky), len(breaks)) +
		strings.Join(append(breaks, flaky...), "")
}
