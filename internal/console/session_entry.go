package console

import (
	"cmp"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"orchestrator/internal/event"
	"orchestrator/internal/render"
	"orchestrator/internal/session"
	"orchestrator/internal/text"
)

// excerptBytes is how much of a call's arguments or result a transcript holds. A link leads to the rest.
const excerptBytes = 8 << 10

// transcriptEntry is one event as a transcript shows it.
type transcriptEntry struct {
	event.Event
	Session, Repo string
	// Line is the CLI's wording of the event, if it has one.
	Line    string
	Notable bool
	// Calls are a step's, or the one that a result belongs to.
	Calls []*transcriptCall
	// Evidence is the payload of the event behind a wake.
	Evidence *jsonExcerpt
}

// transcriptCall is a tool call. It lacks Arguments if its step is not at hand, and Done until it has ended.
type transcriptCall struct {
	Key, Tool, Brief  string
	Arguments, Result *jsonExcerpt
	Done              *session.ToolCompleted
	// Outcome is a failure's code, or else its kind.
	Outcome string
}

type jsonExcerpt struct {
	Text string
	// Whole is the address of the event, if Text was cut.
	Whole string
}

func entryOf(s session.View, stored jsontext.Value) (*transcriptEntry, error) {
	e, err := session.Catalog.Decode(stored)
	if err != nil && e.Type == "" { // a type from a newer daemon is shown by its name
		return nil, err
	}
	line, style := render.StateLine(s.ID, e, time.Now())
	entry := &transcriptEntry{Event: e, Session: s.ID, Repo: s.Repo, Line: line, Notable: style == render.Yellow}
	switch p := e.Payload.(type) {
	case *session.WakeQueued:
		entry.Line, entry.Evidence = render.WakeLine(p), entry.excerpt(p.Event.Payload)
	case *session.StepCompleted:
		for _, c := range p.Calls {
			entry.Calls = append(entry.Calls, &transcriptCall{Key: c.Key, Tool: c.Tool,
				Brief: text.Line(c.Arguments, 120), Arguments: entry.excerpt(jsontext.Value(c.Arguments))})
		}
	case *session.ToolCompleted:
		c := &transcriptCall{Key: p.Call, Tool: p.Tool, Done: p, Result: entry.excerpt(p.Result)}
		if !p.OK {
			c.Outcome = cmp.Or(gjson.GetBytes(p.Result, "code").Str, gjson.GetBytes(p.Result, "kind").Str)
		}
		entry.Calls = []*transcriptCall{c}
	}
	return entry, nil
}

func (e *transcriptEntry) excerpt(value jsontext.Value) *jsonExcerpt {
	whole := indented(value)
	if len(whole) <= excerptBytes {
		return &jsonExcerpt{Text: whole}
	}
	return &jsonExcerpt{text.Cut(whole, excerptBytes) + "…", fmt.Sprintf("%s/events/%d", sessionPath(e.Session), e.Seq)}
}

// indented leaves as it is what is not JSON, as a model's arguments may be.
func indented(value jsontext.Value) string {
	if pretty, err := prettyJSON(value); err == nil {
		return pretty
	}
	return string(value)
}

// endsLiveText reports whether the text streamed so far is now stored, or never will be.
func (e *transcriptEntry) endsLiveText() bool {
	switch e.Payload.(type) {
	case *session.StepCompleted, *session.TurnStarted, *session.TurnResumed, *session.TurnSuspended, *session.TurnCancelled, *session.TurnFailed:
		return true
	}
	return false
}

// joinResults moves each result into its call, where that is among the entries.
func joinResults(entries []*transcriptEntry) (joined []*transcriptEntry) {
	calls := map[string]*transcriptCall{}
	for _, e := range entries {
		if p, ok := e.Payload.(*session.ToolCompleted); ok && calls[p.Call] != nil {
			made, ended := calls[p.Call], *e.Calls[0]
			ended.Brief, ended.Arguments = made.Brief, made.Arguments
			*made = ended
			continue
		}
		for _, c := range e.Calls {
			calls[c.Key] = c
		}
		joined = append(joined, e)
	}
	return joined
}
