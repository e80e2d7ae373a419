package demo

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"orchestrator/internal/modeltest"
)

var failedTest = regexp.MustCompile(`(?m)^FAIL (\w+): (.*)$`)

// script plays the model. It knows the steps, and takes every fact from the wake and the tools' results.
func script(_ context.Context, r modeltest.Request) modeltest.Reply {
	slug, results := data(r.LastUser()).Get("build").Str, r.Results()
	if len(results) == 0 {
		return call("Build "+slug+" failed. I'll read its log.", "builds.artifact", map[string]string{"slug": slug})
	}
	failure := failedTest.FindStringSubmatch(data(results[0]).Get("content").Str)
	if failure == nil {
		return modeltest.Say("The log names no failing test: " + results[0])
	}
	line, test, why := failure[0], failure[1], failure[2]
	if len(results) == 1 {
		return call(fmt.Sprintf("The test %s fails: %s. That is a bug and no flake, so I'll file it.", test, why), "tickets.create",
			map[string]string{"title": "Test " + test + " fails", "body": "Build " + slug + " logged:\n\n    " + line})
	}
	ticket := data(results[1]).Get("ticket.id").String()
	switch {
	case ticket == "":
		return modeltest.Say("I could not file the ticket: " + results[1])
	case len(results) == 2:
		return call("Filed ticket "+ticket+". The build cannot pass and is holding the runner, so I'd like to abort it.", "builds.control",
			map[string]string{"slug": slug, "action": "abort"})
	case data(results[2]).Get("kind").Str == "requested":
		return modeltest.Say(fmt.Sprintf("Build %s has been told to abort, and ticket %s tracks %s.", slug, ticket, test))
	}
	return modeltest.Say(fmt.Sprintf("I have left build %s as it is. Ticket %s tracks %s.", slug, ticket, test))
}

func call(words, tool string, input map[string]string) modeltest.Reply {
	arguments, _ := json.Marshal(input, json.Deterministic(true)) // the strings came from JSON
	return modeltest.Calls(modeltest.Say(words), modeltest.Call(tool, string(arguments)))
}

// data reads the JSON in a message, past the words and marks before it.
func data(message string) gjson.Result {
	return gjson.Parse(message[max(strings.IndexByte(message, '{'), 0):])
}
