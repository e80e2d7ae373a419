package conversation

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"orchestrator/internal/chat"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

// The words here are part of every rebuilt request: changing them changes the
// bytes of a turn that resumes across an upgrade.
const (
	notRun   = `{"kind":"refusal","code":"cancelled","error":"the call has not run"}`
	noAnswer = "(That turn ended before I gave an answer.)"
	redacted = "\nSecrets in this result were replaced with " + text.Marker + "."
)

// One step sees this many wakes in full and a list of the rest, so that a storm
// of failures cannot fill the model's window.
const (
	wakesInFull  = 20
	wakesListed  = 500
	maxWakeBytes = 12 << 10
	maxAskBytes  = 4 << 10
)

var dataTag = regexp.MustCompile(`(?i)<(\s*/?\s*data\b)`)

// asData marks text that a build, a tool or an agent wrote. A tag inside it is
// escaped as JSON would, so the text cannot close the mark.
func asData(s string) string {
	if strings.Contains(s, "<") {
		s = dataTag.ReplaceAllString(s, `\u003c$1`)
	}
	return "<data>" + s + "</data>"
}

func systemContext(repo, cause string, globs []string, notes *session.Notes) string {
	wakes := "No build or repository event wakes this session."
	if len(globs) > 0 {
		wakes = "It wakes on events that match: " + strings.Join(globs, ", ")
	}
	if cause != "" {
		wakes = "This session looks after one cause of failure, which the tickets that it files carry: " + asData(cause)
	}
	head := "\n\n# This session\n\nRepository: " + repo + "\n" + wakes + "\n\n# Notes\n\n"
	switch {
	case notes == nil || notes.Document == "":
		return head + "There are none yet.\n"
	case notes.ByAgent:
		return fmt.Sprintf("%sRevision %d, written by an agent:\n\n%s\n", head, notes.Revision, asData(notes.Document))
	}
	return fmt.Sprintf("%sRevision %d, written by an operator:\n\n%s\n", head, notes.Revision, notes.Document)
}

func messageText(p *session.MessagePosted) string {
	if p.Schedule == "" {
		return p.Text
	}
	return "Scheduled message " + p.Schedule + ", which a person wrote earlier:\n" + p.Text
}

func summaryText(summary, ask string) string {
	s := "The earlier part of this session gave way to a summary. No person wrote it.\n" + asData(summary)
	if ask != "" {
		s += "\nYou are working on this message from a person:\n" + excerpt(ask, maxAskBytes)
	}
	return s
}

func resultText(p *session.ToolCompleted, edited string) string {
	s := string(p.Result)
	if p.OK {
		if s = asData(s); strings.Contains(s, text.Marker) {
			s += redacted
		}
	}
	if edited != "" {
		s = "An operator edited the arguments before approving. They became: " + edited + "\n" + s
	}
	return s
}

func appendInputs(messages []chat.Message, inputs []input) []chat.Message {
	var rest []*session.WakeQueued
	wakes := 0
	for _, in := range inputs {
		if in.Wake != nil {
			if wakes++; wakes > wakesInFull {
				rest = append(rest, in.Wake)
				continue
			}
			in.Text = wakeText(in.Wake)
		}
		messages = append(messages, chat.Message{Role: chat.User, Text: in.Text})
	}
	if len(rest) > 0 {
		messages = append(messages, chat.Message{Role: chat.User, Text: wakeList(rest)})
	}
	return messages
}

func wakeText(w *session.WakeQueued) string {
	shown := *w
	if len(w.Event.Payload) > maxWakeBytes {
		shown.Event.Payload, _ = json.Marshal(text.Cut(string(w.Event.Payload), maxWakeBytes) + "… (cut; builds_events has the whole event)")
	}
	body, _ := json.Marshal(&shown) // it was stored as JSON, so this cannot fail
	s := "Attention event " + wakeName(w) + ". No person wrote this message.\n" + asData(string(body))
	if strings.Contains(s, text.Marker) {
		s += redacted
	}
	return s
}

func wakeName(w *session.WakeQueued) string {
	if w.Build == "" {
		return w.Event.Type + " on the repository"
	}
	return w.Event.Type + " on build " + w.Build
}

func wakeList(wakes []*session.WakeQueued) string {
	var list strings.Builder
	for _, w := range wakes[:min(len(wakes), wakesListed)] {
		list.WriteString("\n" + wakeName(w))
	}
	if more := len(wakes) - wakesListed; more > 0 {
		fmt.Fprintf(&list, "\nand %d more, which builds_list shows", more)
	}
	return fmt.Sprintf("%d more attention events arrived; builds_get has their details. No person wrote this message.\n%s", len(wakes), asData(list.String()+"\n"))
}
